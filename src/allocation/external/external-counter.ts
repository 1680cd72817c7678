import type { Environment } from '../../base/environment';
import { IdmintError } from '../../base/errors';
import { max, min, type Span } from '../../base/spans';
import { type CounterLocation, locationOf } from '../../formats/counter-location';
import { type Definition, storedNameOf } from '../../formats/definition';
import { countUpTo, type SequenceSettings } from '../../formats/sequence-settings';
import type { Mark, Marks } from '../../marks/mark';
import type { MarkRecord } from '../../marks/mark-record';
import type { WriteFence } from '../../marks/write-fence';
import { type CounterReading, type Database, unusable } from './databases/database';
import { type CatalogueParts, forgetDetaching } from './detach-record';

/** An external counter as it stood at one moment. */
export interface Position {
  /** Its next free number. */
  readonly next: bigint;
  /** The number at which the keyspace's next draw starts. It is above `next` after an advance or a restore. */
  readonly first: bigint;
  /** `next` may rise to this, within the keyspace's max and the column's type. */
  readonly end: bigint;
  /** How many of the keyspace's IDs lie from `first` to `end`. */
  readonly left: bigint;
  /** How many lie from the keyspace's start to `end`. */
  readonly size: bigint;
}

/** The counter is at its type's maximum, which does not tell how many numbers it gave out. */
export class CounterAtMaximum extends IdmintError {
  /** @param recorded the counter's value as an unfinished detach of this keyspace read it */
  constructor(location: CounterLocation, keyspace: string, recorded: string | undefined) {
    const known =
      recorded === undefined
        ? ''
        : ` It held ${recorded} when a detach of this keyspace began, and may have given out more since.`;
    const { reason, message } = unusable(
      location,
      `it is at the highest number that it can hold, so a detach closed it or others used it up.${known} A detach of another keyspace may have closed it: then use only that keyspace, or both will issue the same IDs. Otherwise run: idmint keyspace detach ${keyspace} --past ID, with an ID above all that are in use`,
    );
    super(reason, message);
  }
}

/** Whether the keyspace still draws from an external counter. */
export function isAttached(definition: Definition): boolean {
  return definition.settings.counter !== undefined && !definition.detached && !definition.retired;
}

export interface ExternalParts extends CatalogueParts {
  readonly env: Environment;
  readonly fence: WriteFence;
  readonly marks: Marks;
  /** Throws if this node was not given the database. */
  database(name: string): Database;
}

/**
 * A sequence's counter in somebody else's database. Other writers add to it as well.
 *
 * Its numbers are IDs, not indexes. Any span of `count * step` numbers holds exactly `count` IDs of the keyspace.
 */
export class ExternalCounter {
  readonly location: CounterLocation;
  private readonly step: bigint;

  constructor(
    private readonly parts: CatalogueParts & Pick<ExternalParts, 'database'>,
    private readonly settings: SequenceSettings,
  ) {
    this.location = locationOf(settings) as CounterLocation;
    this.step = BigInt(settings.step);
  }

  /** The index of the keyspace's first ID from this number up. */
  indexAt(number: bigint): bigint {
    return countUpTo(this.settings, number - 1n);
  }

  /** Rejects with `CounterAtMaximum` if the counter is at its maximum, unless this keyspace's draws took it there. */
  async read({ drawn }: MarkRecord): Promise<CounterReading> {
    const { location } = this;
    const reading = await this.database.read(location);
    if (reading.value === reading.highest && drawn?.at(-1)?.to !== reading.value + location.toNextFree)
      throw new CounterAtMaximum(location, this.settings.name, this.detaching);
    return reading;
  }

  /** The stored number, even if it is the maximum. */
  async peek(): Promise<bigint> {
    return (await this.database.read(this.location)).value;
  }

  /** @param mark must be read before this call, so that a counter below it proves that the counter has gone back */
  async locate(mark: MarkRecord): Promise<Position> {
    const { value: spoken, floor = 0n, drawn } = mark;
    const { location, settings, step } = this;
    const start = BigInt(settings.start);
    const { value, highest, stride } = await this.read(mark);
    const { detaching } = this;
    if (detaching !== undefined && value > BigInt(detaching))
      await forgetDetaching(this.parts, settings.name, detaching);
    if (stride && (step % stride.every !== 0n || (start - stride.offset) % stride.every !== 0n)) {
      throw unusable(
        location,
        `its server counts in steps of ${stride.every} from ${stride.offset}, so the keyspace needs --step ${stride.every} --start ${stride.offset}`,
      );
    }
    const next = value + location.toNextFree;
    const reached = drawn?.at(-1)?.to ?? 0n;
    // Nobody knows how far the counter's other writers had come, so only an operator can say where to go on.
    if (next < reached && floor < spoken) {
      this.database.reconnect();
      throw new IdmintError(
        'COUNTER_BEHIND',
        `${location.title} has gone back to ${value} from at least ${reached - location.toNextFree}, so its other writers repeat IDs; set it to that or more, and above every ID in use`,
      );
    }
    const first = max(next, start + (spoken - 1n) * step + 1n);
    const end = min(highest + location.toNextFree, BigInt(settings.max) + 1n);
    return { next, first, end, left: max(0n, (end - first) / step), size: (end - start) / step };
  }

  /**
   * Takes a span that holds `count` IDs. `count` must be at most the position's `left`.
   * Resolves with nothing if the counter has changed too much since the position was read.
   */
  async take(count: bigint, { first, end }: Position): Promise<Span | undefined> {
    const { toNextFree } = this.location;
    const amount = count * this.step;
    const base = await this.database.add(this.location, {
      amount,
      least: first - toNextFree,
      most: end - toNextFree - amount,
    });
    return base === undefined ? undefined : { from: base + toNextFree, to: base + toNextFree + amount };
  }

  /** Adds 1, and resolves with the sum; with nothing if the counter would then look closed. */
  async skipOne(): Promise<bigint | undefined> {
    const { highest } = await this.database.read(this.location);
    const base = await this.database.add(this.location, { amount: 1n, least: 0n, most: highest - 2n });
    return base === undefined ? undefined : base + 1n;
  }

  /** Sets the counter to its type's maximum. Resolves with false if it has risen since the reading. */
  setToMaximum(reading: CounterReading): Promise<boolean> {
    return this.database.setToMaximum(this.location, reading);
  }

  /** Rejects unless a new keyspace could draw from the counter. The counter stays as it is. */
  async check(mark: MarkRecord): Promise<void> {
    const { next, end, left } = await this.locate(mark);
    const { location } = this;
    if (left === 0n) {
      throw unusable(
        location,
        `it is at ${next - location.toNextFree}, which leaves no ID from the keyspace's start (${this.settings.start}) up to ${end - 1n}`,
      );
    }
    // Adding 0 tests the right to write.
    await this.database.add(location, { amount: 0n, least: 0n, most: end - location.toNextFree });
  }

  private get detaching(): string | undefined {
    return this.parts.catalogue.get(this.settings.name)?.detaching;
  }

  private get database(): Database {
    return this.parts.database(this.location.database);
  }
}

/** The keyspace's own mark. A keyspace with an external counter is never deleted, so the name is enough to find it. */
export function markOf({ marks, catalogue }: Pick<ExternalParts, 'marks' | 'catalogue'>, name: string): Mark {
  return marks.ofCounter(storedNameOf(catalogue.require(name)));
}
