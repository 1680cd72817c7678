import { IdmintError } from '../core/errors';
import { max, min, type Span } from '../core/spans';
import type { Mark, MarkMove, MarkState } from './mark';
import type { MarkRecord } from './records';

/** Beyond it the oldest is forgotten; live ones hear of an advance anyway. */
const MAX_HOLDERS = 32;

export interface Demand {
  /** What waiting callers need. */
  readonly least: bigint;
  /** How much more to keep in hand. */
  readonly spare: bigint;
  /** The lowest index in hand already. */
  readonly lowest?: bigint;
}

export interface Grant extends Span {
  /** Indexes below it may no longer be issued. */
  readonly floor: bigint;
  /** Indexes that nobody has reserved yet. */
  readonly left: bigint;
}

/** Where a counter's indexes come from. One call at a time. */
export interface Supply {
  /** At least `least` indexes that are nobody else's; nothing if so many are not left. */
  reserve(demand: Demand): Promise<Grant | undefined>;
  /** Says that nothing is in hand any more. `run` was the top of it, and is gone whatever comes of the call. */
  giveBack(run: Span | undefined): Promise<void>;
  /** `overtaken`: someone else has moved the counter since the last grant. */
  inspect(): Promise<{ readonly floor: bigint; readonly left: bigint; readonly overtaken: boolean }>;
  /** The names of the other nodes that may have indexes in hand. Absent in a supply that takes nothing back. */
  rivals?(): Promise<string[]>;
  /** The most to keep in hand when `left` indexes are unreserved: a crash loses it. */
  spareLimit(left: bigint): bigint;
}

export interface Holder {
  readonly nodeId: string;
  readonly name: string;
}

/** Indexes from 0 up to a limit, counted by a mark. */
export class MarkSupply implements Supply {
  constructor(
    private readonly mark: Mark,
    private readonly limit: () => bigint,
    private readonly self: Holder,
  ) {}

  async reserve(demand: Demand): Promise<Grant | undefined> {
    const { least, spare } = demand;
    const { before, after } = await this.mark.move((state) => {
      const left = this.left(state);
      const size = max(least, min(least + spare, this.spareLimit(left)));
      if (size > left || size === 0n) return undefined;
      return { value: state.value + size, holders: this.holdersAfter(state, demand) };
    });
    return after && { from: before.value, to: after.value, floor: after.floor ?? 0n, left: this.left(after) };
  }

  async giveBack(run: Span | undefined): Promise<void> {
    await this.mark.move((state) => {
      const holders = this.others(state);
      // After another's write, what lies above the run's start may be theirs.
      if (run && state.ours && state.value === run.to)
        return { value: max(run.from, state.floor ?? 0n), holders };
      return holders.length < (state.holders?.length ?? 0) ? { holders } : undefined;
    });
  }

  async inspect(): Promise<{ floor: bigint; left: bigint; overtaken: boolean }> {
    const state = await this.mark.read();
    return { floor: state.floor ?? 0n, left: this.left(state), overtaken: !state.ours };
  }

  async rivals(): Promise<string[]> {
    return this.others(await this.mark.read()).map(({ name }) => name);
  }

  spareLimit(left: bigint): bigint {
    return left / 100n;
  }

  /** The mark's holders once this node has been granted indexes from its value up; nothing if they stay. */
  holdersAfter(state: MarkState, { spare, lowest }: Demand): MarkRecord['holders'] {
    if (spare === 0n) return undefined;
    return [...this.others(state), { ...this.self, from: lowest ?? state.value }].slice(-MAX_HOLDERS);
  }

  private left({ value }: MarkRecord): bigint {
    return max(0n, this.limit() - value);
  }

  private others({ holders = [] }: MarkState): NonNullable<MarkRecord['holders']> {
    return holders.filter(({ nodeId }) => nodeId !== this.self.nodeId);
  }
}

/** It always writes, so that no give-back that was planned before it can land. */
export function raiseFloor(mark: Mark, floor: bigint): Promise<MarkMove> {
  return mark.move((state) => ({ value: max(state.value, floor), floor: max(state.floor ?? 0n, floor) }));
}

/**
 * Moves a counter's mark and its floor to at least `floor`, then has `sync` make every node drop what lies below.
 * Rejects if a node that may hold such indexes is not among those, by node ID, that `sync` heard from.
 */
export async function advance(
  mark: Mark,
  floor: bigint,
  sync: () => Promise<ReadonlySet<string>>,
  assumeStopped: boolean,
): Promise<void> {
  const { before } = await raiseFloor(mark, floor);
  const confirmed = await sync();
  const silent = (before.holders ?? []).filter(({ nodeId, from }) => from < floor && !confirmed.has(nodeId));
  if (silent.length === 0) return;
  if (!assumeStopped) {
    throw new IdmintError(
      'ADVANCE_UNCONFIRMED',
      `the keyspace has moved on, but ${silent.map(({ name }) => name).join(', ')} did not answer and may still hold lower IDs; try again when it is back, or make sure it is stopped and add --assume-stopped`,
    );
  }
  await mark.move(({ holders = [] }) => ({
    holders: holders.filter(
      ({ nodeId, from }) => from >= floor || !silent.some((holder) => holder.nodeId === nodeId),
    ),
  }));
}
