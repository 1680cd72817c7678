import type { Target } from '../allocation/counters/advance';
import type { Dating } from '../allocation/counters/periods';
import type { CounterPlacement, Segments } from '../allocation/counters/segments';
import type { Position } from '../allocation/scopes/counts';
import type { Numbering } from '../allocation/scopes/series';
import type { Summary } from '../allocation/tables/table-records';
import type { Batch, Range } from '../base/batch';
import type { DecodedId } from '../formats/decoded';
import type { Definition, Settings } from '../formats/definition';

/** What callers need to know of a keyspace's IDs. */
export interface Traits {
  /** The highest possible ID. Absent if the IDs are text. */
  readonly maxId?: bigint;
  /** Whether batches are ranges. */
  readonly ranged: boolean;
  /** Whether the IDs are the numbers of `segments` one after the other, so that a call may ask for an unbroken run. */
  readonly consecutive?: boolean;
  /** Whether the IDs hold the time of issue. */
  readonly timed: boolean;
  /** Whether a call may name a date. */
  readonly dated?: boolean;
  /** The most IDs that the format can supply to one call. */
  readonly maxCount: number;
}

export interface Outlook {
  /** IDs that no node has reserved yet, if they are counted. */
  readonly left?: bigint;
  /** How many IDs there were at first. It comes with `left`. */
  readonly size?: bigint;
  /** The current period of a counter that restarts. At its end, `left` starts afresh. */
  readonly period?: { readonly startMs: number; readonly endMs: number };
  /** When the time field ends. */
  readonly endsMs?: number;
  /** What a scoped or gapless keyspace holds. */
  readonly table?: Pick<Summary, 'scopes' | 'receiptBytes'>;
}

/** Where an ID stands in its keyspace. A part that the ID does not show is absent. */
export interface Place {
  readonly scope?: string;
  readonly period?: number;
  /** The first day that prints the ID's date. */
  readonly day?: number;
  readonly index: bigint;
}

/** What `advance` was given: a number, a code, or a text that may be either. */
export interface Past {
  readonly past?: string | undefined;
  readonly pastId?: string | undefined;
}

/** What a keyspace with a counter offers beside issuing. */
export interface Counting extends Numbering {
  /** The position of a counter that lives in marks. It is never below an index that was issued. */
  position(dating: Dating): Promise<Position>;
  /** What an advance past this ID or count means. */
  target(past: Past): Target;
  locate(id: string): Place;
}

/** Issues one keyspace's IDs on this node. There is one implementation for each kind. */
export interface Issuer {
  readonly traits: Traits;
  /** The counter that is in use, in a kind that counts. */
  readonly segments?: Segments;
  readonly counting?: Counting;
  /** Whether `takeNumbers` is likely to need neither the store nor a later tick. */
  isReady(count: number): boolean;
  /**
   * Takes the numbers behind exactly `count` IDs. It returns no promise if they are in memory.
   * A refusal uses up none of a counter's numbers.
   */
  takeNumbers(count: number, date?: string): Range[] | Promise<Range[]>;
  /** Makes the IDs from reserved numbers. Unlike the numbers, the IDs may take much time and memory. */
  print(numbers: Range[], shard: number, scope?: string): Batch | Promise<Batch>;
  decode(id: string): DecodedId;
  outlook(): Promise<Outlook>;
}

/** What an issuer may ask about the keyspace that it serves. The answers change over time. */
export interface Placement<S extends Settings = Settings> extends CounterPlacement {
  readonly definition: Definition<S>;
}
