import { join } from 'node:path';
import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { readCluster } from '../marks/cluster-record';
import type { NodeDirectory } from '../marks/journal/journal';
import { initCluster } from '../node/init-cluster';
import { openDisk } from '../store/disk';
import { EmbeddedStore } from '../store/embedded/embedded-store';
import { PATHS } from '../store/paths';
import type { Store } from '../store/store';
import { ZooKeeperStore } from '../store/zookeeper/zookeeper-store';
import { dataDirOf, type ServeOptions, type ZooKeeperFlags } from './options';

export interface NodeStores {
  readonly store: Store;
  /** A cluster node's data directory. */
  readonly local?: NodeDirectory;
  close(): Promise<void>;
}

export async function openNodeStores(env: Environment, options: ServeOptions): Promise<NodeStores> {
  const { zookeeper } = options;
  const path = dataDirOf(options);
  const directory = await openDataDirectory(env, path, zookeeper ? 'member' : 'standalone');
  if (zookeeper) {
    const store = await openZooKeeper(env, { ...options, zookeeper });
    const local = { store: directory, disk: openDisk(join(path, 'journal')) };
    return { store, local, close: () => store.close().then(() => directory.close()) };
  }
  if (!(await readCluster(directory))) {
    // A container that has lost its volume looks just like a new one.
    if (options.standalone) {
      throw new IdmintError(
        'NOT_SET_UP',
        `${path} holds no keyspaces, and a new start could repeat IDs; check that the right volume is mounted, or if this is a new server, run once: idmint init --data-dir ${path}`,
      );
    }
    await initCluster(env, directory);
  }
  return { store: directory, close: () => directory.close() };
}

export function openZooKeeper(
  { log }: Environment,
  { zookeeper, zookeeperAuth, sessionTimeout = 10 }: ZooKeeperFlags & { readonly zookeeper: string },
): Promise<Store> {
  return ZooKeeperStore.connect({
    connectString: zookeeper,
    auth: zookeeperAuth,
    sessionTimeoutMs: sessionTimeout * 1000,
    log,
  });
}

/**
 * A directory keeps its role for ever. Otherwise nodes that lost their ZooKeeper setting would start as standalone
 * servers, and issue the same IDs.
 */
export async function openDataDirectory(
  { clock }: Environment,
  directory: string,
  role: 'standalone' | 'member',
): Promise<Store> {
  const store = await EmbeddedStore.open(directory, clock);
  await store.createRoot();
  if (role === 'standalone' ? await store.read(PATHS.identity) : await readCluster(store)) {
    await store.close();
    throw new IdmintError(
      'INVALID_REQUEST',
      role === 'standalone'
        ? `${directory} belongs to a cluster node, and a standalone server on it would repeat the cluster's IDs; give --zookeeper, or another --data-dir`
        : `${directory} holds a standalone server's keyspaces; give this node another --data-dir (idmint backup and restore move keyspaces into a cluster)`,
    );
  }
  return store;
}
