import { SETTLE_MS } from '../../dist/cluster/membership';
import { ZooKeeperStore } from '../../dist/store/zookeeper/zookeeper-store';
import {
  type ClusterOptions,
  type NodeOptions,
  type NodeProcess,
  startCluster,
  startNode,
} from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { startProxy } from '../support/proxy';
import { plainStub } from '../support/stub';
import { delay } from '../support/wait';
import { startZooKeeper, type ZooKeeper, type ZooKeeperOptions } from '../support/zookeeper';

export const SEQUENCE = { kind: 'sequence' };
/** One worker ID for nodes and one for the fallback counter. Its horizon lies only seconds ahead. */
export const ONE_WORKER = { kind: 'snowflake', layout: 'time:41,worker:1,sequence:12' };

const ignore = () => {};
export const silentLog = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** Takes a Snowflake ID apart without idmint's code. */
export function partsOf(id: bigint, workerBits = 10n) {
  return {
    timeMs: Number(id >> (workerBits + 12n)) + Date.UTC(2026, 0),
    worker: Number((id >> 12n) % 2n ** workerBits),
  };
}

/** Gives the file one ZooKeeper, and returns a function that starts a cluster for one test on it. */
export function clusterPerTest(options?: ZooKeeperOptions) {
  let zookeeper: ZooKeeper;
  beforeAll(async () => {
    zookeeper = await startZooKeeper(options);
  });
  afterEach(cleanUp);
  afterAll(() => zookeeper.close());
  return (size: number, more?: ClusterOptions) => startCluster({ size, zookeeper, ...more });
}

/** Call it once all have seen a change of members. Owners keep segments only when it has settled. */
export const settled = () => delay(SETTLE_MS);

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** Starts a node whose link to ZooKeeper can be broken. */
export async function startBehindProxy({ zookeeper, root }: Cluster, options?: NodeOptions) {
  const proxy = await startProxy(zookeeper.servers[0].port);
  onCleanUp(() => proxy.close());
  return { proxy, node: await startNode({ ...options, zookeeper: proxy.address + root }) };
}

/** The test's own session on a cluster's root. */
export async function openStore(connectString: string) {
  const store = await ZooKeeperStore.connect({ connectString, sessionTimeoutMs: 10_000, log: silentLog });
  onCleanUp(() => store.close());
  return store;
}

/** How many of a sequence's IDs are spoken for. */
export async function reservedOf(store: ZooKeeperStore, keyspace: string) {
  return Number(JSON.parse((await store.read(`/counters/${keyspace}`))?.data ?? '').value);
}

/** One call on a new connection, for IDs small enough to be numbers. */
export async function take(node: NodeProcess, keyspace: string, count = 1) {
  return (await plainStub(node.address).next(keyspace, count)).map(Number);
}

export async function healthOf(node: NodeProcess) {
  return (await node.status()).members.find(({ name }) => name === node.name)?.health;
}

export async function probesOf(node: NodeProcess) {
  return { healthz: (await node.http('/healthz')).status, readyz: (await node.http('/readyz')).status };
}
