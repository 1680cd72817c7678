import { max, min, type Span } from '../../base/spans';

export interface Demand {
  /** What waiting callers need. */
  readonly least: bigint;
  /** How many more indexes to reserve ahead. */
  readonly spare: bigint;
  /** The lowest index that this node has reserved and not yet issued. */
  readonly lowest?: bigint;
}

/** Indexes of a counter that one write has reserved for this process. */
export interface Segment extends Span {
  /** Indexes below it may no longer be issued. */
  readonly floor: bigint;
  /** How many indexes nobody has reserved yet. */
  readonly left: bigint;
}

export interface SupplyState extends Pick<Segment, 'floor' | 'left'> {
  /** The first index that nobody has reserved. */
  readonly end: bigint;
  /** As in the mark. */
  readonly day: number | undefined;
  /** Whether someone else has moved the counter since this process reserved its last segment. */
  readonly overtaken: boolean;
}

/** Where a counter's indexes come from. Make only one call at a time. */
export interface Supply {
  /** Reserves at least `least` indexes for this process alone. Resolves with nothing if too few are left. */
  reserve(demand: Demand): Promise<Segment | undefined>;
  /**
   * Records that this node holds no indexes any more, and gives back `top`, its highest unused span.
   * The caller must not use `top` again, even if the call fails.
   */
  giveBack(top: Span | undefined): Promise<void>;
  inspect(): Promise<SupplyState>;
  /** The names of the other nodes that may hold reserved indexes. Absent in a supply that takes nothing back. */
  rivals?(): Promise<string[]>;
  /** The most indexes to reserve ahead when `left` are unreserved. It is limited because a crash loses them. */
  spareLimit(left: bigint): bigint;
}

/** How many indexes to reserve when `left` are unreserved; nothing if the demand cannot be met. */
export function sizeToReserve(supply: Supply, { least, spare }: Demand, left: bigint): bigint | undefined {
  const size = max(least, min(least + spare, supply.spareLimit(left)));
  return size > left || size === 0n ? undefined : size;
}
