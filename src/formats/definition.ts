import { z } from 'zod';
import { IdmintError, quote } from '../base/errors';
import { type Bases, basesShape } from './bases';
import { type KeyspaceSpec, KINDS, type Kind } from './keyspace-spec';
import { hasTable } from './table-settings';

/** A spec whose settings fit together, in their standard spelling and with the defaults filled in. */
export type Settings<K extends Kind = Kind, Filled extends keyof KeyspaceSpec = never> = KeyspaceSpec & {
  readonly kind: K;
} & Required<Pick<KeyspaceSpec, Filled | 'spread'>>;

/** A keyspace as the store holds it. */
export interface Definition<S extends Settings = Settings> {
  readonly settings: S;
  /** Secret. It leaves the store only in backups. */
  readonly scrambleKey?: string;
  /** For a template with a time: its zone's offset when the keyspace was made. */
  readonly offsetMinutes?: number;
  /** Where its counter began, because of `start` or `continues`. */
  readonly starts?: Bases;
  /** The periods before this one were closed when it was made. */
  readonly firstOpenPeriod?: number;
  /** The keyspaces whose table it has taken over, oldest first. The table keeps the name of the first. */
  readonly forebears?: string[];
  /** The stored name of the first of them, if that is not its name. */
  readonly tableName?: string;
  /** How many keyspaces of this name have been deleted. */
  readonly deletions?: number;
  /** Set in a tombstone, which holds the place of a deleted keyspace until another gets its name. */
  readonly deleted?: boolean;
  readonly retired?: boolean;
  /** Whether a sequence has left its external counter, and counts on its mark alone from now on. */
  readonly detached?: boolean;
  /** What the counter held when a detach began. Without `detached`, the counter may have moved on since. */
  readonly detaching?: string;
}

/** Checks only the shape. The module of the keyspace's kind checks whether the settings fit together. */
export const definitionShape = z.object({
  settings: z.looseObject({ name: z.string(), kind: z.enum(KINDS), spread: z.string() }),
  scrambleKey: z.string().optional(),
  offsetMinutes: z.number().optional(),
  starts: basesShape.optional(),
  firstOpenPeriod: z.number().optional(),
  forebears: z.array(z.string()).optional(),
  tableName: z.string().optional(),
  deletions: z.int().positive().optional(),
  deleted: z.boolean().optional(),
  retired: z.boolean().optional(),
  detached: z.boolean().optional(),
  detaching: z.string().regex(/^\d+$/).optional(),
}) as unknown as z.ZodType<Definition>;

const NEWER_SETTINGS = [
  'continues',
  'reset',
  'yearStarts',
  'dayStarts',
  'alphabet',
  'prefix',
  'format',
] as const;

/** Whether idmint 0.1.0 would misread or refuse these settings. */
export function needsUpgrade(spec: KeyspaceSpec): boolean {
  const { name, kind, template = '', start, counter } = spec;
  return (
    name.includes(':') ||
    hasTable(spec) ||
    NEWER_SETTINGS.some((setting) => spec[setting] !== undefined) ||
    (kind === 'code' && (start ?? counter) !== undefined) ||
    /\{(counter(:\d+\+)?\}|fiscal|check:)/i.test(template)
  );
}

/** Whether idmint 0.1.0 would misread this definition. */
export const isFormat2 = ({ settings, deletions }: Definition): boolean =>
  needsUpgrade(settings) || deletions !== undefined;

/**
 * The name of a keyspace's marks and table. It differs from that of every deleted keyspace of the same name, so a node
 * that has not heard of the delete cannot reach them.
 */
export const storedNameOf = ({ settings, deletions }: Definition): string =>
  deletions ? `${settings.name}~${deletions}` : settings.name;

/** A retired UUID keyspace, which stands in for another because that kind has no state. */
export function placeholderFor(name: string): Definition {
  return { settings: { name, kind: 'uuid', spread: 'all', version: 7 }, retired: true };
}

export function tombstoneOf({ settings, deletions = 0 }: Definition): Definition {
  return { ...placeholderFor(settings.name), deleted: true, deletions: deletions + 1 };
}

export const tableNameOf = (definition: Definition): string =>
  definition.tableName ?? definition.forebears?.[0] ?? storedNameOf(definition);
/** Which of the keyspaces that have shared a table this one is, from 0. */
export const eraOf = ({ forebears }: Definition): number => forebears?.length ?? 0;

export function spreadOf({ settings }: Definition): number {
  return settings.spread === 'all' ? Number.POSITIVE_INFINITY : Number(settings.spread);
}

export function inService(definition: Definition): Definition {
  if (definition.retired)
    throw new IdmintError('KEYSPACE_RETIRED', `keyspace ${quote(definition.settings.name)} is retired`);
  return definition;
}
