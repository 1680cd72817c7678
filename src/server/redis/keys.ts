import { andThen } from '../../base/async';
import { IdmintError, quote } from '../../base/errors';
import type { Catalogue } from '../../cluster/catalogue';
import type { Definition } from '../../formats/definition';
import { namesIn } from '../../kinds/key-meanings';
import type { IdNode } from '../../node/id-node';
import { authorize, type Caller, mayUse, requireRight } from '../access/access';

/** The counter that a key names. */
export interface Meaning {
  readonly definition: Definition;
  readonly scope: string | undefined;
}

/**
 * A key is a keyspace's name, or a scoped keyspace's name, a colon and the scope.
 * It returns no promise if this node knows the keyspace, and may throw as well as reject.
 */
export function meaningOf(
  { catalogue, lifecycle }: IdNode,
  caller: Caller,
  key: string,
): Meaning | Promise<Meaning> {
  lifecycle.refuseUnlessRunning();
  const names = namesIn(key);
  // Rights come first, so that an error does not tell which keyspaces exist.
  requireRight(caller, 'issue');
  if (!names.some((name) => mayUse(caller, name))) authorize(caller, 'issue', key);
  return andThen(knownMeaning(catalogue, key, names) ?? lookUp(catalogue, key, names), (meaning) => {
    authorize(caller, 'issue', meaning.definition.settings.name);
    return meaning;
  });
}

function knownMeaning(catalogue: Catalogue, key: string, names: readonly string[]): Meaning | undefined {
  let meaning: Meaning | undefined;
  for (const name of names) {
    const definition = catalogue.get(name);
    const whole = name.length === key.length;
    if (!definition || !(whole || definition.settings.scoped)) continue;
    // Such a pair cannot be created, but a recovery may bring back a lost keyspace beside one that was made since.
    if (meaning) {
      throw new IdmintError(
        'INVALID_NAME',
        `the key ${quote(key)} fits both keyspace ${quote(meaning.definition.settings.name)} and keyspace ${quote(name)}; call them through gRPC or HTTP`,
      );
    }
    meaning = { definition, scope: whole ? undefined : key.slice(name.length + 1) };
  }
  return meaning;
}

/** Another node may have made the keyspace a moment ago. Looking for any unknown name catches up with all of them. */
async function lookUp(catalogue: Catalogue, key: string, names: readonly string[]): Promise<Meaning> {
  const unknown = names.find((name) => !catalogue.get(name)) as string;
  await catalogue.find(unknown).catch((error: unknown) => {
    if (!(error instanceof IdmintError && error.reason === 'KEYSPACE_NOT_FOUND')) throw error;
  });
  const meaning = knownMeaning(catalogue, key, names);
  if (meaning) return meaning;
  throw new IdmintError(
    'KEYSPACE_NOT_FOUND',
    `the key ${quote(key)} is neither a keyspace nor a scope of one; make its keyspace with: idmint keyspace create`,
  );
}
