import { once } from 'node:events';
import { formed, startNode } from '../support/nodes';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import {
  clusterPerTest,
  ONE_WORKER,
  openStore,
  partsOf,
  probesOf,
  reservedOf,
  SEQUENCE,
  startBehindProxy,
  take,
} from './fixtures';
import { gapsIn, Load } from './load';
import { healthStub } from './standard-services';

const startCluster = clusterPerTest();

test.each(['in a cluster', 'standalone'])(
  'after 27 IDs and a clean restart the next is 28, and the worker ID is free again, %s',
  async (mode) => {
    const zookeeper = mode === 'standalone' ? undefined : (await startCluster(0)).connectString;
    const node = await startNode({ zookeeper });
    await node.create('orders', SEQUENCE);
    await node.create('scarce', ONE_WORKER);
    await take(node, 'orders', 27);
    const [before] = await plainStub(node.address).next('scarce');
    expect(await node.stop()).toBe(0);
    await node.start();
    expect(await take(node, 'orders')).toEqual([28]);
    const [after] = await plainStub(node.address).next('scarce');
    expect([before, after].map((id) => partsOf(id, 1n).worker)).toEqual([0, 0]);
  },
);

test('rolling restarts under load leave no gap in any sequence', async () => {
  const { nodes, connectString } = await startCluster(3);
  const keyspaces = ['a', 'b', 'c', 'd', 'e'];
  for (const name of keyspaces) await nodes[0].create(name, SEQUENCE);
  const owners = (await nodes[0].status()).keyspaces.flatMap((keyspace) => keyspace.owners);
  expect(new Set(owners).size).toBe(3);
  const load = new Load(nodes, keyspaces);
  const store = await openStore(connectString);
  // Without a segment in hand there would be nothing to lose.
  const holding = async (name: string) => (await reservedOf(store, name)) > load.ids(name).length + 400;
  const allHolding = () =>
    eventually(async () => (await Promise.all(keyspaces.map(holding))).every(Boolean), { intervalMs: 100 });
  for (const node of nodes) {
    await allHolding();
    expect(await node.stop()).toBe(0);
    await load.served(nodes.filter((other) => other !== node));
    await allHolding();
    await node.start();
    await formed(nodes);
    await load.served(nodes);
  }
  await load.stop();
  expect(keyspaces.flatMap((name) => gapsIn(load.ids(name)).map((gap) => `${name}: ${gap}`))).toEqual([]);
}, 120_000);

test('SIGTERM says "not ready" while calls still work, and exits 0 though a watcher and a stream stay open', async () => {
  const node = await startNode({ args: ['--drain-delay', '2', '--stop-timeout', '3'] });
  await node.create('orders', SEQUENCE);
  const stub = plainStub(node.address);
  const stream = stub.stream();
  const streamEnded = once(stream, 'error');
  stream.write({ keyspace: 'orders' });
  await once(stream, 'data');
  const seen: string[] = [];
  healthStub(node.address)
    .Watch({ service: '' })
    .on('data', ({ status }) => seen.push(status))
    .on('error', () => {});
  await eventually(() => seen.length > 0);

  const exited = node.stop();
  await eventually(() => seen.length > 1);
  const [probes, ids] = await Promise.all([probesOf(node), stub.next('orders')]);
  expect(seen).toEqual(['SERVING', 'NOT_SERVING']);
  expect(probes).toEqual({ healthz: 200, readyz: 503 });
  expect(ids.map(Number)).toEqual([2]);
  node.stop();
  expect(await exited).toBe(0);
  expect((await streamEnded)[0].message).toMatch(/UNAVAILABLE.*stopping/);
  await node.start();
  expect(await take(node, 'orders')).toEqual([3]);
});

test('SIGTERM exits 0 at the deadline when ZooKeeper has gone silent, and the restart repeats nothing', async () => {
  const { node, proxy } = await startBehindProxy(await startCluster(0), { args: ['--stop-timeout', '1'] });
  await node.create('orders', SEQUENCE);
  await take(node, 'orders', 27);
  proxy.blackHole();
  expect(await node.stop()).toBe(0);
  expect(node.log).toContain('stopped before all unused IDs were given back');
  proxy.release();
  await node.start();
  expect((await take(node, 'orders'))[0]).toBeGreaterThan(28);
});
