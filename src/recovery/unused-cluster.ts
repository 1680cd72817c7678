import { DEFAULT_KEYSPACE } from '../base/limits';
import type { StoredCluster } from '../marks/cluster-record';
import { PATHS } from '../store/paths';
import type { Store } from '../store/store';
import { refusal } from './margins';

// After a wipe, somebody may have run `idmint init`. That cluster has issued nothing unless a node has joined it.

export async function refuseUnlessUnused(store: Store, { clusterId }: StoredCluster): Promise<void> {
  const children = await Promise.all(
    [PATHS.members, PATHS.nodes, PATHS.pools, PATHS.counters].map((path) => store.list(path)),
  );
  if (children.flat().length > 0)
    throw refusal(
      `the store holds another cluster, ${clusterId}, which is in use; start your nodes with an empty ZooKeeper root in --zookeeper and run this again, or use idmint restore`,
    );
}

/** It fails as a whole if a node has joined meanwhile, since a record with children cannot be removed. */
export async function removeUnused(store: Store, { clusterId, record }: StoredCluster): Promise<void> {
  const paths = [PATHS.keyspace(DEFAULT_KEYSPACE), PATHS.keyspaces, PATHS.cluster(clusterId), PATHS.clusters];
  paths.push(
    PATHS.clock,
    PATHS.members,
    PATHS.counters,
    PATHS.pools,
    ...(record.upgraded ? [PATHS.tables] : []),
  );
  await store.commit(paths.map((path) => ({ type: 'remove', path })));
}
