import { max, type Span } from '../../base/spans';
import type { Mark, MarkState } from '../../marks/mark';
import type { MarkRecord } from '../../marks/mark-record';
import { type Demand, type Segment, type Supply, type SupplyState, sizeToReserve } from './supply';

/** Beyond this many, a mark forgets its oldest holder. A live node hears of an advance even if it is not listed. */
const MAX_HOLDERS = 32;

export interface Holder {
  readonly nodeId: string;
  readonly name: string;
}

/** Indexes from 0 up to a limit, counted by a mark. */
export class MarkSupply implements Supply {
  constructor(
    readonly mark: Mark,
    private readonly limit: () => bigint,
    private readonly self: Holder,
    private readonly day?: () => number | undefined,
  ) {}

  async reserve(demand: Demand): Promise<Segment | undefined> {
    const { before, after } = await this.mark.move((state) => {
      const size = sizeToReserve(this, demand, this.left(state));
      if (!size) return undefined;
      return { value: state.value + size, holders: this.holdersAfter(state, demand), day: this.day?.() };
    });
    return after && { from: before.value, to: after.value, floor: after.floor ?? 0n, left: this.left(after) };
  }

  async giveBack(top: Span | undefined): Promise<void> {
    await this.mark.move((state) => {
      const holders = this.others(state);
      // If another process has moved the mark, the indexes above the start of `top` may belong to that process.
      if (top && state.ours && state.value === top.to)
        return { value: max(top.from, state.floor ?? 0n), holders, day: this.day?.() };
      return holders.length < (state.holders?.length ?? 0) ? { holders } : undefined;
    });
  }

  async inspect(): Promise<SupplyState> {
    const state = await this.mark.read();
    return {
      end: state.value,
      day: state.day,
      floor: state.floor ?? 0n,
      left: this.left(state),
      overtaken: !state.ours,
    };
  }

  async rivals(): Promise<string[]> {
    return this.others(await this.mark.read()).map(({ name }) => name);
  }

  spareLimit(left: bigint): bigint {
    return left / 100n;
  }

  /**
   * The mark's holders after this node has reserved a segment from the mark's value up. Nothing if they stay the same.
   */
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
