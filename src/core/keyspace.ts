import { COUNTER_SETTINGS, settleCounter } from './counter';
import type { Random } from './environment';
import { IdmintError, messageOf, quote } from './errors';
import { type KeyspaceSpec, KINDS, type Kind, parseSpec } from './keyspace-spec';
import { Layout } from './layout';
import { checkKeyspaceName, MAX_ID, parseInt63 } from './limits';
import { SCRAMBLE_KEY_BYTES } from './scramble';
import { Template } from './template';
import type { Timeline } from './timeline';
import { checkNewZone, sameZone, utcOffsetMs } from './zone';

type With<K extends Kind, Filled extends keyof KeyspaceSpec> = KeyspaceSpec & {
  readonly kind: K;
} & Required<Pick<KeyspaceSpec, Filled | 'spread'>>;

export type SnowflakeSettings = With<'snowflake', 'layout' | 'tick' | 'epoch'>;
export type SequenceSettings = With<'sequence', 'start' | 'step' | 'max' | 'strict' | 'scramble'>;
export type CodeSettings = With<'code', 'template' | 'zone' | 'strict' | 'scramble'>;
export type UuidSettings = With<'uuid', 'version'>;
/** A spec that makes sense, in one spelling, with its defaults filled in. */
export type Settings = SnowflakeSettings | SequenceSettings | CodeSettings | UuidSettings;

/** A keyspace as the store holds it. */
export interface Definition<S extends Settings = Settings> {
  readonly settings: S;
  /** Secret. It leaves the store only in backups. */
  readonly scrambleKey?: string;
  /** For a template with a time: its zone's offset when the keyspace was made. */
  readonly offsetMinutes?: number;
  readonly retired?: boolean;
  /** For a sequence with a counter in a database: it counts on its mark alone, for good. */
  readonly detached?: boolean;
  /** The number that the counter held just before a detach closed it. It is recorded first, and stays afterwards. */
  readonly detaching?: string;
}

const SETTINGS_OF_KIND: Record<Kind, readonly (keyof KeyspaceSpec)[]> = {
  snowflake: ['layout', 'tick', 'epoch', 'datacenter', 'workers'],
  sequence: ['start', 'step', 'max', 'strict', 'scramble', ...COUNTER_SETTINGS],
  code: ['template', 'zone', 'shards', 'strict', 'scramble'],
  uuid: ['version'],
};

const SCRAMBLE_KEY = new RegExp(`^[\\da-f]{${2 * SCRAMBLE_KEY_BYTES}}$`);

const invalid = (message: string): IdmintError => new IdmintError('INVALID_DEFINITION', message);

export function isKind<K extends Kind>(
  definition: Definition,
  kind: K,
): definition is Definition<Extract<Settings, { kind: K }>> {
  return definition.settings.kind === kind;
}

export function templateOf({ settings, offsetMinutes }: Definition<CodeSettings>): Template {
  return new Template(settings.template, settings.zone, offsetMinutes ?? 0);
}

export function spreadOf({ settings }: Definition): number {
  return settings.spread === 'all' ? Number.POSITIVE_INFINITY : Number(settings.spread);
}

/** How many of a sequence's IDs are at most `id`, leaving its `max` aside. */
export function countUpTo({ start, step }: SequenceSettings, id: bigint): bigint {
  return id < BigInt(start) ? 0n : (id - BigInt(start)) / BigInt(step) + 1n;
}

export function define(spec: KeyspaceSpec, nowMs: number, random: Random): Definition {
  const settled = settle(spec);
  const settings = settled.kind === 'code' ? { ...settled, zone: checkNewZone(settled.zone) } : settled;
  const definition: Definition = {
    settings,
    ...(settings.scramble && { scrambleKey: random.hex(SCRAMBLE_KEY_BYTES) }),
    ...(settings.kind === 'code' && { offsetMinutes: utcOffsetMs(settings.zone, nowMs) / 60_000 }),
  };
  if (isKind(definition, 'snowflake')) checkTimeLeft(new Layout(definition.settings), nowMs);
  if (isKind(definition, 'code')) checkTimeLeft(templateOf(definition).time, nowMs);
  return definition;
}

/** The definition with the settings of `spec`, which is whole but for `max`. The same object if nothing differs. */
export function revise(definition: Definition, spec: KeyspaceSpec): Definition {
  const before = definition.settings;
  const zone = spec.zone && before.zone && sameZone(spec.zone, before.zone) ? before.zone : spec.zone;
  // A max can never be lowered again, so its default must not raise it.
  const max = spec.max ?? (spec.kind === before.kind ? before.max : undefined);
  // Once detached, a declaration may go on naming the counter, or leave it out.
  const after = {
    ...settle({ ...spec, zone, max }),
    ...(definition.detached && !spec.counter && settleCounter(before)),
  };
  const changed = changedSettings(before, after);
  for (const key of changed) {
    const raisesMax = key === 'max' && !before.scramble && BigInt(after.max ?? 0) > BigInt(before.max ?? 0);
    if (key !== 'spread' && !raisesMax) {
      throw new IdmintError(
        'IMMUTABLE_SETTING',
        `${key} cannot change from ${quote(String(before[key] ?? 'none'))} to ${quote(String(after[key] ?? 'none'))}; only spread can change, and the max of an unscrambled sequence can rise`,
      );
    }
  }
  return changed.length === 0 ? definition : { ...definition, settings: after };
}

export function changedSettings(before: Settings, after: Settings): (keyof KeyspaceSpec)[] {
  const keys = Object.keys({ ...before, ...after }) as (keyof KeyspaceSpec)[];
  return keys.filter((key) => before[key] !== after[key]);
}

/**
 * Why idmint cannot have made this definition, if it cannot. To issue from it could repeat IDs.
 * The zone is not judged, since which zones exist depends on the version of Node.js.
 */
export function faultIn({ settings, scrambleKey, offsetMinutes }: Definition): string | undefined {
  try {
    const [changed] = changedSettings(settings, settle(parseSpec(settings)));
    if (changed) return `its ${changed} is missing or altered`;
  } catch (error) {
    return messageOf(error);
  }
  if (settings.scramble ? !SCRAMBLE_KEY.test(scrambleKey ?? '') : scrambleKey !== undefined)
    return 'its scramble key is missing or altered';
  return settings.kind === 'code' && offsetMinutes === undefined ? 'its UTC offset is missing' : undefined;
}

function checkTimeLeft(time: { timeline: Timeline; lastTick: number } | undefined, nowMs: number): void {
  if (!time) return;
  const iso = (tick: number): string => new Date(time.timeline.startMs(tick)).toISOString();
  const tick = time.timeline.tickAt(nowMs);
  if (tick < 0) throw invalid(`the epoch ${iso(0)} is in the future`);
  if (tick > time.lastTick) {
    throw invalid(
      `the time field ran out on ${iso(time.lastTick + 1)}; use a later epoch, a longer tick or a wider field`,
    );
  }
}

function settle(spec: KeyspaceSpec): Settings {
  const { name, kind } = spec;
  checkKeyspaceName(name);
  if (!kind) throw invalid(`kind is missing; it is one of ${KINDS.join(', ')}`);
  const allowed: readonly string[] = ['name', 'kind', 'spread', ...SETTINGS_OF_KIND[kind]];
  for (const [key, value] of Object.entries(spec)) {
    if (value !== undefined && value !== false && !allowed.includes(key)) {
      throw invalid(`a ${kind} keyspace has no ${key}; its settings are ${allowed.slice(2).join(', ')}`);
    }
  }
  if (spec.strict && spec.scramble)
    throw invalid('strict promises an order that scramble takes away; choose one');
  switch (kind) {
    case 'snowflake':
      return settleSnowflake(spec);
    case 'sequence':
      return settleSequence(spec);
    case 'code':
      return settleCode(spec);
    case 'uuid':
      return { name, kind, spread: spec.spread ?? 'all', version: spec.version ?? 7 };
  }
}

function settleSnowflake(spec: KeyspaceSpec): SnowflakeSettings {
  const { name, spread = 'all', datacenter, workers } = spec;
  const layout = new Layout({ ...spec, layout: spec.layout ?? 'snowflake' });
  const { firstWorker, fallbackWorker } = layout.format(datacenter, workers);
  return {
    name,
    kind: 'snowflake',
    spread,
    layout: layout.text,
    tick: `${layout.timeline.tickMs}ms`,
    epoch: new Date(layout.epochMs).toISOString(),
    ...(datacenter !== undefined && { datacenter }),
    workers: `${firstWorker}-${fallbackWorker}`,
  };
}

function settleSequence(spec: KeyspaceSpec): SequenceSettings {
  const {
    name,
    spread = '1',
    start = '1',
    step = '1',
    max = `${MAX_ID}`,
    strict = false,
    scramble = false,
  } = spec;
  if (scramble && spec.max === undefined)
    throw invalid('a scrambled sequence needs a max: its IDs are spread between start and max');
  if (BigInt(max) < BigInt(start)) throw invalid(`max (${max}) is below start (${start})`);
  return { name, kind: 'sequence', spread, start, step, max, strict, scramble, ...settleCounter(spec) };
}

function settleCode(spec: KeyspaceSpec): CodeSettings {
  const { name, zone = 'UTC', strict = false, scramble = false } = spec;
  if (spec.template === undefined)
    throw invalid('a code keyspace needs a template, such as INV-{time:yyyyMMdd}-{counter:6}');
  const template = new Template(spec.template, zone, 0);
  if (strict && !template.counted) throw invalid('only a template with a {counter} can be strict');
  const mostShards = template.sizeOf('shard');
  if (spec.shards !== undefined && !template.has('shard'))
    throw invalid('shards needs a {shard:N} field in the template');
  const shards = spec.shards ?? mostShards;
  if (shards > mostShards)
    throw invalid(`the {shard} field has room for ${mostShards} shards, not ${shards}`);
  return {
    name,
    kind: 'code',
    spread: spec.spread ?? (template.counted ? '1' : 'all'),
    template: template.text,
    zone,
    ...(template.has('shard') && { shards }),
    strict,
    scramble,
  };
}

export function parsePast(settings: SequenceSettings, text: string): bigint {
  const past = parseInt63(text);
  if (past !== undefined && countUpTo(settings, past) < countUpTo(settings, BigInt(settings.max)))
    return past;
  throw new IdmintError(
    'INVALID_REQUEST',
    `past must be from 0 up, and leave an ID below the keyspace's max (${settings.max})`,
  );
}

export function inService(definition: Definition): Definition {
  if (definition.retired)
    throw new IdmintError('KEYSPACE_RETIRED', `keyspace ${quote(definition.settings.name)} is retired`);
  return definition;
}
