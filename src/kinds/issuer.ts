import type { CounterPlacement, Segments } from '../allocation/counters/segments';
import type { Batch, Range } from '../base/batch';
import type { DecodedId } from '../formats/decoded';
import type { Definition, Settings } from '../formats/definition';

/** What callers need to know of a keyspace's IDs. */
export interface Traits {
  /** Absent if they are text. */
  readonly maxId?: bigint;
  /** Whether batches are ranges. */
  readonly ranged: boolean;
  /** Whether they hold the time of issue. */
  readonly timed: boolean;
  /** The most that the format can supply to one call. */
  readonly maxCount: number;
}

export interface Outlook {
  /** IDs that no node has reserved yet, if they are counted. */
  readonly left?: bigint;
  /** When `left` starts afresh. */
  readonly renewsMs?: number;
  /** When the time field ends. */
  readonly endsMs?: number;
}

/** Issues one keyspace's IDs on this node. There is one implementation for each kind. */
export interface Issuer {
  readonly traits: Traits;
  /** The counter that is in use, in a kind that counts. */
  readonly segments?: Segments;
  /** Whether `reserve` is likely to need neither the store nor a later tick. */
  isReady(count: number): boolean;
  /** The numbers behind exactly `count` IDs, with no promise if they are in memory. A refusal uses up no counter's numbers. */
  reserve(count: number): Range[] | Promise<Range[]>;
  /** Makes the IDs from those numbers. Unlike the numbers, they may take much time and memory. */
  print(numbers: Range[], shard: number): Batch | Promise<Batch>;
  decode(id: string): DecodedId;
  outlook(): Promise<Outlook>;
}

/** What an issuer may ask about the keyspace that it serves. The answers change over time. */
export interface Placement<S extends Settings = Settings> extends CounterPlacement {
  readonly definition: Definition<S>;
}
