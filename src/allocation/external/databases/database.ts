import { IdmintError } from '../../../base/errors';
import type { CounterLocation } from '../../../formats/counter-location';

/** This is shorter than a call's deadline, so that an add that timed out cannot keep waiting for a lock and land later. */
export const LOCK_WAIT_SECONDS = 2;
/** The server ends a session that is silent for this long, so that a paused node does not keep a row locked. */
export const SESSION_TIMEOUT_SECONDS = 60;

export interface CounterReading {
  readonly value: bigint;
  /** The most that the column or key can hold. */
  readonly highest: bigint;
  /** For AUTO_INCREMENT: this server gives out only `offset + n * every`, and others may have the rest. */
  readonly stride?: { readonly every: bigint; readonly offset: bigint };
}

/** In one atomic step: if the stored number is at most `most`, raise it to `least` if it is lower, and add `amount`. */
export interface Addition {
  readonly amount: bigint;
  readonly least: bigint;
  readonly most: bigint;
}

/** Somebody else's database, with counters in it. No call creates a counter, and none is ever sent twice. */
export interface Database {
  read(counter: CounterLocation): Promise<CounterReading>;
  /**
   * Resolves with the number that `amount` was added to; with nothing if the counter is gone or above `most`.
   * Rejects unless the counter then holds the sum, or more.
   */
  add(counter: CounterLocation, addition: Addition): Promise<bigint | undefined>;
  /**
   * Sets the counter to the highest number that it can hold. Resolves with false if it is gone or has risen since
   * the reading. If it ends up lower, this rejects, and a table with transactions is left as it was.
   */
  setToMaximum(counter: CounterLocation, reading: CounterReading): Promise<boolean>;
  /** Makes the next call connect again, since the database's address may lead to another server by now. */
  reconnect(): void;
}

/** What the database says each matching row or key held just before and just after an addition. It is unchecked. */
export interface Change {
  readonly before: readonly (string | null)[];
  readonly after: readonly (string | null)[];
}

/** One connection of a driver. It takes one call at a time, and never connects again. */
export interface Connection {
  open(): Promise<void>;
  read(counter: CounterLocation): Promise<CounterReading>;
  /**
   * `before` is empty if the counter is gone, or outside 0 to `most`.
   * @param commit if false, an SQL transaction stays open until `commit` or `destroy`
   */
  add(counter: CounterLocation, addition: Addition, commit: boolean): Promise<Change>;
  commit?(): Promise<unknown>;
  destroy(): void;
}

export interface Driver {
  readonly hasTables: boolean;
  /** Throws if the URL asks for something that the driver would not do. */
  checkUrl(url: string): void;
  /** @param lost is called when the connection breaks */
  connection(url: string, lost: () => void): Connection;
}

/** A call was sent and failed, and nothing shows that the database did not carry it out. */
export class OutcomeUnknown extends IdmintError {}

export function unusable({ title }: CounterLocation, why: string): IdmintError {
  return new IdmintError('COUNTER_UNUSABLE', `${title} cannot be used: ${why}`);
}

/** The number in the one row or key that a look-up must find. */
export function onlyNumber(counter: CounterLocation, found: readonly (string | null)[]): bigint {
  const [text] = found;
  if (text === undefined)
    throw unusable(
      counter,
      `there is no such ${counter.table ? 'row' : 'key'}, and idmint never creates one`,
    );
  if (found.length > 1) throw unusable(counter, 'more than one row matches');
  if (text === null) throw unusable(counter, 'it is NULL');
  if (!/^(0|[1-9]\d{0,19})$/.test(text)) throw unusable(counter, 'it is not a whole number from 0 up');
  return BigInt(text);
}
