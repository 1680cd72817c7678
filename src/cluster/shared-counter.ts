import { type Counter, counterOf } from '../core/counter';
import { IdmintError, quote } from '../core/errors';
import { countUpTo, type SequenceSettings } from '../core/keyspace';
import { max, min, type Span } from '../core/spans';
import { type Database, type Reading, unusable } from '../store/databases/database';
import type { ClusterContext } from './context';
import type { MarkRecord } from './records';

/** A counter as it stood at one moment. */
export interface Position {
  /** Its next free number. */
  readonly next: bigint;
  /** The next free number that the keyspace's indexes start from: higher after an advance or a restore. */
  readonly first: bigint;
  /** `next` may rise to this, within the keyspace's max and the column's type. */
  readonly end: bigint;
  /** How many of the keyspace's IDs lie from `first` to `end`. */
  readonly left: bigint;
}

/** The counter is at its type's maximum, which does not tell how many numbers it gave out. */
export class CounterAtMaximum extends IdmintError {
  constructor(counter: Counter, keyspace: string) {
    const { reason, message } = unusable(
      counter,
      `it is at the highest number that it can hold, so a detach closed it or others used it up; a keyspace on it goes on after: idmint keyspace detach ${keyspace} --past ID, with an ID above all that are in use`,
    );
    super(reason, message);
  }
}

/**
 * A sequence's counter in a database, which others add to as well.
 *
 * Its numbers are IDs, not indexes. Any `count * step` of them in a row hold exactly `count` IDs of the keyspace.
 */
export class SharedCounter {
  readonly counter: Counter;
  private readonly step: bigint;

  constructor(
    private readonly cluster: ClusterContext,
    private readonly settings: SequenceSettings,
  ) {
    this.counter = counterOf(settings) as Counter;
    this.step = BigInt(settings.step);
  }

  /** The index of the keyspace's first ID from this number up. */
  indexAt(number: bigint): bigint {
    return countUpTo(this.settings, number - 1n);
  }

  /** Rejects with `CounterAtMaximum` unless the keyspace's own draws took the counter there. */
  async read({ drawn }: MarkRecord): Promise<Reading> {
    const { counter } = this;
    const reading = await this.database.read(counter);
    if (reading.value === reading.highest && drawn?.at(-1)?.to !== reading.value + counter.toNextFree)
      throw new CounterAtMaximum(counter, this.settings.name);
    return reading;
  }

  /** @param mark read before this call, so that a counter which is below it has gone back */
  async locate(mark: MarkRecord): Promise<Position> {
    const { value: spoken, floor = 0n, drawn } = mark;
    const { counter, settings, step } = this;
    const start = BigInt(settings.start);
    const { value, highest, stride } = await this.read(mark);
    if (stride && (step % stride.every !== 0n || (start - stride.offset) % stride.every !== 0n)) {
      throw unusable(
        counter,
        `its server gives out every ${stride.every} from ${stride.offset}, so the keyspace needs --step ${stride.every} --start ${stride.offset}`,
      );
    }
    const next = value + counter.toNextFree;
    const reached = drawn?.at(-1)?.to ?? 0n;
    // Nobody knows how far its other writers had come, so only an operator can say where to go on.
    if (next < reached && floor < spoken) {
      this.database.reconnect();
      throw new IdmintError(
        'COUNTER_BEHIND',
        `${counter.title} has gone back to ${value} from at least ${reached - counter.toNextFree}, so its other writers repeat IDs; set it to that or more, and above every ID in use`,
      );
    }
    const first = max(next, start + (spoken - 1n) * step + 1n);
    const end = min(highest + counter.toNextFree, BigInt(settings.max) + 1n);
    return { next, first, end, left: max(0n, (end - first) / step) };
  }

  /** Resolves with the numbers that hold `count` IDs, no more than are left; with nothing if the counter has changed too much. */
  async take(count: bigint, { first, end }: Position): Promise<Span | undefined> {
    const { toNextFree } = this.counter;
    const amount = count * this.step;
    const base = await this.database.add(this.counter, {
      amount,
      least: first - toNextFree,
      most: end - toNextFree - amount,
    });
    return base === undefined ? undefined : { from: base + toNextFree, to: base + toNextFree + amount };
  }

  /** Sets the counter to its type's maximum. Resolves with false if it has risen since the reading. */
  close(reading: Reading): Promise<boolean> {
    return this.database.close(this.counter, reading);
  }

  /** Rejects unless a new keyspace could draw from it. The counter stays as it is. */
  async check(mark: MarkRecord): Promise<void> {
    const { next, end, left } = await this.locate(mark);
    const { counter } = this;
    if (left === 0n) {
      throw unusable(
        counter,
        `it is at ${next - counter.toNextFree}, which leaves no ID from the keyspace's start (${this.settings.start}) up to ${end - 1n}`,
      );
    }
    // For the right to write.
    await this.database.add(counter, { amount: 0n, least: 0n, most: end - counter.toNextFree });
  }

  private get database(): Database {
    const { databases, membership } = this.cluster;
    const name = this.counter.database;
    const database = databases.get(name);
    if (database) return database;
    throw new IdmintError(
      'DATABASE_UNKNOWN',
      `the node ${membership.self.name} has no database ${quote(name)}; start every node with --database ${name}=URL`,
    );
  }
}
