import type { IdmintClient } from '../../dist/client';
import { formed, idmintOk, type NodeProcess, ownerOf, startCluster, startNode } from '../support/nodes';
import { freePort } from '../support/ports';
import { cleanUp } from '../support/process';
import { eventually } from '../support/wait';
import type { ZooKeeper } from '../support/zookeeper';
import { clientOf, expectRising, keepCalling, metric, proxyTo } from './support';

let nodes: NodeProcess[];
let connectString: string;
let zookeeper: ZooKeeper;

beforeAll(async () => {
  // Connections age out all the time, which no call may notice.
  ({ nodes, connectString, zookeeper } = await startCluster({ args: ['--max-connection-age', '1'] }));
  await nodes[0].create('orders', { kind: 'sequence' });
  await nodes[0].create('strict', { kind: 'sequence', strict: true });
}, 120_000);
afterAll(cleanUp);

const otherThan = (node: NodeProcess) => nodes.filter((other) => other !== node);
const forwards = async (all: NodeProcess[]) =>
  (await Promise.all(all.map((node) => metric(node, 'idmint_forwards_total')))).join();

/** Resolves once calls are served by `owner` with no node forwarding any. */
function goesStraightTo(owner: NodeProcess, all: NodeProcess[], client: IdmintClient, keyspace: string) {
  const issued = () => metric(owner, 'idmint_ids_issued_total');
  return eventually(async () => {
    const [forwarded, before] = [await forwards(all), await issued()];
    for (let i = 0; i < 20; i++) await client.next(keyspace);
    expect([await forwards(all), await issued()]).toEqual([forwarded, before + 20]);
  });
}

test('from any one address it goes straight to the owner, and follows when that changes', async () => {
  const owner = await ownerOf(nodes, 'orders');
  const client = clientOf(otherThan(owner)[0]);
  await goesStraightTo(owner, nodes, client, 'orders');

  const heavy = await startNode({ name: 'node-d', zookeeper: connectString, args: ['--weight', '16'] });
  const grown = [...nodes, heavy];
  await formed(grown);
  expect(await ownerOf(grown, 'orders')).toBe(heavy);
  await goesStraightTo(heavy, grown, client, 'orders');

  await heavy.stop();
  await formed(nodes);
  await goesStraightTo(owner, nodes, client, 'orders');
});

test('calls move on from a node that goes silent, though it is the only given one, and return later', async () => {
  const owner = await ownerOf(nodes, 'orders');
  const [client, decoder] = [clientOf(owner), clientOf(owner)];
  await client.buffer('orders').then((buffer) => buffer.close());
  await decoder.buffer('orders').then((buffer) => buffer.close());
  owner.pause();
  try {
    const [id, decoded] = await Promise.all([client.next('orders'), decoder.decode('orders', 1)]);
    expect(id).toBeGreaterThan(0n);
    expect(decoded.index).toBe('0');
  } finally {
    owner.resume();
  }
  await formed(nodes);
  await goesStraightTo(owner, nodes, client, 'orders');
});

test('behind a balancer it reconnects to get away from a node that answers but cannot serve', async () => {
  const toStore = await proxyTo(zookeeper.servers[0].port);
  await idmintOk(['init', '--zookeeper', zookeeper.connectString('/hidden')]);
  const hidden = async (store: string) =>
    startNode({ zookeeper: store, args: ['--advertise', `127.0.0.1:${await freePort()}`] });
  const [cutOff, healthy] = await Promise.all([
    hidden(`${toStore.address}/hidden`),
    hidden(zookeeper.connectString('/hidden')),
  ]);
  await cutOff.create('counted', { kind: 'sequence', strict: true });
  const balancer = await proxyTo(cutOff.port);
  const client = clientOf(balancer, { timeoutMs: 30_000 });
  const first = await client.next('counted');
  toStore.refuse();
  balancer.targetPort = healthy.port;
  expect(await client.next('counted')).toBeGreaterThan(first);
  await Promise.all([cutOff.kill(), healthy.kill()]);
});

test.each(['stop', 'kill'] as const)(
  'a %s of every node in turn costs no error, no repeat and no strict order',
  async (end) => {
    const [client, second] = [clientOf(nodes[0]), clientOf(nodes[1])];
    const buffer = await client.buffer('orders', { minSize: 10 });
    let turn = 0;
    const { results, errors, stop } = keepCalling<bigint>([
      () => (turn++ % 2 ? client : second).next('strict'),
      () => client.next('orders'),
      () => buffer.next(),
      () => client.next(),
      () => second.next().then((id) => client.decode('default', id).then(() => id)),
    ]);
    const progress = () => {
      const marks = results.map(({ length }) => length);
      return eventually(() => results.every(({ length }, i) => length > marks[i] + 5), { timeoutMs: 30_000 });
    };
    for (const node of nodes) {
      await progress();
      await node[end]();
      await progress();
      await node.start();
      await formed(nodes);
    }
    await stop();
    expect(errors).toEqual([]);
    const [strict, orders, buffered, ...snowflakes] = results;
    expectRising(strict);
    for (const ids of [[...orders, ...buffered], snowflakes.flat()])
      expect(new Set(ids).size).toBe(ids.length);
  },
  120_000,
);
