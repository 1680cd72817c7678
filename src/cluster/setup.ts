import type { Environment, Random } from '../core/environment';
import { IdmintError } from '../core/errors';
import { type Definition, define } from '../core/keyspace';
import { DEFAULT_KEYSPACE } from '../core/limits';
import { failedWith, type Operation, type Store } from '../store/store';
import { creationOf } from './catalogue';
import { readCluster } from './guard';
import { type ClusterRecord, PATHS, put } from './records';
import { Timekeeper } from './timekeeper';

export function newCluster(random: Random): ClusterRecord {
  return { generation: 1, notBeforeMs: 0, formerIds: [], peerSecret: random.hex(32) };
}

/** Lays out an empty store, in one transaction. */
export async function layOut(
  store: Store,
  clusterId: string,
  record: ClusterRecord,
  keyspaces: readonly Definition[],
): Promise<void> {
  const operations: Operation[] = [
    ...[PATHS.clusters, PATHS.members, PATHS.counters, PATHS.pools].map((path) => put(path, {})),
    put(PATHS.cluster(clusterId), record),
    put(PATHS.clock, { trustedMs: 0 }),
    put(PATHS.keyspaces, { serial: 0, recent: [] }),
    ...keyspaces.flatMap(creationOf),
  ];
  await store.createRoot();
  try {
    await store.commit(operations);
  } catch (error) {
    if (!failedWith(error, 'conflict')) throw error;
    const found = await readCluster(store);
    const holding = found ? `the cluster ${found.clusterId}` : "records that are not a whole cluster's";
    throw new IdmintError('INVALID_REQUEST', `that root already holds ${holding}; nothing was changed`);
  }
}

/** Makes a cluster with the keyspace "default", and resolves with its ID. */
export async function initCluster(env: Environment, store: Store): Promise<string> {
  const clusterId = env.random.hex(8);
  const keyspace = define({ name: DEFAULT_KEYSPACE, kind: 'snowflake' }, env.clock.wallMs(), env.random);
  await layOut(store, clusterId, newCluster(env.random), [keyspace]);
  // Records a first trusted time, in case the first node's clock is wrong.
  await readStoreTime(env, store);
  return clusterId;
}

/** For a command that runs once: a timekeeper that has compared clocks, and has stopped. */
export async function readStoreTime(env: Environment, store: Store): Promise<Timekeeper> {
  const time = new Timekeeper(env, store);
  await time.comparing.run().finally(() => time.comparing.stop());
  return time;
}
