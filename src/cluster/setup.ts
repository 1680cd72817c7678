import type { Environment, Random } from '../base/environment';
import { IdmintError } from '../base/errors';
import { type ClusterRecord, clusterRecord, readCluster } from '../marks/cluster-record';
import { PATHS } from '../store/paths';
import { put, putEmpty } from '../store/records';
import { failedWith, type Operation, type Store } from '../store/store';
import { catalogueRecord } from './catalogue-records';
import { clockRecord, Timekeeper } from './timekeeper';

export function newCluster(random: Random): ClusterRecord {
  return { generation: 1, notBeforeMs: 0, formerIds: [], peerSecret: random.hex(32), upgraded: true };
}

/** Lays out an empty store, in one transaction. */
export async function layOut(
  store: Store,
  clusterId: string,
  record: ClusterRecord,
  alongside: readonly Operation[] = [],
): Promise<void> {
  const operations: Operation[] = [
    ...[PATHS.clusters, PATHS.members, PATHS.counters, PATHS.pools].map((path) => putEmpty(path)),
    ...(record.upgraded ? [putEmpty(PATHS.tables)] : []),
    put(clusterRecord, PATHS.cluster(clusterId), record),
    put(clockRecord, PATHS.clock, { trustedMs: 0 }),
    put(catalogueRecord, PATHS.keyspaces, { serial: 0, recent: [] }),
    ...alongside,
  ];
  await store.createRoot();
  try {
    await store.commit(operations);
  } catch (error) {
    if (!failedWith(error, 'conflict')) throw error;
    const found = await readCluster(store);
    const holding = found ? `the cluster ${found.clusterId}` : 'records that do not form a whole cluster';
    throw new IdmintError('INVALID_REQUEST', `that store already holds ${holding}; nothing was changed`);
  }
}

/** Returns a timekeeper that has compared the clocks once and then stopped. It is for commands that run once. */
export async function readStoreTime(env: Environment, store: Store): Promise<Timekeeper> {
  const time = new Timekeeper(env, store);
  await time.comparing.run().finally(() => time.comparing.stop());
  return time;
}
