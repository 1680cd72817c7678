import { invalidDefinition } from '../base/errors';
import type { Definition, Settings } from '../formats/definition';
import type { KeyspaceSpec } from '../formats/keyspace-spec';
import { hasTable, settleTable, TABLE_SETTINGS } from '../formats/table-settings';
import { Template } from '../formats/template';
import type { TickFormat } from '../formats/tick-format';
import type { TemplateTime } from '../formats/time-pattern';
import { checkTimeLeft } from '../formats/timeline';
import { checkNewZone, utcOffsetMs } from '../formats/zone';
import { CodeIssuer } from './code-issuer';
import type { KindModule } from './kind-module';

type CodeSettings = Settings<'code', 'template' | 'zone' | 'strict' | 'scramble'>;

export const code: KindModule<CodeSettings> = {
  settings: ['template', 'zone', 'shards', 'strict', 'scramble', ...TABLE_SETTINGS],
  settle: settleCode,
  complete(given, nowMs) {
    const zone = checkNewZone(given.settings.zone);
    const offsetMinutes = utcOffsetMs(zone, nowMs) / 60_000;
    const definition = { ...given, settings: { ...given.settings, zone }, offsetMinutes };
    checkTimeLeft(templateOf(definition).time, nowMs);
    return definition;
  },
  faultIn: ({ offsetMinutes }) => (offsetMinutes === undefined ? 'its UTC offset is missing' : undefined),
  counter(definition) {
    const template = templateOf(definition);
    // A code with a {serial} is stored with a mark too, but never moves it.
    if (!template.counted) return { size: 0n };
    return { size: BigInt(template.sizeOf('counter') - 1), periods: template.time?.timeline };
  },
  tickFormat: (definition) => tickFormatOf(templateOf(definition)),
  issuer(placement, sources) {
    const template = templateOf(placement.definition);
    const format = tickFormatOf(template);
    return new CodeIssuer(
      sources,
      placement,
      template,
      format && sources.generators.open(format, placement.definition),
    );
  },
};

function templateOf({ settings, offsetMinutes }: Definition<CodeSettings>): Template {
  return new Template(settings.template, settings.zone, offsetMinutes ?? 0);
}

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
  const template = new Template(spec.template, zone, 0);
  if (strict && !template.counted) throw invalidDefinition('only a template with a {counter} can be strict');
  if (hasTable(spec) && !template.counted)
    throw invalidDefinition(`only a template with a {counter} can be ${spec.scoped ? 'scoped' : 'gapless'}`);
  if (template.has('scope') && !spec.scoped) throw invalidDefinition('a {scope} field needs scoped');
  const mostShards = template.sizeOf('shard');
  if (spec.shards !== undefined && !template.has('shard'))
    throw invalidDefinition('shards needs a {shard:N} field in the template');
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
    ...settleTable(spec, template.time !== undefined),
  };
}
