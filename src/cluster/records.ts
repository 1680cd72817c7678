import { z } from 'zod';
import { IdmintError } from '../core/errors';
import { type Definition, faultIn } from '../core/keyspace';
import { KINDS } from '../core/keyspace-spec';
import { nestsTooDeep, TOO_DEEP } from '../core/nesting';
import type { Operation, Store } from '../store/store';

/** Of every stored record and of backups. Raise it when an older release would misread one. */
export const FORMAT = 1;

/** Where things are in the store. docs/architecture.md describes each. */
export const PATHS = {
  clusters: '/cluster',
  cluster: (clusterId: string): string => `/cluster/${clusterId}`,
  clock: '/clock',
  members: '/members',
  keyspaces: '/keyspaces',
  keyspace: (name: string): string => `/keyspaces/${name}`,
  counters: '/counters',
  counter: (name: string, period?: number): string => `/counters/${name}${period ? `/${period}` : ''}`,
  pools: '/pools',
  pool: (key: string): string => `/pools/${key}`,
  worker: (key: string, worker: number): string => `/pools/${key}/${worker}`,
  /** In a cluster node's data directory. */
  witness: '/witness',
};

export const decimal = z.string().regex(/^\d+$/).transform(BigInt);

export const clusterRecord = z.object({
  /** Rises with each restore. Revisions compare only within one. */
  generation: z.number(),
  /** Every horizon counts as at least this: the marks that would say so may be lost. */
  notBeforeMs: z.number(),
  /** The clusters whose backups were restored into this one. */
  formerIds: z.array(z.string()),
  /** How nodes know each other. */
  peerSecret: z.string(),
  frozen: z.string().optional(),
});
export type ClusterRecord = z.infer<typeof clusterRecord>;

export const markRecord = z.object({
  value: decimal,
  revision: z.number(),
  /** Names the write that last moved the value. */
  token: z.string(),
  /** No give-back passes it, and nothing below it may be issued any more. */
  floor: decimal.optional(),
  /** The nodes that may have indexes in hand, each from `from` up. */
  holders: z.array(z.object({ nodeId: z.string(), name: z.string(), from: decimal })).optional(),
  /** With a counter in a database: the newest runs of its numbers that idmint took, lowest first. */
  drawn: z.array(z.object({ from: decimal, to: decimal }).refine(({ from, to }) => from <= to)).optional(),
  /** On a fallback worker's mark: the window that ends at `value`. */
  window: z.object({ directory: z.string(), firstTick: z.number(), generation: z.number() }).optional(),
});
export type MarkRecord = z.infer<typeof markRecord>;

export const definitionShape = z.object({
  settings: z.looseObject({ name: z.string(), kind: z.enum(KINDS), spread: z.string() }),
  scrambleKey: z.string().optional(),
  offsetMinutes: z.number().optional(),
  retired: z.boolean().optional(),
  detached: z.boolean().optional(),
  detaching: z.string().regex(/^\d+$/).optional(),
}) as unknown as z.ZodType<Definition>;
export const definitionRecord = definitionShape.refine((definition) => !faultIn(definition));

/** `recent` names the keyspaces of the changes up to `serial`, so that a node need not read all again. */
export const catalogueRecord = z.object({ serial: z.number(), recent: z.array(z.string()) });
export const clockRecord = z.object({ trustedMs: z.number() });

export const witnessRecord = z.object({
  nodeId: z.string(),
  clusterId: z.string().optional(),
  generation: z.number(),
  writes: z.array(
    z.tuple([z.string(), z.object({ revision: z.number(), token: z.string(), value: decimal })]),
  ),
});
export type WitnessRecord = z.infer<typeof witnessRecord>;

/** A record that is there only to have children. */
const directoryRecord = z.strictObject({ format: z.number() });

/** By path. All other paths that `put` writes are directories. */
const SCHEMAS: readonly (readonly [RegExp, z.ZodType])[] = [
  [/^\/counters\/|^\/pools\/[^/]+\/\d+$/, markRecord],
  [/^\/keyspaces\//, definitionRecord],
  [/^\/keyspaces$/, catalogueRecord],
  [/^\/cluster\//, clusterRecord],
  [/^\/clock$/, clockRecord],
  [/^\/witness$/, witnessRecord],
];

export function encode(record: object): string {
  return JSON.stringify({ format: FORMAT, ...record }, (_, value) =>
    typeof value === 'bigint' ? `${value}` : value,
  );
}

export function decode<T>(schema: z.ZodType<T>, what: string, text: string): T {
  const json = parseJson(text);
  if (nestsTooDeep(json)) throw new IdmintError('DAMAGED_STATE', `${what} is ${TOO_DEEP}`);
  const format = (json as { format?: unknown } | undefined)?.format;
  const result = format === FORMAT ? schema.safeParse(json) : undefined;
  if (result?.success) return result.data;
  if (typeof format === 'number' && format > FORMAT) {
    throw new IdmintError(
      'NEWER_FORMAT',
      `${what} has format ${format}, and this idmint reads up to ${FORMAT}; upgrade idmint`,
    );
  }
  throw new IdmintError('DAMAGED_STATE', `${what} is damaged, or is not idmint's`);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message would quote the text, which may hold a key.
    return undefined;
  }
}

export interface Stored<T> {
  readonly record: T;
  readonly version: number;
}

export async function readRecord<T>(
  store: Store,
  schema: z.ZodType<T>,
  path: string,
): Promise<Stored<T> | undefined> {
  const entry = await store.read(path);
  return entry && { record: decode(schema, `the record ${path}`, entry.data), version: entry.version };
}

export async function requireRecord<T>(store: Store, schema: z.ZodType<T>, path: string): Promise<Stored<T>> {
  return (await readRecord(store, schema, path)) ?? missingRecord(path);
}

export function missingRecord(path: string): never {
  throw new IdmintError(
    'DAMAGED_STATE',
    `the record ${path} is gone from the store; recover with idmint restore`,
  );
}

/**
 * Writes on condition that the record is still at `version`, or still absent if there is none.
 * Throws if the record could not be read back: one bad value would otherwise stay in the store for good.
 */
export function put(path: string, record: object, version?: number): Operation {
  const data = encode(record);
  const schema = SCHEMAS.find(([pattern]) => pattern.test(path))?.[1] ?? directoryRecord;
  const [issue] = schema.safeParse(JSON.parse(data)).error?.issues ?? [];
  if (issue) {
    const field = issue.path.join('.') || 'content';
    throw new IdmintError(
      'INTERNAL',
      `the record ${path} was not written, because its ${field} is not valid`,
    );
  }
  return version === undefined ? { type: 'create', path, data } : { type: 'set', path, data, version };
}
