import { tableCreation } from '../allocation/tables/table-records';
import type { Random } from '../base/environment';
import { IdmintError, invalidDefinition, messageOf, quote } from '../base/errors';
import type { DefinitionRules } from '../cluster/catalogue-records';
import { baseOf } from '../formats/bases';
import { settleCounter } from '../formats/counter-location';
import {
  type Definition,
  definitionShape,
  isFormat2,
  type Settings,
  storedNameOf,
} from '../formats/definition';
import { type KeyspaceSpec, KINDS, parseSpec } from '../formats/keyspace-spec';
import { SCRAMBLE_KEY_BYTES } from '../formats/scramble';
import { hasTable, TABLE_LIMITS } from '../formats/table-settings';
import { checkKeyspaceName } from '../formats/values';
import { sameZone } from '../formats/zone';
import { markRecord, NEW_MARK } from '../marks/mark-record';
import { PATHS } from '../store/paths';
import { put, withFormat2 } from '../store/records';
import { INHERITED } from './succession';
import { KIND_MODULES, kindOf } from './table';

const SCRAMBLE_KEY = new RegExp(`^[\\da-f]{${2 * SCRAMBLE_KEY_BYTES}}$`);

const CHANGEABLE: readonly string[] = ['spread', ...TABLE_LIMITS];

export function define(spec: KeyspaceSpec, nowMs: number, random: Random): Definition {
  const settings = settle(spec);
  const definition = { settings, ...(settings.scramble && { scrambleKey: random.hex(SCRAMBLE_KEY_BYTES) }) };
  return kindOf(definition).complete(definition, nowMs);
}

/**
 * Returns the definition with the settings of `spec`, or the same object if nothing differs.
 * `spec` must be complete, except that it may leave out `max` and the limits of a table.
 */
export function revise(definition: Definition, spec: KeyspaceSpec): Definition {
  const before = definition.settings;
  const zone = spec.zone && before.zone && sameZone(spec.zone, before.zone) ? before.zone : spec.zone;
  // A max can never be lowered again, so its default must not raise it.
  const max = spec.max ?? (spec.kind === before.kind ? before.max : undefined);
  // The default of `remember` might be shorter, and would then forget receipts.
  const sameTable = !spec.scoped === !before.scoped && hasTable(spec) === hasTable(before);
  const limits = Object.fromEntries(
    TABLE_LIMITS.map((key) => [key, spec[key] ?? (sameTable ? before[key] : undefined)]),
  );
  // The spec of a detached keyspace may still name the external counter, or leave it out.
  const after = {
    ...settle({ ...spec, ...limits, zone, max }),
    ...(definition.detached && !spec.counter && settleCounter(before)),
  };
  const changed = changedSettings(before, after);
  // `strict` follows from `scoped` and `gapless`, so those are the ones to name.
  for (const key of changed.toSorted((a, b) => Number(a === 'strict') - Number(b === 'strict'))) {
    const raisesMax = key === 'max' && !before.scramble && BigInt(after.max ?? 0) > BigInt(before.max ?? 0);
    if (!CHANGEABLE.includes(key) && !raisesMax) {
      const [from, to] = [before, after].map((settings) => quote(String(settings[key] ?? 'none')));
      const canContinue = kindOf(definition).counter(definition)?.size && !(key in INHERITED);
      const advice = canContinue
        ? `; to go on with other settings, retire it and create a new keyspace with --continues ${before.name}`
        : '';
      throw new IdmintError(
        'IMMUTABLE_SETTING',
        `${key} cannot change from ${from} to ${to}; only ${CHANGEABLE.join(', ')} can change, and the max of an unscrambled sequence can rise${advice}`,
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
 * Why idmint cannot have made this definition, or nothing if it can have. Issuing from a faulty one could repeat IDs.
 * The zone is not checked, because the known zones depend on the version of Node.js.
 */
export function faultIn(definition: Definition): string | undefined {
  const { settings, scrambleKey } = definition;
  try {
    const [changed] = changedSettings(settings, settle(parseSpec(settings)));
    if (changed) return `its ${changed} is missing or altered`;
  } catch (error) {
    return messageOf(error);
  }
  if (settings.scramble ? !SCRAMBLE_KEY.test(scrambleKey ?? '') : scrambleKey !== undefined)
    return 'its scramble key is missing or altered';
  return kindOf(definition).faultIn(definition);
}

function settle(spec: KeyspaceSpec): Settings {
  const { name, kind } = spec;
  checkKeyspaceName(name);
  if (!kind) throw invalidDefinition(`kind is missing; it is one of ${KINDS.join(', ')}`);
  if (spec.continues !== undefined) checkKeyspaceName(spec.continues);
  if (spec.format && kind !== 'uuid')
    throw invalidDefinition(
      `a ${spec.format === 'ulid' ? 'ULID' : 'TypeID'} has 128 bits, so its kind is uuid`,
    );
  const allowed: readonly string[] = ['name', 'kind', 'spread', ...KIND_MODULES[kind].settings];
  for (const [key, value] of Object.entries(spec)) {
    if (value !== undefined && value !== false && !allowed.includes(key)) {
      throw invalidDefinition(
        `a ${kind} keyspace has no ${key}; its settings are ${allowed.slice(2).join(', ')}`,
      );
    }
  }
  if (spec.strict && spec.scramble)
    throw invalidDefinition(
      '--strict cannot be combined with --scramble, because it promises rising IDs; choose one',
    );
  return KIND_MODULES[kind].settle(spec);
}

/** What the catalogue, backups and restores need to know of every kind. */
export const DEFINITION_RULES: DefinitionRules = {
  record: withFormat2(
    definitionShape.refine((definition) => !faultIn(definition)),
    isFormat2,
  ),
  hasCounter: (definition) => kindOf(definition).counter(definition) !== undefined,
  counterCreation(definition) {
    const { settings, starts, firstOpenPeriod, forebears } = definition;
    const counter = kindOf(definition).counter(definition);
    if (!counter) return [];
    const path = PATHS.counter(storedNameOf(definition));
    if (hasTable(settings))
      return [
        put(markRecord, path, NEW_MARK),
        ...(forebears ? [] : tableCreation(storedNameOf(definition), definition)),
      ];
    const value = baseOf(starts, 0);
    const begun = counter.periods ? { bases: starts, firstOpenPeriod } : starts && { value, floor: value };
    return [put(markRecord, path, { ...NEW_MARK, ...begun })];
  },
};
