import { isDeepStrictEqual } from 'node:util';
import { type Definition, placeholderFor } from '../formats/definition';

/** The definition that replaces a lost one. It keeps the name taken, so that the IDs are never issued again. */
export function abandonedDefinition(name: string, deletions = 0): Definition {
  return { ...placeholderFor(name), ...(deletions > 0 && { deletions }) };
}

/** Also true of a UUID keyspace with those settings that was retired in the usual way. It has no state either. */
export function isAbandoned({ settings, retired, deleted }: Definition): boolean {
  return (
    retired === true && !deleted && isDeepStrictEqual({ ...settings }, placeholderFor(settings.name).settings)
  );
}
