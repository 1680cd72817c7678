import { IdmintAdmin } from '../../dist/client';
import { directStore } from '../support/direct-store';
import { type NodeProcess, newNode, startCluster, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { backUp, errorOf, restoreWithoutWaiting } from './commands';
import { nextIn, rebuild } from './used-cluster';

jest.setTimeout(180_000);
afterAll(cleanUp);

const adminOf = (node: NodeProcess) => new IdmintAdmin({ servers: node.address });
const next = (node: NodeProcess, keyspace: string) =>
  eventually(async () => (await plainStub(node.address).next(keyspace))[0], { timeoutMs: 40_000 });
const namesOn = async (node: NodeProcess) =>
  (await adminOf(node).listKeyspaces()).map(({ spec }) => spec.name);

async function makeTypos(node: NodeProcess) {
  await node.create('orders', { kind: 'sequence', start: '1' });
  await node.create('bills', { kind: 'code', template: 'B{counter:4}', gapless: true });
  await node.create('gone', { kind: 'sequence' });
}

async function mendTypos(node: NodeProcess) {
  for (const name of ['orders', 'bills', 'gone']) await adminOf(node).deleteKeyspace(name);
  await node.create('orders', { kind: 'sequence', start: '1000', strict: true });
  await node.create('bills', { kind: 'sequence', gapless: true, scoped: true });
  expect([await next(node, 'orders'), await nextIn(node, 'bills', 'acme', 'a')]).toEqual([1000n, '1']);
}

test.concurrent('an older store, journal or backup does not bring a deleted keyspace back over the next one', async () => {
  const { zookeeper, nodes, connectString } = await startCluster({ size: 2 });
  const [node, absent] = nodes;
  await makeTypos(node);
  const oldBackup = await backUp(node);
  await absent.admin.collect('ListKeyspaces');
  await absent.stop();
  const copy = zookeeper.copyData();
  await mendTypos(node);

  await zookeeper.restoreData(copy);
  await zookeeper.start();
  await eventually(async () => expect((await node.status()).problems.join()).toMatch(/frozen/), {
    timeoutMs: 40_000,
  });
  await absent.start();
  await rebuild(nodes);
  expect([await next(absent, 'orders'), await nextIn(absent, 'bills', 'acme', 'b')]).toEqual([1001n, '2']);

  await restoreWithoutWaiting([oldBackup, '--margin', '10', '--zookeeper', connectString]);
  expect([await next(node, 'orders'), await namesOn(node)]).toEqual([1012n, ['bills', 'default', 'orders']]);
});

/** A node that knows the next keyspaces, frozen on a store that was restored from before the deletes. */
async function restoredTooOld() {
  const { zookeeper, nodes, connectString } = await startCluster({ size: 1 });
  const [node] = nodes;
  const at = ['--zookeeper', connectString];
  await makeTypos(node);
  const oldBackup = await backUp(node);
  await mendTypos(node);
  await node.stop();
  await zookeeper.wipe();
  await zookeeper.start();
  await restoreWithoutWaiting([oldBackup, '--margin', '100', ...at]);
  await node.start();
  expect((await node.status()).problems.join()).toMatch(
    /lacks keyspaces that a node remembers: "bills~1", "orders~1";/,
  );
  return { node, at };
}

test.concurrent('after a restore from before the delete, recover brings the next keyspace back', async () => {
  const { node } = await restoredTooOld();
  await rebuild([node]);
  expect([await next(node, 'orders'), await nextIn(node, 'bills', 'acme', 'b')]).toEqual([1001n, '2']);
  expect(await namesOn(node)).toEqual(['bills', 'default', 'orders']);
});

test.concurrent('after a restore from before the delete, the name can be abandoned', async () => {
  const { node, at } = await restoredTooOld();
  await restoreWithoutWaiting(['--abandon', 'bills~1', '--abandon', 'orders~1', '--margin', '0', ...at]);
  expect(await next(node, 'gone')).toBe(101n);
  await expect(plainStub(node.address).next('orders')).rejects.toThrow(/retired/);
});

test.concurrent('a lost definition of the next keyspace is not replaced by the deleted one, or by a new one', async () => {
  const { nodes, connectString } = await startCluster({ size: 1 });
  const [node] = nodes;
  const at = ['--margin', '0', '--zookeeper', connectString];
  await makeTypos(node);
  const oldBackup = await backUp(node);
  await mendTypos(node);
  const newBackup = await backUp(node);
  await node.stop();
  await (await directStore(connectString)).commit([{ type: 'remove', path: '/keyspaces/orders' }]);

  await node.start();
  await expect(node.create('orders', { kind: 'sequence' })).rejects.toMatchObject({
    reason: 'DAMAGED_STATE',
  });
  expect(await errorOf('restore', oldBackup, ...at)).toMatch(/definition of keyspace "orders" is lost/);
  await restoreWithoutWaiting([newBackup, ...at]);
  expect(await next(node, 'orders')).toBe(1001n);
});

test.concurrent('a tombstone does not outrank a keyspace that was restored and used, and two used ones clash', async () => {
  const first = await startNode();
  await makeTypos(first);
  const oldBackup = await backUp(first);
  await adminOf(first).deleteKeyspace('gone');
  const withTombstone = await backUp(first);
  await first.create('gone', { kind: 'sequence', step: '2' });
  const withNext = await backUp(first);
  await first.stop();

  const second = await newNode();
  const at = ['--margin', '10', '--data-dir', second.options.dataDir];
  await restoreWithoutWaiting([oldBackup, ...at]);
  await second.start();
  // A restore writes every mark, so that nothing shows any more whether the keyspace was used before it.
  await expect(adminOf(second).deleteKeyspace('orders')).rejects.toMatchObject({ reason: 'KEYSPACE_USED' });
  expect(await next(second, 'gone')).toBe(11n);
  await second.stop();

  expect(await errorOf('restore', withNext, ...at)).toMatch(/could issue the same IDs.*--abandon gone~0/);
  await restoreWithoutWaiting([withTombstone, ...at]);
  expect(await next(await second.start(), 'gone')).toBe(22n);
});
