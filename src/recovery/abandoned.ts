import { isDeepStrictEqual } from 'node:util';
import type { Definition } from '../formats/definition';

/**
 * The definition that replaces a lost one: a retired UUID keyspace, because that kind has no state.
 * It keeps the name taken, so that the IDs are never issued again.
 */
export function abandonedDefinition(name: string): Definition {
  return { settings: { name, kind: 'uuid', spread: 'all', version: 7 }, retired: true };
}

/** Also true of a UUID keyspace with those settings that was retired in the usual way. It has no state either. */
export function isAbandoned({ settings, retired }: Definition): boolean {
  return retired === true && isDeepStrictEqual({ ...settings }, abandonedDefinition(settings.name).settings);
}
