import { IdmintError } from '../../base/errors';
import { max } from '../../base/spans';
import type { Mark, MarkMove } from '../../marks/mark';
import type { Dating } from './periods';

/** Where an advance takes a counter. */
export interface Target {
  /** Set if the code that was given prints one. */
  readonly scope?: string | undefined;
  readonly dating: Dating;
  /** How many indexes count as used afterwards. */
  readonly used: bigint;
}

/** Raises the mark and its floor. It always writes, so that a give-back that was planned earlier cannot land. */
export function raiseFloor(mark: Mark, floor: bigint, day?: number): Promise<MarkMove> {
  return mark.move((state) => ({
    value: max(state.value, floor),
    floor: max(state.floor ?? 0n, floor),
    day: floor > state.value ? day : undefined,
  }));
}

/**
 * Moves a counter's mark and its floor to at least `floor`. Then `sync` makes every node drop its lower indexes,
 * and resolves with the IDs of the nodes that answered. This rejects if a node that may hold lower indexes is silent.
 */
export async function advance(
  mark: Mark,
  { used: floor, dating }: Target,
  sync: () => Promise<ReadonlySet<string>>,
  assumeStopped: boolean,
): Promise<void> {
  const { before } = await raiseFloor(mark, floor, dating.keepsDay ? dating.day : undefined);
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
