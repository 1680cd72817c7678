import type { Segments } from '../allocation/counters/segments';
import type { Position } from '../allocation/scopes/scopes';
import type { Generator } from '../allocation/ticks/generator';
import type { Batch, Range } from '../base/batch';
import { IdmintError, messageOf, quote } from '../base/errors';
import type { DecodedId } from '../formats/decoded';
import { Scrambler } from '../formats/scramble';
import type { Template } from '../formats/template';
import { parseInt63 } from '../formats/values';
import type { Counting, Issuer, Outlook, Place, Placement, Traits } from './issuer';
import type { Sources } from './kind-module';
import { countInto, renderRanges } from './render';

/**
 * Prints reserved numbers through a template. A number is `group * size + index`: the group is a
 * period, or a tick and an infix, so a code's time always comes from the range that its index came from.
 */
export class CodeIssuer implements Issuer, Counting {
  readonly traits: Traits;
  readonly counting?: Counting;
  /** The segments of the current period. */
  segments?: Segments;
  private segmentsPeriod?: number;
  private period?: number;
  /** How many numbers a group has. */
  readonly size: bigint;
  private readonly infixes: bigint;
  private readonly printsScope: boolean;
  /** A counter starts at 1, a serial at 0. */
  private readonly firstNumber: number;
  private readonly scrambler?: Scrambler;
  private printer?: { group: bigint; shard: number; scope?: string; print(number: number): string };

  constructor(
    private readonly sources: Pick<Sources, 'env' | 'time' | 'counters'>,
    private readonly placement: Placement,
    private readonly template: Template,
    private readonly generator: Generator | undefined,
  ) {
    const { scrambleKey } = placement.definition;
    this.firstNumber = template.counted ? 1 : 0;
    this.size = BigInt(template.sizeOf(template.counted ? 'counter' : 'serial') - this.firstNumber);
    this.infixes = BigInt(template.sizeOf('infix'));
    this.printsScope = template.has('scope');
    if (scrambleKey) this.scrambler = new Scrambler(scrambleKey, this.size);
    if (template.counted) this.counting = this;
    const maxCount = generator?.maxCount ?? Number.POSITIVE_INFINITY;
    this.traits = { ranged: false, timed: template.time !== undefined, maxCount };
  }

  isReady(count: number): boolean {
    return (this.generator ?? this.segments)?.isReady(count) ?? false;
  }

  takeNumbers(count: number): Range[] | Promise<Range[]> {
    return (this.generator ?? this.currentCounter()).take(count);
  }

  print(numbers: Range[], shard: number, scope?: string): Batch | Promise<Batch> {
    const printed = this.printsScope ? scope : undefined;
    return renderRanges(this.sources.env.clock, numbers, (ranges) => this.printSlice(ranges, shard, printed));
  }

  decode(code: string): DecodedId {
    const { template, firstNumber } = this;
    const { tick, shard, infix, number, scope } = template.read(code);
    if (number < firstNumber || shard >= (this.placement.definition.settings.shards ?? 1)) {
      throw new IdmintError('INVALID_ID', `${quote(code)} is mistyped: its counter or shard is out of range`);
    }
    const position = BigInt(number - firstNumber);
    const index = Number(
      this.scrambler?.unscramble(position, BigInt(tick) * this.infixes + BigInt(infix)) ?? position,
    );
    return {
      kind: 'code',
      ...(template.time && { time: new Date(template.time.timeline.startMs(tick)).toISOString() }),
      ...(template.has('shard') && { shard }),
      ...(this.printsScope && { scope }),
      ...(this.generator
        ? { worker: infix, sequence: index, fallback: infix === this.generator.format.fallbackWorker }
        : { counter: `${index + firstNumber}` }),
    };
  }

  async outlook(): Promise<Outlook> {
    const { time } = this.template;
    const endsMs = time?.timeline.startMs(time.lastTick + 1);
    if (this.generator || this.sources.time.safeMs() >= (endsMs ?? Number.POSITIVE_INFINITY))
      return { endsMs };
    const left = await this.currentCounter().countUnreserved();
    return { left, renewsMs: time?.timeline.startMs(this.currentPeriod() + 1), endsMs };
  }

  currentPeriod(): number {
    const { sources } = this;
    const { time } = this.template;
    if (!time) return 0;
    const nowTick = time.timeline.tickAt(sources.time.safeMs());
    // The estimate of the store's clock wavers by milliseconds, which must not reopen the period before.
    if (nowTick === this.period || (nowTick + 1 === this.period && sources.time.trusted)) return this.period;
    if (nowTick > time.lastTick) {
      throw new IdmintError(
        'KEYSPACE_EXHAUSTED',
        `keyspace ${quote(this.placement.definition.settings.name)} has passed the last year that its template can print`,
      );
    }
    this.refuseIfTooEarly(nowTick);
    this.period = nowTick;
    return nowTick;
  }

  numbersOf(period: number, from: bigint, count: number): Range {
    return { first: BigInt(period) * this.size + from, count, step: 1n };
  }

  async position(): Promise<Position> {
    const counter = this.currentCounter();
    return { period: this.segmentsPeriod as number, used: await counter.countUsed() };
  }

  countUpTo(past: string): bigint {
    const count = parseInt63(past);
    if (count !== undefined && count < this.size) return count;
    throw new IdmintError(
      'INVALID_REQUEST',
      `past must be from 0 up, and below the counter's last number (${this.size})`,
    );
  }

  locate(id: string): Place {
    try {
      const { tick, number, scope } = this.template.read(id);
      return { scope: scope || undefined, period: tick, index: BigInt(number - 1) };
    } catch (error) {
      // A bare number means that counter in any period.
      const number = parseInt63(id);
      if (!number) throw error;
      return { period: this.template.time ? undefined : 0, index: number - 1n };
    }
  }

  private printSlice(ranges: Range[], shard: number, scope: string | undefined): Batch {
    const { size, infixes, firstNumber, scrambler } = this;
    const ids: string[] = [];
    for (const { first, count } of ranges) {
      const group = first / size;
      const from = first % size;
      if (this.printer?.group !== group || this.printer.shard !== shard || this.printer.scope !== scope) {
        const tick = Number(group / infixes);
        this.refuseIfTooEarly(tick);
        const print = this.template.printer(tick, shard, Number(group % infixes), scope);
        this.printer = { group, shard, scope, print };
      }
      const { print } = this.printer;
      if (scrambler) {
        const indexes = countInto(new BigInt64Array(count), from);
        scrambler.scramble(indexes, group);
        for (const index of indexes) ids.push(print(Number(index) + firstNumber));
      } else {
        const firstPrinted = Number(from) + firstNumber;
        for (let i = 0; i < count; i++) ids.push(print(firstPrinted + i));
      }
    }
    return { shape: 'texts', ids };
  }

  /** With a two-digit year, a code of 1975 would be issued again in 2075. */
  private refuseIfTooEarly(tick: number): void {
    if (tick < (this.template.time?.firstTick ?? 0))
      throw new IdmintError('CLOCK_BEHIND', "the clocks show a time before the template's first year");
  }

  private currentCounter(): Segments {
    const { sources, placement, size } = this;
    const { name } = placement.definition.settings;
    const period = this.currentPeriod();
    if (this.segments && period === this.segmentsPeriod) return this.segments;
    this.segments?.release().catch((error: unknown) => {
      sources.env.log.debug(
        { keyspace: name, cause: messageOf(error) },
        "could not give back a past period's numbers",
      );
    });
    const isCurrent = (): boolean => this.segments === segments;
    const segments: Segments = sources.counters.segments({
      supply: sources.counters.supply(name, () => size, period),
      placement: {
        issued: placement.issued,
        get owners() {
          return placement.owners;
        },
        get mayPrefetch(): boolean {
          return placement.mayPrefetch && isCurrent();
        },
      },
      start: BigInt(period) * size,
      step: 1n,
      exhausted: (count, left) => this.exhausted(count, left),
    });
    this.segmentsPeriod = period;
    this.segments = segments;
    return segments;
  }

  exhausted(count: number, left: bigint): IdmintError {
    const { time } = this.template;
    const { name } = this.placement.definition.settings;
    const when = time ? ` this ${time.period}` : '';
    // The number of IDs left would reveal the volume, which scramble is meant to hide.
    const state = this.scrambler
      ? `too few numbers left${when} for this call`
      : `${left} numbers left${when}, not ${count}`;
    return new IdmintError(
      time ? 'PERIOD_FULL' : 'KEYSPACE_EXHAUSTED',
      `the counter of keyspace ${quote(name)} has ${state}`,
    );
  }
}
