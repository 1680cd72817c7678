import { z } from 'zod';
import { IdmintError, isDamage } from '../base/errors';
import { nestsTooDeep, TOO_DEEP } from '../base/nesting';
import type { Operation, Store } from './store';

/** The newest format of stored records and backups. Raise it when an older release would misread one. */
export const FORMAT = 2;

const format2Tests = new WeakMap<z.ZodType, (record: never) => boolean>();

/**
 * Says which records of a schema idmint 0.1.0 would misread. They are written with format 2, which it refuses.
 * All other records keep format 1, so that two releases can share a store.
 */
export function withFormat2<T>(
  schema: z.ZodType<T>,
  when: (record: T) => boolean = () => true,
): z.ZodType<T> {
  format2Tests.set(schema, when);
  return schema;
}

export const decimal = z.string().regex(/^\d+$/).transform(BigInt);

/** A record that holds nothing: a directory, or a ticket. */
export const emptyRecord = z.object({});

/** Throws if the text could not be read back, since one bad value would otherwise stay in the store for good. */
export function encode<T extends object>(schema: z.ZodType<T>, what: string, record: T): string {
  const json = copyAsJson(record, { format: format2Tests.get(schema)?.(record as never) ? 2 : 1 });
  const issue = schema.safeParse(json).error?.issues[0];
  if (!issue) return JSON.stringify(json);
  throw new IdmintError(
    'INTERNAL',
    `${what} was not written, because its ${issue.path.join('.') || 'content'} is not valid`,
  );
}

/** What `JSON.parse` would give back, with big integers as text. A replacer function takes three times as long. */
function asJson(value: unknown): unknown {
  if (typeof value === 'bigint') return `${value}`;
  if (typeof value !== 'object' || value === null) return value;
  return Array.isArray(value) ? value.map(asJson) : copyAsJson(value, {});
}

function copyAsJson(source: object, target: Record<string, unknown>): object {
  for (const key in source) {
    const value = source[key as keyof object];
    if (value !== undefined) target[key] = asJson(value);
  }
  return target;
}

export function decode<T>(schema: z.ZodType<T>, what: string, text: string): T {
  const json = parseJson(text);
  if (nestsTooDeep(json)) throw new IdmintError('DAMAGED_STATE', `${what} is ${TOO_DEEP}`);
  const format = (json as { format?: unknown } | undefined)?.format;
  const result = format === 1 || format === 2 ? schema.safeParse(json) : undefined;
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

export const HOW_TO_REPAIR =
  'repair it with idmint recover --force, or on a standalone server with idmint restore';

export function missingRecord(path: string): never {
  throw new IdmintError('DAMAGED_STATE', `the record ${path} is gone from the store; ${HOW_TO_REPAIR}`);
}

/** Writes on condition that the record is still at `version`, or still absent if there is none. */
export function put<T extends object>(
  schema: z.ZodType<T>,
  path: string,
  record: NoInfer<T>,
  version?: number | 'any',
): Operation & { readonly data: string } {
  const data = encode(schema, `the record ${path}`, record);
  return version === undefined ? { type: 'create', path, data } : { type: 'set', path, data, version };
}

export function putEmpty(path: string, version?: number): Operation {
  return put(emptyRecord, path, {}, version);
}

/** A stored record that may be damaged. It is for readers that must go on with the other records. */
export interface Examined<T> {
  /** Absent if nothing of it can be trusted. */
  readonly record?: T;
  readonly version: number;
  readonly damaged: boolean;
}

/** Returns nothing for a damaged record. It still throws for a newer format, which must never be overwritten. */
export function decodeUnlessDamaged<T>(schema: z.ZodType<T>, path: string, text: string): T | undefined {
  try {
    return decode(schema, `the record ${path}`, text);
  } catch (error) {
    if (isDamage(error)) return undefined;
    throw error;
  }
}
