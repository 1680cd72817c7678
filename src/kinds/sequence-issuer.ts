import type { Target } from '../allocation/counters/advance';
import { type Dating, UNDATED } from '../allocation/counters/periods';
import type { Segments } from '../allocation/counters/segments';
import { ExternalSupply } from '../allocation/external/external-supply';
import type { Position } from '../allocation/scopes/counts';
import type { Numbered } from '../allocation/scopes/entries';
import { type Batch, batchOf, countInto, countOf, type Range } from '../base/batch';
import { IdmintError, quote } from '../base/errors';
import { MAX_ID } from '../base/limits';
import type { DecodedId } from '../formats/decoded';
import { storedNameOf } from '../formats/definition';
import { Scrambler } from '../formats/scramble';
import { countUpTo, parsePast, type SequenceSettings } from '../formats/sequence-settings';
import { parseNumericId } from '../formats/values';
import type { Counting, Issuer, Outlook, Past, Place, Placement, Traits } from './issuer';
import type { Sources } from './kind-module';
import { renderRanges } from './render';

export class SequenceIssuer implements Issuer, Counting {
  readonly counting: Counting = this;
  readonly segments: Segments;
  private readonly start: bigint;
  private readonly step: bigint;
  private readonly scrambler?: Scrambler;
  private readonly external?: ExternalSupply;
  private known?: { readonly settings: SequenceSettings; readonly traits: Traits; readonly size: bigint };

  constructor(
    private readonly sources: Pick<Sources, 'env' | 'counters' | 'externals'>,
    private readonly placement: Placement<SequenceSettings>,
  ) {
    const { settings, size } = this.current();
    const { scrambleKey } = placement.definition;
    this.start = BigInt(settings.start);
    this.step = BigInt(settings.step);
    if (scrambleKey) this.scrambler = new Scrambler(scrambleKey, size);
    const own = sources.counters.supply(storedNameOf(placement.definition), () => this.current().size);
    if (settings.counter)
      this.external = new ExternalSupply(sources.externals, () => placement.definition, own);
    this.segments = sources.counters.segments({
      supply: this.external ?? own,
      placement,
      // A scrambled sequence needs the bare indexes.
      start: scrambleKey ? 0n : this.start,
      step: scrambleKey ? 1n : this.step,
      exhausted: (count, left) => this.exhausted(count, left),
    });
  }

  get traits(): Traits {
    return this.current().traits;
  }

  get size(): bigint {
    return this.current().size;
  }

  datingOf(): Dating {
    return UNDATED;
  }

  numbersOf({ from }: Pick<Numbered, 'from'>, count: number): Range {
    return { first: this.start + from * this.step, count, step: this.step };
  }

  async position(): Promise<Position> {
    return { period: 0, day: 0, used: (await this.segments.lastUsed()).used };
  }

  target({ past, pastId }: Past): Target {
    const { settings } = this.current();
    return { dating: UNDATED, used: countUpTo(settings, parsePast(settings, pastId ?? past ?? '')) };
  }

  locate(id: string): Place {
    return { period: 0, index: BigInt(this.decode(id).index as string) };
  }

  isReady(count: number): boolean {
    return this.segments.isReady(count);
  }

  takeNumbers(count: number): Range[] | Promise<Range[]> {
    return this.segments.take(count);
  }

  print(numbers: Range[]): Batch | Promise<Batch> {
    return this.scrambler ? renderRanges(this.sources.env.clock, numbers, this.scramble) : batchOf(numbers);
  }

  decode(text: string): DecodedId {
    const { start, step } = this;
    const { settings } = this.current();
    const id = parseNumericId(text);
    if (id < start || id > BigInt(settings.max) || (id - start) % step !== 0n) {
      throw new IdmintError(
        'INVALID_ID',
        `${id} is not in the sequence from ${start} to ${settings.max} in steps of ${step}`,
      );
    }
    const position = (id - start) / step;
    return { kind: 'sequence', index: `${this.scrambler?.unscramble(position, 0n) ?? position}` };
  }

  async outlook(): Promise<Outlook> {
    const size = (await this.external?.refresh()) ?? this.size;
    return { left: await this.segments.countUnreserved(), size };
  }

  private readonly scramble = (ranges: Range[]): Batch => {
    const ids = new BigInt64Array(countOf(ranges));
    let at = 0;
    for (const { first, count } of ranges) {
      countInto(ids.subarray(at, at + count), first);
      at += count;
    }
    this.scrambler?.scramble(ids, 0n);
    for (let i = 0; i < ids.length; i++) ids[i] = this.start + (ids[i] as bigint) * this.step;
    return { shape: 'numbers', ids };
  };

  /** Follows the definition, because `max` can be raised while the issuer is in use. */
  private current(): NonNullable<SequenceIssuer['known']> {
    const settings = this.placement.definition.settings;
    if (this.known?.settings !== settings) {
      const maxId = BigInt(settings.max);
      const ranged = !settings.scramble;
      const consecutive = ranged && settings.step === '1';
      const traits = { maxId, ranged, consecutive, timed: false, maxCount: Number.POSITIVE_INFINITY };
      this.known = { settings, traits, size: countUpTo(settings, maxId) };
    }
    return this.known;
  }

  exhausted(count: number, left: bigint): IdmintError {
    const { name, max, scramble, counter } = this.current().settings;
    // The number of IDs left would reveal the volume, which scramble is meant to hide.
    if (scramble) {
      return new IdmintError(
        'KEYSPACE_EXHAUSTED',
        `keyspace ${quote(name)} has too few IDs left for this call, up to its max (${max})`,
      );
    }
    const state = left === 0n ? 'has no IDs left' : `has ${left} IDs left`;
    const asked = left === 0n ? '' : `, and this call asks for ${count}`;
    if (counter && !this.placement.definition.detached) {
      return new IdmintError(
        'KEYSPACE_EXHAUSTED',
        `keyspace ${quote(name)} ${state} up to its max (${max}) or the most that the counter ${quote(counter)} can hold${asked}`,
      );
    }
    const cure = BigInt(max) === MAX_ID ? '' : `; raise it with: idmint keyspace update ${name} --max N`;
    return new IdmintError(
      'KEYSPACE_EXHAUSTED',
      `keyspace ${quote(name)} ${state} up to its max (${max})${asked}${cure}`,
    );
  }
}
