import type { Segments } from '../allocation/counters/segments';
import type { Generator } from '../allocation/ticks/generator';
import type { Batch, Range } from '../base/batch';
import { IdmintError, messageOf, quote } from '../base/errors';
import type { DecodedId } from '../formats/decoded';
import { Scrambler } from '../formats/scramble';
import type { Template } from '../formats/template';
import type { Issuer, Outlook, Placement, Traits } from './issuer';
import type { Sources } from './kind-module';
import { countInto, renderRanges } from './render';

/**
 * Prints reserved numbers through a template. A number is `group * groupSize + index`: the group is a
 * period, or a tick and an infix, so a code's time always comes from the range that its index came from.
 */
export class CodeIssuer implements Issuer {
  readonly traits: Traits;
  /** The segments of the current period. */
  segments?: Segments;
  private period?: number;
  private readonly groupSize: bigint;
  private readonly infixes: bigint;
  /** A counter starts at 1, a serial at 0. */
  private readonly firstNumber: number;
  private readonly scrambler?: Scrambler;
  private printer?: { readonly group: bigint; readonly shard: number; print(number: number): string };

  constructor(
    private readonly sources: Pick<Sources, 'env' | 'time' | 'counters'>,
    private readonly placement: Placement,
    private readonly template: Template,
    private readonly generator: Generator | undefined,
  ) {
    const { scrambleKey } = placement.definition;
    this.firstNumber = template.counted ? 1 : 0;
    this.groupSize = BigInt(template.sizeOf(template.counted ? 'counter' : 'serial') - this.firstNumber);
    this.infixes = BigInt(template.sizeOf('infix'));
    if (scrambleKey) this.scrambler = new Scrambler(scrambleKey, this.groupSize);
    const maxCount = generator?.maxCount ?? Number.POSITIVE_INFINITY;
    this.traits = { ranged: false, timed: template.time !== undefined, maxCount };
  }

  isReady(count: number): boolean {
    return (this.generator ?? this.segments)?.isReady(count) ?? false;
  }

  takeNumbers(count: number): Range[] | Promise<Range[]> {
    return (this.generator ?? this.currentCounter()).take(count);
  }

  print(numbers: Range[], shard: number): Batch | Promise<Batch> {
    return renderRanges(this.sources.env.clock, numbers, (ranges) => this.printSlice(ranges, shard));
  }

  decode(code: string): DecodedId {
    const { template, firstNumber } = this;
    const { tick, shard, infix, number } = template.read(code);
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
    return { left, renewsMs: time?.timeline.startMs((this.period as number) + 1), endsMs };
  }

  private printSlice(ranges: Range[], shard: number): Batch {
    const { groupSize, infixes, firstNumber, scrambler } = this;
    const ids: string[] = [];
    for (const { first, count } of ranges) {
      const group = first / groupSize;
      const from = first % groupSize;
      if (this.printer?.group !== group || this.printer.shard !== shard) {
        const tick = Number(group / infixes);
        this.refuseIfTooEarly(tick);
        const print = this.template.printer(tick, shard, Number(group % infixes));
        this.printer = { group, shard, print };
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
    const { sources, placement, groupSize } = this;
    const { time } = this.template;
    const { name } = placement.definition.settings;
    const nowTick = time?.timeline.tickAt(sources.time.safeMs()) ?? 0;
    // The estimate of the store's clock wavers by milliseconds, which must not reopen the period before.
    const period =
      this.period !== undefined && nowTick === this.period - 1 && sources.time.trusted
        ? this.period
        : nowTick;
    if (this.segments && period === this.period) return this.segments;
    if (time && period > time.lastTick) {
      throw new IdmintError(
        'KEYSPACE_EXHAUSTED',
        `keyspace ${quote(name)} has passed the last year that its template can print`,
      );
    }
    this.refuseIfTooEarly(period);
    this.segments?.release().catch((error: unknown) => {
      sources.env.log.debug(
        { keyspace: name, cause: messageOf(error) },
        "could not give back a past period's numbers",
      );
    });
    const isCurrent = (): boolean => this.segments === segments;
    const segments: Segments = sources.counters.segments({
      supply: sources.counters.supply(name, () => groupSize, period),
      placement: {
        issued: placement.issued,
        get owners() {
          return placement.owners;
        },
        get mayPrefetch(): boolean {
          return placement.mayPrefetch && isCurrent();
        },
      },
      start: BigInt(period) * groupSize,
      step: 1n,
      exhausted: (count, left) => this.exhausted(count, left),
    });
    this.period = period;
    this.segments = segments;
    return segments;
  }

  private exhausted(count: number, left: bigint): IdmintError {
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
