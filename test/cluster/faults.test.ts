import { formed, newNode, ownerOf, startNode } from '../support/nodes';
import { plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import {
  clusterPerTest,
  healthOf,
  ONE_WORKER,
  openStore,
  partsOf,
  probesOf,
  reservedOf,
  SEQUENCE,
  startBehindProxy,
  take,
} from './fixtures';
import { descentsIn, Load } from './load';

const startCluster = clusterPerTest();

test('three nodes under load repeat no ID through kill -9, a long pause and a ZooKeeper restart', async () => {
  const { nodes, zookeeper } = await startCluster(3);
  await nodes[0].create('orders', SEQUENCE);
  await nodes[0].create('scarce', ONE_WORKER);
  const owner = await ownerOf(nodes, 'orders');
  const others = nodes.filter((node) => node !== owner);
  const load = new Load(nodes, ['default', 'scarce', 'orders']);
  await load.served(nodes);

  await owner.kill();
  await load.served(others);
  await owner.start();
  await formed(nodes);
  await load.served(nodes);

  owner.pause();
  await formed(others);
  await load.served(others);
  owner.resume();
  await formed(nodes);
  await load.served(nodes);
  expect(others.flatMap((node) => load.failures(undefined, node))).toEqual([]);

  await zookeeper.kill();
  await zookeeper.start();
  await formed(nodes);
  await load.served(nodes);

  await load.stop();
  expect(load.duplicates()).toEqual([]);
  expect(load.failures().filter((failure) => !/^(14 UNAVAILABLE|4 DEADLINE)/.test(failure))).toEqual([]);
}, 120_000);

test('while ZooKeeper is stopped no Snowflake or warm sequence call fails, and the cluster forms again', async () => {
  const { nodes, zookeeper, connectString } = await startCluster(3);
  await nodes[0].create('warm', SEQUENCE);
  await nodes[0].create('cold', SEQUENCE);
  for (const node of nodes) await take(node, 'warm', 500);
  const store = await openStore(connectString);
  await eventually(async () => (await reservedOf(store, 'warm')) > 20_000);
  const load = new Load(nodes, ['default', 'warm'], 1);
  await load.served(nodes);

  await zookeeper.stop();
  for (const node of nodes) await eventually(async () => (await healthOf(node))?.storeConnected === false);
  // At least 3.5 s, which is past the session timeout.
  await load.served(nodes, 350);
  for (const node of nodes) {
    expect(await probesOf(node)).toEqual({ healthz: 200, readyz: 200 });
    expect(await refusalOf(take(node, 'cold'))).toMatchObject({ code: 'UNAVAILABLE' });
  }

  await zookeeper.start();
  await formed(nodes);
  await load.served(nodes);
  await load.stop();
  expect(load.failures()).toEqual([]);
  expect(load.duplicates()).toEqual([]);
  expect(await take(nodes[0], 'cold')).toEqual([1]);
  await nodes[2].stop();
  await formed(nodes.slice(0, 2));
}, 120_000);

test('a node that is cut off collides with nothing of its successor, and later goes on above it', async () => {
  const cluster = await startCluster(0);
  const { node: stranded, proxy } = await startBehindProxy(cluster, { args: ['--weight', '16'] });
  await stranded.create('scarce', ONE_WORKER);
  await stranded.create('orders', SEQUENCE);
  await take(stranded, 'orders', 1_000);
  const load = new Load([stranded], ['default', 'scarce', 'orders'], 1);
  await load.served([stranded]);
  const successor = await startNode({
    name: 'heir',
    zookeeper: cluster.connectString,
    args: ['--weight', '0.1'],
  });
  await formed([stranded, successor]);
  expect((await ownerOf([stranded, successor], 'orders')).name).toBe(stranded.name);

  proxy.blackHole();
  await formed([successor]);
  load.add(successor);
  await eventually(() => load.ids('scarce', successor).some((id) => partsOf(id, 1n).worker === 0));
  await load.served([successor]);
  // Its one worker ID has a new holder; all else that it had reserved is still its own.
  const stub = plainStub(stranded.address);
  expect(await refusalOf(stub.next('scarce'))).toMatchObject({ code: 'UNAVAILABLE' });
  expect((await take(stranded, 'orders'))[0]).toBeLessThan(Number(load.ids('orders', successor)[0]));

  const [highest] = await take(successor, 'orders');
  proxy.release();
  await formed([stranded, successor]);
  expect((await take(stranded, 'orders'))[0]).toBeGreaterThan(highest);
  await load.served([stranded, successor]);
  await load.stop();
  expect(load.duplicates()).toEqual([]);
  expect(load.failures('default')).toEqual([]);
  expect(descentsIn(load.ids('orders', stranded))).toEqual([]);
}, 120_000);

test('a refill that failed is tried again without a call, and so are the later ones', async () => {
  const cluster = await startCluster(0);
  const { node, proxy } = await startBehindProxy(cluster);
  const store = await openStore(cluster.connectString);
  await node.create('orders', { ...SEQUENCE, max: 100_000 });
  await take(node, 'orders');
  const reserved = await reservedOf(store, 'orders');

  proxy.refuse();
  await eventually(async () => (await healthOf(node))?.storeConnected === false);
  expect((await take(node, 'orders', reserved - 1)).at(-1)).toBe(reserved);
  expect(await refusalOf(take(node, 'orders'))).toMatchObject({ code: 'UNAVAILABLE' });
  proxy.release();
  await eventually(async () => (await reservedOf(store, 'orders')) > reserved);
  for (let round = 0; round < 3; round++)
    expect((await take(node, 'orders', 2_000))[0]).toBe(reserved + round * 2_000 + 1);
});

test('when ZooKeeper comes back empty, nodes old and new refuse rather than count from 1', async () => {
  const { nodes, zookeeper, connectString } = await startCluster(1);
  const [node] = nodes;
  await node.create('orders', SEQUENCE);
  await take(node, 'orders', 27);
  await zookeeper.wipe();
  await zookeeper.start();

  await eventually(async () => (await probesOf(node)).readyz === 503);
  for (const keyspace of ['orders', 'default']) {
    expect(await refusalOf(take(node, keyspace))).toMatchObject({
      reason: 'FROZEN',
      message: expect.stringContaining('idmint recover'),
    });
  }
  await expect(node.create('orders', SEQUENCE)).rejects.toMatchObject({ reason: 'FROZEN' });
  expect((await probesOf(node)).healthz).toBe(200);
  await node.kill();
  expect(await refusalOf(take(await node.start(), 'orders'))).toMatchObject({ reason: 'FROZEN' });
  await expect((await newNode({ zookeeper: connectString })).start()).rejects.toThrow(
    /holds no idmint cluster/,
  );
});
