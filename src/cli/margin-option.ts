import { Option } from 'commander';
import { IdmintError } from '../base/errors';
import type { Margins } from '../recovery/margins';
import { int63 } from './parsers';

/** By keyspace or pattern. The margin for all other keyspaces is under `EVERY_KEYSPACE`. */
export type MarginFlags = ReadonlyMap<string, bigint>;

const EVERY_KEYSPACE = '';

export function marginOption(help: string): Option {
  return new Option(
    '--margin <[keyspace=]count>',
    `${help}; repeat it as KEYSPACE=COUNT or 'PREFIX*=COUNT' for keyspaces that need their own margin`,
  ).argParser((text, earlier: MarginFlags | undefined) => {
    const at = text.indexOf('=');
    return new Map(earlier).set(at < 0 ? EVERY_KEYSPACE : text.slice(0, at), int63(text.slice(at + 1)));
  });
}

export function marginsOf(flags: MarginFlags): Margins {
  const general = flags.get(EVERY_KEYSPACE);
  if (general === undefined)
    throw new IdmintError(
      'INVALID_REQUEST',
      'also give --margin COUNT without a name; it is used for all other keyspaces',
    );
  return { general, own: new Map([...flags].filter(([name]) => name !== EVERY_KEYSPACE)) };
}
