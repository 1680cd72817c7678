import { type DatabaseServer, startRedis } from '../../support/databases';
import { formed, type NodeProcess, startCluster, startNode } from '../../support/nodes';
import { onCleanUp } from '../../support/process';
import { startProxy, type TcpProxy } from '../../support/proxy';
import { plainStub } from '../../support/stub';
import { eventually } from '../../support/wait';
import { redisKey } from './counters';

export let redis: DatabaseServer;
export let cluster: Awaited<ReturnType<typeof startCluster>>;
export let nodes: NodeProcess[];
/** Between the second node and Redis. */
export let proxy: TcpProxy;
export const databaseFlags = (port = redis.port) => ['--database', `redis=${redis.urlAt(port)}`];

/** Two nodes that share a Redis. Give it to `beforeAll`. */
export async function startRedisCluster() {
  redis = await startRedis({ durable: false });
  proxy = await startProxy(redis.port);
  onCleanUp(() => proxy.close());
  cluster = await startCluster({ size: 1, args: databaseFlags() });
  nodes = [
    ...cluster.nodes,
    await startNode({ zookeeper: cluster.connectString, args: databaseFlags(proxy.port) }),
  ];
  await formed(nodes);
}

export const detach = (name: string, more: object = {}, node = nodes[0]) =>
  node.admin.call('DetachKeyspace', { name, watchSeconds: 1, ...more });
export const next = (name: string, count = 1, node = nodes[0]) => plainStub(node.address).next(name, count);
export const isDetached = async (name: string, node = nodes[0]) =>
  JSON.parse(await node.cli('keyspace', 'show', name, '--json')).detached;

export async function keyspaceAt(name: string, value: bigint, more: object = {}, node = nodes[0]) {
  const counter = await redisKey(redis, name, value);
  await node.create(name, { ...counter.spec, ...more });
  return counter;
}

/** Has the second node add to the counter, and keeps the answer from it until `proxy.release`. */
export async function addInFlight(name: string, count: number) {
  await next(name, 1, nodes[1]);
  const before = await redis.ask('GET', name);
  proxy.rewriteReply((answerToRead) => {
    proxy.hold('replies');
    return answerToRead;
  });
  // On a slow machine the add may pass its deadline, and is then lost.
  const ids = eventually(() => next(name, count, nodes[1]));
  await eventually(async () => (await redis.ask('GET', name)) !== before);
  return { ids };
}
export const EVERY_CALL = { strict: true, spread: 'all' };
