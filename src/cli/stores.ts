import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { readCluster } from '../marks/cluster-record';
import { initCluster } from '../node/init-cluster';
import { EmbeddedStore } from '../store/embedded/embedded-store';
import { PATHS } from '../store/paths';
import type { Store } from '../store/store';
import { ZooKeeperStore } from '../store/zookeeper/zookeeper-store';
import { dataDirOf, type ServeOptions, type ZooKeeperFlags } from './options';

export interface NodeStores {
  readonly store: Store;
  /** A cluster node's data directory. */
  readonly local?: Store;
  close(): Promise<void>;
}

export async function openNodeStores(env: Environment, options: ServeOptions): Promise<NodeStores> {
  const directory = await openDataDirectory(
    env,
    dataDirOf(options),
    options.zookeeper ? 'member' : 'standalone',
  );
  if (!options.zookeeper) {
    if (!(await readCluster(directory))) await initCluster(env, directory);
    return { store: directory, close: () => directory.close() };
  }
  const store = await openZooKeeper(env, options);
  return { store, local: directory, close: () => store.close().then(() => directory.close()) };
}

export function openZooKeeper(
  { log }: Environment,
  { zookeeper, zookeeperAuth, sessionTimeout = 10 }: ZooKeeperFlags,
): Promise<Store> {
  if (zookeeper === undefined)
    throw new IdmintError('INVALID_REQUEST', 'this command needs --zookeeper HOSTS[/ROOT]');
  return ZooKeeperStore.connect({
    connectString: zookeeper,
    auth: zookeeperAuth,
    sessionTimeoutMs: sessionTimeout * 1000,
    log,
  });
}

/** A directory keeps its role for ever, so that replicas that lost their ZooKeeper setting cannot each count alone. */
export async function openDataDirectory(
  { clock }: Environment,
  directory: string,
  role: 'standalone' | 'member',
): Promise<Store> {
  const store = await EmbeddedStore.open(directory, clock);
  await store.createRoot();
  if (role === 'standalone' ? await store.read(PATHS.witness) : await readCluster(store)) {
    await store.close();
    throw new IdmintError(
      'INVALID_REQUEST',
      role === 'standalone'
        ? `${directory} is a cluster node's, and counting alone would repeat the cluster's IDs; give --zookeeper, or another --data-dir`
        : `${directory} holds a standalone server's keyspaces; give this node another --data-dir (idmint backup and restore move keyspaces into a cluster)`,
    );
  }
  return store;
}
