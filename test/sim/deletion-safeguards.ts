import type { Safeguard } from './safeguards';

const BROKEN = /^(delete|duplicate)/;

/** What keeps a delete from freeing a name that has issued IDs, and a stale node away from the next keyspace. */
export const DELETION_SAFEGUARDS: Safeguard[] = [
  {
    name: 'delete: a later keyspace of the same name has other paths',
    file: 'formats/definition.ts',
    find: 'Definition): string => deletions ?',
    replace: 'Definition): string => false ?',
    breaks: BROKEN,
  },
  {
    name: 'delete: a counter that was written is refused',
    file: 'node/unused-keyspace.ts',
    find: 'stored.record.revision > 0',
    replace: 'false',
    breaks: BROKEN,
  },
  {
    name: 'delete: the removal is conditional on the versions that were read',
    file: 'node/unused-keyspace.ts',
    find: 'path, version: stored.version',
    replace: 'path',
    breaks: BROKEN,
  },
  {
    name: 'delete: a backup does not take a removed record for damage',
    file: 'recovery/read-state.ts',
    find: 'catalogue.deletions !== deletions',
    replace: 'false',
    breaks: /^delete: a backup/,
  },
];

/** These show only in the runs in which the store loses writes. */
export const DELETION_LOSS_SAFEGUARDS: Safeguard[] = [
  {
    name: 'delete: a recovery keeps the latest keyspace of a name',
    file: 'recovery/namesakes.ts',
    find: 'rankOf(b) - rankOf(a)',
    replace: 'rankOf(a) - rankOf(b)',
    breaks: BROKEN,
  },
];
