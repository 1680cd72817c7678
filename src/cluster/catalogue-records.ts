import { z } from 'zod';
import type { Definition } from '../formats/definition';
import { PATHS } from '../store/paths';
import { decodeUnlessDamaged, type Examined, put, type Stored } from '../store/records';
import type { Operation, Store } from '../store/store';

/** `recent` names the keyspaces of the changes up to `serial`, so that a node need not read all again. */
export const catalogueRecord = z.object({ serial: z.number(), recent: z.array(z.string()) });
export type CatalogueHead = Stored<z.infer<typeof catalogueRecord>>;

/** The rules that differ between the kinds of keyspace. This folder does not know the kinds. */
export interface DefinitionRules {
  /** Accepts only a definition that idmint can have made. */
  readonly record: z.ZodType<Definition>;
  /** Whether the keyspace has a mark of its own. */
  hasCounter(definition: Definition): boolean;
  /** The writes that make that mark, and its table if it has one. */
  counterCreation(definition: Definition): Operation[];
}

/** A keyspace that counts has its mark from the start, so that a missing one shows as damage. */
export function creationOf(
  rules: DefinitionRules,
  definition: Definition,
  tombstoneVersion?: number,
): Operation[] {
  return [
    put(rules.record, PATHS.keyspace(definition.settings.name), definition, tombstoneVersion),
    ...rules.counterCreation(definition),
  ];
}

export async function examineDefinition(
  store: Store,
  rules: DefinitionRules,
  name: string,
): Promise<Examined<Definition> | undefined> {
  const path = PATHS.keyspace(name);
  const entry = await store.read(path);
  if (!entry) return undefined;
  const found = decodeUnlessDamaged(rules.record, path, entry.data);
  const record = found?.settings.name === name ? found : undefined;
  return { record, version: entry.version, damaged: !record };
}
