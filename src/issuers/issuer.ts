import type { Batch } from '../core/batch';
import type { DecodedId } from '../core/decoded';
import type { Definition } from '../core/keyspace';
import type { RateMeter } from '../core/rate-meter';
import type { Segments } from './segments';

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
  /** Whether `take` is likely to need neither the store nor a later tick. */
  isReady(count: number): boolean;
  /** Exactly `count` IDs, and no promise if they are at hand. A refusal uses up no counter's IDs. */
  take(count: number, shard: number): Batch | Promise<Batch>;
  decode(id: string): DecodedId;
  outlook(): Promise<Outlook>;
}

/** What an issuer may ask of the keyspace that it serves. The answers change over time. */
export interface Placement {
  readonly definition: Definition;
  /** Whether this node may keep IDs in hand: it is an owner, the keyspace is not strict, and neither is ending. */
  readonly keeps: boolean;
  readonly issued: RateMeter;
}
