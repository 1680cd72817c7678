import type { Definition, Settings } from '../formats/definition';
import type { Kind } from '../formats/keyspace-spec';
import { code } from './code';
import type { KindModule } from './kind-module';
import { sequence } from './sequence';
import { snowflake } from './snowflake';
import { uuid } from './uuid';

/** Every kind of keyspace. A name in `KINDS` without a module here does not compile. */
export const KIND_MODULES = { snowflake, sequence, code, uuid } satisfies {
  [K in Kind]: KindModule<Settings<K>>;
};

export function kindOf({ settings }: Definition): KindModule<Settings> {
  return KIND_MODULES[settings.kind];
}

export function isKind<K extends Kind>(
  definition: Definition,
  kind: K,
): definition is Definition<ReturnType<(typeof KIND_MODULES)[K]['settle']>> {
  return definition.settings.kind === kind;
}
