import { max, min, type Span } from '../../base/spans';

export interface Demand {
  /** What waiting callers need. */
  readonly least: bigint;
  /** How much more to keep in hand. */
  readonly spare: bigint;
  /** The lowest index in hand already. */
  readonly lowest?: bigint;
}

/** Indexes of a counter that one write has reserved for this process. */
export interface Segment extends Span {
  /** Indexes below it may no longer be issued. */
  readonly floor: bigint;
  /** Indexes that nobody has reserved yet. */
  readonly left: bigint;
}

/** Where a counter's indexes come from. One call at a time. */
export interface Supply {
  /** At least `least` indexes that are nobody else's; nothing if so many are not left. */
  reserve(demand: Demand): Promise<Segment | undefined>;
  /** Says that nothing is in hand any more. `run` was the top of it, and is gone whatever comes of the call. */
  giveBack(top: Span | undefined): Promise<void>;
  /** `overtaken`: someone else has moved the counter since the last grant. */
  inspect(): Promise<{ readonly floor: bigint; readonly left: bigint; readonly overtaken: boolean }>;
  /** The names of the other nodes that may have indexes in hand. Absent in a supply that takes nothing back. */
  rivals?(): Promise<string[]>;
  /** The most to keep in hand when `left` indexes are unreserved: a crash loses it. */
  spareLimit(left: bigint): bigint;
}

/** How many indexes to reserve when `left` are unreserved; nothing if the demand cannot be met. */
export function sizeToReserve(supply: Supply, { least, spare }: Demand, left: bigint): bigint | undefined {
  const size = max(least, min(least + spare, supply.spareLimit(left)));
  return size > left || size === 0n ? undefined : size;
}
