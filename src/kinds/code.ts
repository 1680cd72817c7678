import { invalidDefinition } from '../base/errors';
import { baseOf, basesAt } from '../formats/bases';
import { CodeFormat, type CodeSettings, templateOf } from '../formats/code-format';
import { COUNTER_SETTINGS, settleCounter } from '../formats/counter-location';
import { given, type KeyspaceSpec } from '../formats/keyspace-spec';
import { settleTable, TABLE_SETTINGS } from '../formats/table-settings';
import { Template } from '../formats/template';
import { refuseArithmetic } from '../formats/template-rules';
import type { TickFormat } from '../formats/tick-format';
import { FISCAL, type TemplateTime } from '../formats/time-pattern';
import { checkTimeLeft } from '../formats/timeline';
import { checkNewZone, utcOffsetMs } from '../formats/zone';
import { CountedCodeIssuer } from './counted-code-issuer';
import type { KindModule } from './kind-module';
import { SerialCodeIssuer } from './serial-code-issuer';

/** These need a `{counter}`. */
const COUNTED_SETTINGS = [
  'strict',
  'start',
  'continues',
  'reset',
  'yearStarts',
  'dayStarts',
  ...TABLE_SETTINGS,
  ...COUNTER_SETTINGS,
] as const;

export const code: KindModule<CodeSettings> = {
  settings: ['template', 'zone', 'shards', 'alphabet', 'scramble', ...COUNTED_SETTINGS],
  settle: settleCode,
  complete(given, nowMs) {
    refuseArithmetic(given.settings.template);
    const zone = checkNewZone(given.settings.zone);
    const offsetMinutes = utcOffsetMs(zone, nowMs) / 60_000;
    const definition = { ...given, settings: { ...given.settings, zone }, offsetMinutes };
    const { clock, dates } = templateOf(definition);
    checkTimeLeft(clock, nowMs);
    const { start } = definition.settings;
    if (start === undefined) return definition;
    // The period is fixed now, so that no later clock decides which one was the first.
    const first = dates?.calendar.periods?.tickAt(nowMs) ?? 0;
    return {
      ...definition,
      starts: basesAt([first - 1, first], (period) => (period === first ? BigInt(start) - 1n : 0n)),
    };
  },
  faultIn: ({ offsetMinutes }) => (offsetMinutes === undefined ? 'its UTC offset is missing' : undefined),
  counter(definition) {
    const template = templateOf(definition);
    // A code with a {serial} is stored with a mark too, but never moves it.
    if (!template.counted) return { size: 0n };
    return { size: BigInt(template.sizeOf('counter') - 1), periods: template.dates?.calendar.periods };
  },
  tickFormat: (definition) => tickFormatOf(templateOf(definition)),
  example(definition, nowMs) {
    const format = new CodeFormat(definition);
    const { clock, dates } = format.template;
    const calendar = dates?.calendar;
    const baseOn = (day: number): bigint => baseOf(definition.starts, calendar?.periodOf(day) ?? 0);
    let tick = clock?.timeline.tickAt(nowMs) ?? 0;
    // The keyspace that this one continues may have counted further than this one can.
    while (calendar?.periods && baseOn(tick) >= format.size)
      tick = calendar.firstDayOf(calendar.periodOf(tick) + 1);
    const first =
      tickFormatOf(format.template)?.compose(tick, 0, 0) ?? BigInt(tick) * format.size + baseOn(tick);
    return format.print([{ first, count: 1, step: 1n }], 0, 'SCOPE')[0] as string;
  },
  issuer(placement, sources) {
    const format = new CodeFormat(placement.definition);
    const ticks = tickFormatOf(format.template);
    return ticks
      ? new SerialCodeIssuer(sources.env.clock, format, sources.generators.open(ticks, placement.definition))
      : new CountedCodeIssuer(sources, placement, format);
  },
};

/** `{infix}` and `{serial}` as a worker ID and a sequence. Nothing for a template with a `{counter}`. */
function tickFormatOf(template: Template): TickFormat | undefined {
  if (template.counted) return undefined;
  const { key, timeline, lastTick } = template.time as TemplateTime;
  const infixes = template.sizeOf('infix');
  const serials = template.sizeOf('serial');
  return {
    key: `code-${key}-i${infixes}-s${serials}`,
    timeline,
    lastTick,
    firstWorker: 0,
    fallbackWorker: infixes - 1,
    sequences: serials,
    step: 1n,
    scattered: false,
    compose: (tick, infix, serial) =>
      (BigInt(tick) * BigInt(infixes) + BigInt(infix)) * BigInt(serials) + BigInt(serial),
  };
}

function settleCode(spec: KeyspaceSpec): CodeSettings {
  const { name, zone = 'UTC', strict = false, scramble = false } = spec;
  if (spec.template === undefined)
    throw invalidDefinition('a code keyspace needs a template, such as INV-{time:yyyyMMdd}-{counter:6}');
  const stray = COUNTED_SETTINGS.find((setting) => spec[setting]);
  const template = new Template({ ...spec, template: spec.template, needsCounter: stray !== undefined });
  if (stray && !template.counted)
    throw invalidDefinition(
      `only a template with a {counter} can ${stray === 'strict' || stray === 'scoped' || stray === 'gapless' ? 'be' : 'have'} ${stray}`,
    );
  const restarts = template.dates?.calendar.periods !== undefined;
  if (spec.counter !== undefined && restarts)
    throw invalidDefinition(
      'a counter in a database never restarts; remove the date from the template, or add --reset never',
    );
  if (template.has('scope') && !spec.scoped)
    throw invalidDefinition('a {scope} field needs a scoped keyspace; add --scoped');
  const mostShards = template.sizeOf('shard');
  if (spec.shards !== undefined && !template.has('shard'))
    throw invalidDefinition('--shards needs a {shard:N} field in the template');
  const shards = spec.shards ?? mostShards;
  if (shards > mostShards)
    throw invalidDefinition(`the {shard} field has room for ${mostShards} shards, not ${shards}`);
  return {
    name,
    kind: 'code',
    spread: spec.spread ?? (template.counted ? '1' : 'all'),
    template: template.text,
    zone,
    ...(template.has('shard') && { shards }),
    strict,
    scramble,
    ...given({
      alphabet: spec.alphabet && template.alphabet.text,
      start: settleStart(spec, template),
      continues: spec.continues,
    }),
    ...settleCalendar(spec, template),
    ...settleTable(spec, restarts),
    ...settleCounter(spec),
  };
}

function settleStart(
  { start = '1', scramble, continues }: KeyspaceSpec,
  template: Template,
): string | undefined {
  if (start === '1') return undefined;
  if (scramble)
    throw invalidDefinition(
      '--start cannot be combined with --scramble, because a scrambled counter has no order',
    );
  if (continues !== undefined)
    throw invalidDefinition(
      '--start cannot be combined with --continues; to skip numbers, run idmint keyspace advance afterwards',
    );
  const last = template.sizeOf('counter') - 1;
  if (BigInt(start) > last)
    throw invalidDefinition(`start (${start}) is above the counter's last number (${last})`);
  return start;
}

/** A setting that says the same as its default is left out. */
function settleCalendar(
  { reset, yearStarts, dayStarts }: KeyspaceSpec,
  { dates }: Template,
): Pick<KeyspaceSpec, 'reset' | 'yearStarts' | 'dayStarts'> {
  if (dayStarts !== undefined && !dates)
    throw invalidDefinition('--day-starts needs a template that prints a date');
  if (yearStarts !== undefined && !dates?.prints(FISCAL) && dates?.calendar.reset !== 'year')
    throw invalidDefinition(
      '--year-starts needs {fiscal:…} or {fiscal-end:…} in the template, or --reset year',
    );
  return given({
    reset: reset === (dates?.defaultReset ?? 'never') ? undefined : reset,
    yearStarts: yearStarts === '01-01' ? undefined : yearStarts,
    dayStarts: dayStarts === '00:00' ? undefined : dayStarts,
  });
}
