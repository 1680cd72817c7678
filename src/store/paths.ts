import { IdmintError, quote } from '../base/errors';

const PATH = /^(?:\/(?!\.\.?(?:\/|$))[^/]+)+$/;

export function checkedPath(path: string): string {
  if (path === '/' || PATH.test(path)) return path;
  throw invalidPath(path);
}

export function invalidPath(path: string): IdmintError {
  return new IdmintError('INVALID_REQUEST', `${quote(path)} is not a record's path`);
}

/** Where things are in the store. docs/architecture.md describes each. Counters and tables go by a stored name. */
export const PATHS = {
  clusters: '/cluster',
  cluster: (clusterId: string): string => `/cluster/${clusterId}`,
  clock: '/clock',
  members: '/members',
  attendance: '/attendance',
  keyspaces: '/keyspaces',
  keyspace: (name: string): string => `/keyspaces/${name}`,
  counters: '/counters',
  counter: (name: string, period?: number): string => `/counters/${name}${period ? `/${period}` : ''}`,
  tables: '/tables',
  table: (name: string): string => `/tables/${name}`,
  log: (name: string): string => `/tables/${name}/log`,
  logEntry: (name: string, number: number): string => `/tables/${name}/log/${number}`,
  pages: (name: string): string => `/tables/${name}/pages`,
  page: (name: string, child: string): string => `/tables/${name}/pages/${child}`,
  nodes: '/nodes',
  node: (nodeId: string): string => `/nodes/${nodeId}`,
  tallies: '/tallies',
  tally: (nodeId: string, enrolment: number): string => `/tallies/${nodeId}.${enrolment}`,
  olderMembers: '/older-members',
  pools: '/pools',
  pool: (key: string): string => `/pools/${key}`,
  worker: (key: string, worker: number): string => `/pools/${key}/${worker}`,
  /** In a cluster node's data directory. */
  identity: '/witness',
};

export const isCounter = (path: string): boolean => path.startsWith(`${PATHS.counters}/`);
/** The name of a keyspace, from its stored name. */
export const keyspaceNameOf = (storedName: string): string => storedName.replace(/~\d+$/, '');
/** How many keyspaces of the same name were deleted before the one with this stored name. */
export const deletionsIn = (storedName: string): number => Number(/~(\d+)$/.exec(storedName)?.[1] ?? 0);
/** The pool that a mark belongs to, or the stored name of its keyspace. */
export const nameIn = (path: string): string => path.split('/')[2] as string;
/** The period that a counter's mark belongs to. NaN for the keyspace's own mark. */
export const periodIn = (path: string): number => Number(path.split('/')[3]);
