import type { Target } from '../allocation/counters/advance';
import type { Dating, Opening } from '../allocation/counters/periods';
import type { Segments } from '../allocation/counters/segments';
import { ExternalSupply } from '../allocation/external/external-supply';
import type { Position } from '../allocation/scopes/counts';
import type { Numbered } from '../allocation/scopes/entries';
import type { Batch, Range } from '../base/batch';
import { IdmintError, messageOf, quote } from '../base/errors';
import type { CodeFormat, CodeSettings } from '../formats/code-format';
import type { DecodedId } from '../formats/decoded';
import { storedNameOf } from '../formats/definition';
import { parseInt63 } from '../formats/values';
import { CodeDating } from './code-dating';
import type { Counting, Issuer, Outlook, Past, Place, Placement, Traits } from './issuer';
import type { Sources } from './kind-module';
import { renderCodes } from './render';

/** Past this many, the periods without callers are forgotten. */
const KEPT_PERIODS = 8;

interface PeriodCounter {
  /** `segments` gives the numbers of this day. `takeOnDay` shifts them to another day. */
  readonly firstDay: number;
  readonly segments: Segments;
  /** The day of the last call, if the days of a period print differently. */
  day?: number;
}

/** Issues codes with a `{counter}`. Each period counts by itself, and only the current one is reserved ahead. */
export class CountedCodeIssuer implements Issuer, Counting {
  readonly traits: Traits;
  readonly counting: Counting = this;
  readonly size: bigint;
  /** The segments of the current period. */
  segments?: Segments;
  private currentPeriod?: number;
  /** The periods that were used lately. */
  private readonly counters = new Map<number, PeriodCounter>();
  private readonly dating: CodeDating;
  private external?: ExternalSupply;

  constructor(
    private readonly sources: Pick<Sources, 'env' | 'time' | 'counters' | 'externals'>,
    private readonly placement: Placement<CodeSettings>,
    private readonly format: CodeFormat,
  ) {
    const timed = format.template.dates !== undefined;
    this.size = format.size;
    this.dating = new CodeDating(placement.definition.settings.name, format, sources.time);
    this.traits = { ranged: false, timed, dated: timed, maxCount: Number.POSITIVE_INFINITY };
  }

  isReady(count: number): boolean {
    return this.segments?.isReady(count) ?? false;
  }

  takeNumbers(count: number, date?: string): Range[] | Promise<Range[]> {
    const dating = this.dating.of(date);
    const counter = this.counterOf(dating);
    const taken = dating.keepsDay ? this.takeOnDay(counter, dating.day, count) : counter.segments.take(count);
    if (date !== undefined || !this.traits.dated || Array.isArray(taken)) return taken;
    return taken.catch((error: unknown) => {
      // The clocks were set far ahead while the call waited. It names no date, so the new period serves it.
      if (error instanceof IdmintError && error.reason === 'PERIOD_CLOSED') return this.takeNumbers(count);
      throw error;
    });
  }

  print(numbers: Range[], shard: number, scope?: string): Batch | Promise<Batch> {
    return renderCodes(this.sources.env.clock, this.format, numbers, shard, scope);
  }

  decode(code: string): DecodedId {
    return this.format.decode(code);
  }

  async outlook(): Promise<Outlook> {
    const { dates } = this.format.template;
    const endsMs = dates?.timeline.startMs(dates.lastTick + 1);
    if (this.sources.time.safeMs() >= (endsMs ?? Number.POSITIVE_INFINITY)) return { endsMs };
    const today = this.dating.of();
    const { segments } = this.counterOf(today);
    const size = (await this.external?.refresh()) ?? this.size;
    const periods = dates?.calendar.periods;
    return {
      left: await segments.countUnreserved(),
      size,
      period: periods && { startMs: periods.startMs(today.period), endMs: periods.startMs(today.period + 1) },
      endsMs,
    };
  }

  datingOf(date?: string): Dating {
    return this.dating.of(date);
  }

  numbersOf({ period, day, from }: Pick<Numbered, 'period' | 'day' | 'from'>, count: number): Range {
    return { first: BigInt(day || this.anyDayOf(period)) * this.size + from, count, step: 1n };
  }

  async position(dating: Dating): Promise<Position> {
    const counter = this.counterOf(dating);
    const { used, day } = await counter.segments.lastUsed();
    return {
      period: dating.period,
      day: (counter.segments.reservedCount > 0 && counter.day) || day || dating.day,
      used,
    };
  }

  target({ past, pastId }: Past): Target {
    const count = past === undefined ? undefined : parseInt63(past);
    const asCount =
      count !== undefined && count <= this.size ? { dating: this.dating.of(), used: count } : undefined;
    if (pastId === undefined) {
      if (asCount) return asCount;
      throw new IdmintError(
        'INVALID_REQUEST',
        `past must be from 0 up to the counter's last number (${this.size})`,
      );
    }
    const asCode = this.codeTarget(pastId, asCount, count);
    if (!asCount || (asCode.used === asCount.used && asCode.dating.period === asCount.dating.period))
      return asCode;
    throw new IdmintError(
      'INVALID_REQUEST',
      `${quote(pastId)} may be a count, or a code whose counter is ${asCode.used}; say which with --as count or --as code`,
    );
  }

  locate(id: string): Place {
    try {
      const { tick: day, index, scope } = this.format.read(id);
      return {
        scope: scope || undefined,
        period: this.format.template.dates?.calendar.periodOf(day) ?? 0,
        day,
        index,
      };
    } catch (error) {
      // A bare number means that counter in any period.
      const number = parseInt63(id);
      if (!number) throw error;
      return { period: this.format.template.dates?.calendar.periods ? undefined : 0, index: number - 1n };
    }
  }

  exhausted(count: number, left: bigint): IdmintError {
    const reset = this.format.template.dates?.calendar.reset ?? 'never';
    const { settings, scrambleKey } = this.placement.definition;
    const when = reset === 'never' ? '' : ` this ${reset}`;
    // The number of IDs left would reveal the volume, which scramble is meant to hide.
    const state = scrambleKey
      ? `too few numbers left${when} for this call`
      : `${left} numbers left${when}, and this call asks for ${count}`;
    return new IdmintError(
      when ? 'PERIOD_FULL' : 'KEYSPACE_EXHAUSTED',
      `the counter of keyspace ${quote(settings.name)} has ${state}`,
    );
  }

  /** @param otherwise the answer if the text is no code of an allowed date */
  private codeTarget(code: string, otherwise: Target | undefined, count?: bigint): Target {
    try {
      const { tick, index, scope } = this.format.read(code);
      return { scope: scope || undefined, dating: this.dating.ofDay(tick), used: index + 1n };
    } catch (error) {
      if (otherwise) return otherwise;
      if (count === undefined) throw error;
      throw new IdmintError(
        'INVALID_REQUEST',
        `${messageOf(error)}, and is above the counter's last number (${this.size})`,
      );
    }
  }

  /** For numbers whose day is not kept. */
  private anyDayOf(period: number): number {
    const { dates } = this.format.template;
    if (!dates) return 0;
    return dates.calendar.periods
      ? Math.max(dates.firstTick, dates.calendar.firstDayOf(period))
      : this.dating.of().day;
  }

  private takeOnDay(counter: PeriodCounter, day: number, count: number): Range[] | Promise<Range[]> {
    const shift = BigInt(day - counter.firstDay) * this.size;
    const dayBefore = counter.day;
    const shifted = (ranges: Range[]): Range[] =>
      ranges.map(({ first, count, step }) => ({ first: first + shift, count, step }));
    // The write that reserves the numbers stores this day, so it is set first.
    counter.day = day;
    const ranges = counter.segments.take(count);
    if (!(ranges instanceof Promise)) return shifted(ranges);
    return ranges.then(shifted, (error: unknown) => {
      if (counter.day === day) counter.day = dayBefore;
      throw error;
    });
  }

  private counterOf({ period, currentPeriod }: Dating): PeriodCounter {
    if (currentPeriod !== this.currentPeriod) this.enter(currentPeriod);
    return this.counters.get(period) ?? this.open(period);
  }

  private enter(period: number): void {
    const { name } = this.placement.definition.settings;
    this.segments?.release().catch((error: unknown) => {
      this.sources.env.log.debug(
        { keyspace: name, cause: messageOf(error) },
        "could not give back a past period's numbers",
      );
    });
    this.currentPeriod = period;
    this.segments = (this.counters.get(period) ?? this.open(period)).segments;
  }

  private open(period: number): PeriodCounter {
    const { sources, placement, size, counters } = this;
    const { counter: external } = placement.definition.settings;
    const isCurrent = (): boolean => this.segments === counter.segments;
    const opening = (): Opening => ({ period, currentPeriod: this.currentPeriod as number });
    const own = sources.counters.supply(
      storedNameOf(placement.definition),
      () => size,
      opening,
      () => counter.day,
    );
    if (external) this.external = new ExternalSupply(sources.externals, () => placement.definition, own);
    const firstDay = this.anyDayOf(period);
    const counter: PeriodCounter = {
      firstDay,
      segments: sources.counters.segments({
        supply: this.external ?? own,
        placement: {
          issued: placement.issued,
          get owners() {
            return placement.owners;
          },
          get mayPrefetch(): boolean {
            return placement.mayPrefetch && isCurrent();
          },
        },
        start: BigInt(firstDay) * size,
        step: 1n,
        exhausted: (count, left) => this.exhausted(count, left),
      }),
    };
    // Only the current period holds numbers. A busy one stays too, or this node would race itself for its mark.
    for (const [other, { segments }] of counters.size >= KEPT_PERIODS ? counters : [])
      if (other !== this.currentPeriod && segments.idle) counters.delete(other);
    counters.set(period, counter);
    return counter;
  }
}
