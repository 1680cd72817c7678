import { countInto, type Range } from '../base/batch';
import { IdmintError, quote } from '../base/errors';
import type { DecodedId } from './decoded';
import type { Definition, Settings } from './definition';
import { Scrambler } from './scramble';
import { type CodeFields, Template } from './template';
import { localIsoTime, utcOffsetMs } from './zone';

export type CodeSettings = Settings<'code', 'template' | 'zone' | 'strict' | 'scramble'>;

const templates = new WeakMap<object, Template>();

export function templateOf({ settings, offsetMinutes }: Definition<CodeSettings>): Template {
  const template = templates.get(settings) ?? new Template(settings, offsetMinutes);
  templates.set(settings, template);
  return template;
}

/**
 * Maps numbers one-to-one to a keyspace's codes. A number is `group * size + index`. The group is a day, or a tick and
 * an infix, so a code's time always comes from the range that its index came from.
 */
export class CodeFormat {
  readonly template: Template;
  /** How many numbers a group has. */
  readonly size: bigint;
  private readonly infixes: bigint;
  /** A counter starts at 1, a serial at 0. */
  private readonly firstNumber: number;
  private readonly printsScope: boolean;
  private readonly scrambler?: Scrambler;
  private printer?: { group: bigint; shard: number; scope?: string; print(number: number): string };

  constructor(private readonly definition: Definition<CodeSettings>) {
    const template = templateOf(definition);
    this.template = template;
    this.firstNumber = template.counted ? 1 : 0;
    this.size = BigInt(template.sizeOf(template.counted ? 'counter' : 'serial') - this.firstNumber);
    this.infixes = BigInt(template.sizeOf('infix'));
    this.printsScope = template.has('scope');
    if (definition.scrambleKey) this.scrambler = new Scrambler(definition.scrambleKey, this.size);
  }

  print(ranges: readonly Range[], shard: number, given: string | undefined): string[] {
    const { size, infixes, firstNumber, scrambler } = this;
    const scope = this.printsScope ? given : undefined;
    const ids: string[] = [];
    for (const { first, count } of ranges) {
      const group = first / size;
      const from = first % size;
      if (this.printer?.group !== group || this.printer.shard !== shard || this.printer.scope !== scope) {
        const tick = Number(group / infixes);
        this.refuseIfTooEarly(tick);
        this.printer = {
          group,
          shard,
          scope,
          print: this.template.printer(tick, shard, Number(group % infixes), scope),
        };
      }
      const { print } = this.printer;
      if (scrambler) {
        const indexes = countInto(new BigInt64Array(count), from);
        scrambler.scramble(indexes, this.tweakOf(group));
        for (const index of indexes) ids.push(print(Number(index) + firstNumber));
      } else {
        const firstPrinted = Number(from) + firstNumber;
        for (let i = 0; i < count; i++) ids.push(print(firstPrinted + i));
      }
    }
    return ids;
  }

  /** A code's fields, with its index unscrambled. */
  read(code: string): CodeFields & { readonly index: bigint } {
    const fields = this.template.read(code);
    const { tick, shard, infix, number } = fields;
    if (number < this.firstNumber || shard >= (this.definition.settings.shards ?? 1))
      throw new IdmintError('INVALID_ID', `${quote(code)} is mistyped: its counter or shard is out of range`);
    const position = BigInt(number - this.firstNumber);
    const tweak = this.tweakOf(BigInt(tick) * this.infixes + BigInt(infix));
    return { ...fields, index: this.scrambler?.unscramble(position, tweak) ?? position };
  }

  decode(code: string): DecodedId {
    const { template, infixes, definition } = this;
    const { clock, counted, dates, time } = template;
    const { tick, shard, infix, scope, index } = this.read(code);
    const startMs = dates?.printsYear === false ? undefined : clock?.timeline.startMs(tick);
    const offsetAt = (unixMs: number): number =>
      time?.keepsOffset
        ? (definition.offsetMinutes ?? 0) * 60_000
        : utcOffsetMs(definition.settings.zone, unixMs);
    return {
      kind: 'code',
      ...(startMs !== undefined && { time: localIsoTime(startMs, offsetAt(startMs)) }),
      ...(template.has('shard') && { shard }),
      ...(this.printsScope && { scope }),
      ...(counted
        ? { counter: `${index + 1n}` }
        : { worker: infix, sequence: Number(index), fallback: BigInt(infix) === infixes - 1n }),
    };
  }

  /** With a two-digit year, a code of 1975 would be issued again in 2075. */
  refuseIfTooEarly(tick: number): void {
    if (tick < (this.template.clock?.firstTick ?? 0))
      throw new IdmintError(
        'CLOCK_BEHIND',
        "the clocks show a time before the template's first year; check the clocks of this node and of the store",
      );
  }

  /** A counter has one order for a whole period, or two of its indexes could print one number. */
  private tweakOf(group: bigint): bigint {
    const { dates } = this.template;
    return dates ? BigInt(dates.calendar.periodOf(Number(group))) : group;
  }
}
