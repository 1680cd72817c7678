import { invalidDefinition, quote } from '../base/errors';
import type { Catalogue } from '../cluster/catalogue';
import type { Definition } from '../formats/definition';

const LONGEST_NAME = 64;

/** The names that a Redis key may stand for: the part before each of its colons, and the whole key. */
export function namesIn(key: string): string[] {
  const names: string[] = [];
  for (let at = key.indexOf(':'); at >= 0 && at <= LONGEST_NAME; at = key.indexOf(':', at + 1))
    names.push(key.slice(0, at));
  names.push(key);
  return names;
}

/**
 * Refuses new keyspaces under which a Redis key could have two meanings. Retired keyspaces count too, because a key
 * that changed its meaning would start again from 1.
 * @param catalogue the keyspaces that exist. Call this in its plan, which sees every earlier change.
 */
export function checkKeyMeanings(added: readonly Definition[], catalogue?: Catalogue): void {
  const fresh = new Map(added.map((definition) => [definition.settings.name, definition]));
  const names = [...fresh.keys()];
  if (catalogue && added.some(({ settings }) => settings.scoped))
    names.push(...catalogue.all().map(({ settings }) => settings.name), ...catalogue.damagedNames());
  for (const name of names) {
    for (const prefix of namesIn(name).slice(0, -1)) {
      const outer = fresh.get(prefix) ?? (fresh.has(name) ? catalogue?.get(prefix) : undefined);
      if (!outer?.settings.scoped) continue;
      throw invalidDefinition(
        `the key ${quote(name)} would mean both the keyspace of that name and a scope of keyspace ${quote(prefix)}; no name may begin with a scoped keyspace's name and a colon`,
      );
    }
  }
}
