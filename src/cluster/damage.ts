import { z } from 'zod';
import { IdmintError } from '../core/errors';
import type { Definition } from '../core/keyspace';
import type { Store } from '../store/store';
import { decode, definitionRecord, type MarkRecord, markRecord, PATHS } from './records';

/** A record that is in the store, read by one who goes on with the other records if it is damaged. */
export interface Examined<T> {
  /** Absent if nothing of it can be trusted. */
  readonly record?: T;
  readonly version: number;
  readonly damaged: boolean;
}

const signed = z.string().regex(/^-?\d+$/);
/**
 * idmint 0.1.0 stored a negative range in `drawn` if a database misreported an add.
 * The rest of such a mark is sound: all that was issued still lies below its value.
 */
const markWithNegativeRange = markRecord.extend({
  drawn: z.array(z.object({ from: signed, to: signed })).transform(() => undefined),
});

export async function examineMark(store: Store, path: string): Promise<Examined<MarkRecord> | undefined> {
  const entry = await store.read(path);
  if (!entry) return undefined;
  const whole = decodeUnlessDamaged(markRecord, path, entry.data);
  const record = whole ?? decodeUnlessDamaged(markWithNegativeRange, path, entry.data);
  return { record, version: entry.version, damaged: !whole };
}

export async function examineDefinition(
  store: Store,
  name: string,
): Promise<Examined<Definition> | undefined> {
  const path = PATHS.keyspace(name);
  const entry = await store.read(path);
  if (!entry) return undefined;
  const found = decodeUnlessDamaged(definitionRecord, path, entry.data);
  const record = found?.settings.name === name ? found : undefined;
  return { record, version: entry.version, damaged: !record };
}

/** Still throws for a newer format, which is no damage and must never be replaced. */
function decodeUnlessDamaged<T>(schema: z.ZodType<T>, path: string, text: string): T | undefined {
  try {
    return decode(schema, `the record ${path}`, text);
  } catch (error) {
    if (error instanceof IdmintError && error.reason === 'DAMAGED_STATE') return undefined;
    throw error;
  }
}
