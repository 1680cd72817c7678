import { formed, type NodeProcess, ownerOf, startCluster, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { healthOf, partsOf, SEQUENCE, settled, take } from './fixtures';
import { descentsIn } from './load';

let nodes: NodeProcess[];
let zookeeper: string;

beforeAll(async () => {
  ({ nodes, connectString: zookeeper } = await startCluster());
  await settled();
});
afterAll(cleanUp);

async function ownersByKeyspace() {
  const pages = await nodes[0].admin.collect('ListKeyspaces');
  const keyspaces = pages
    .flatMap((page) => page.keyspaces)
    .filter(({ spec }) => spec?.name.startsWith('many'));
  return keyspaces.map(({ owners }) => owners[0]);
}

async function leave(node: NodeProcess) {
  await node.stop();
  await formed(nodes);
}

test('calls to any node are served from the segment of the one owner that all agree on', async () => {
  await nodes[0].create('orders', SEQUENCE);
  const ids = [];
  for (const node of [...nodes, ...nodes]) ids.push(...(await take(node, 'orders', 2)));
  expect(ids).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
  const owner = await ownerOf(nodes, 'orders');
  for (const { address } of nodes) {
    const { owners } = await plainStub(address).call('Discover', { keyspace: 'orders' });
    expect(owners).toEqual([owner.address]);
  }
});

test('a raised spread gives each owner a segment of its own, and a lowered one brings order back', async () => {
  await nodes[0].create('hot', SEQUENCE);
  const first = await ownerOf(nodes, 'hot');
  expect(await take(first, 'hot')).toEqual([1]);

  const { keyspace } = await nodes[0].admin.call('UpdateKeyspace', { spec: { name: 'hot', spread: '2' } });
  expect(keyspace?.owners).toEqual([first.name, expect.any(String)]);
  const [second] = nodes.filter(({ name }) => name === keyspace?.owners[1]);
  const [third] = nodes.filter((node) => node !== first && node !== second);
  const [high] = await take(second, 'hot');
  expect(high).toBeGreaterThan(100);
  expect(await take(first, 'hot')).toEqual([2]);
  expect(await take(second, 'hot')).toEqual([high + 1]);
  expect([[3], [high + 2]]).toContainEqual(await take(third, 'hot'));

  await nodes[0].admin.call('UpdateKeyspace', { spec: { name: 'hot', spread: '1' } });
  const [id] = await take(second, 'hot');
  expect([...(await take(first, 'hot')), ...(await take(third, 'hot'))]).toEqual([id + 1, id + 2]);
});

test('a node that cannot reach the owner issues by itself, above all that the owner holds', async () => {
  await nodes[0].create('stuck', SEQUENCE);
  const owner = await ownerOf(nodes, 'stuck');
  const [other] = nodes.filter((node) => node !== owner);
  expect(await take(other, 'stuck')).toEqual([1]);
  owner.pause();
  const [id] = await take(other, 'stuck').finally(() => owner.resume());
  expect(id).toBeGreaterThan(100);
  await formed(nodes);
});

test('a newcomer takes keyspaces by its weight and moves no others, and they return when it leaves', async () => {
  const specs = Array.from({ length: 200 }, (_, i) => ({ name: `many-${i}`, ...SEQUENCE }));
  await nodes[0].admin.call('ApplyKeyspaces', { specs });
  const before = await ownersByKeyspace();
  expect(new Set(before).size).toBe(3);

  const heavy = await startNode({ name: 'heavy', zookeeper, args: ['--weight', '3'] });
  await formed([...nodes, heavy]);
  const shares = (await nodes[0].status()).members.map(({ share }) => share);
  expect(shares).toEqual([1 / 2, 1 / 6, 1 / 6, 1 / 6].map((share) => expect.closeTo(share, 1)));
  const moved = (await ownersByKeyspace()).filter((owner, i) => owner !== before[i]);
  expect([...new Set(moved)]).toEqual(['heavy']);
  expect(Math.abs(moved.length - 100)).toBeLessThan(20);

  await leave(heavy);
  expect(await ownersByKeyspace()).toEqual(before);
});

test('of two processes with one name the newer owns, and the older goes on above it afterwards', async () => {
  await nodes[0].create('twins', SEQUENCE);
  const older = await ownerOf(nodes, 'twins');
  await settled();
  expect(await take(older, 'twins')).toEqual([1]);
  const ownerSeenBy = async ({ address }: NodeProcess) =>
    (await plainStub(address).call('Discover', { keyspace: 'twins' })).owners[0];

  const newer = await startNode({ name: older.name, zookeeper });
  for (const node of [...nodes, newer])
    await eventually(async () => (await ownerSeenBy(node)) === newer.address);
  await settled();
  expect(await take(newer, 'twins')).toEqual([2]);
  expect(await take(older, 'twins')).toEqual([3]);
  expect(await take(newer, 'twins')).toEqual([4]);
  const [forwarded] = await plainStub(older.address).next('default');
  const workersOfOwners = (await newer.status()).members.map(({ health }) => health?.pools[0].workerIds[0]);
  expect(workersOfOwners).toContain(partsOf(forwarded).worker);

  await leave(newer);
  await eventually(async () => (await ownerSeenBy(older)) === older.address);
  expect(await take(older, 'twins')).toEqual([5]);
});

test('a node with --worker-ids fills each tick from all of them, in rising order', async () => {
  const wide = await startNode({ name: 'wide', zookeeper, args: ['--worker-ids', '3'] });
  const held = (await healthOf(wide))?.pools[0].workerIds ?? [];
  const others = await Promise.all(nodes.map(async (node) => (await healthOf(node))?.pools[0].workerIds[0]));
  expect(new Set([...held, ...others]).size).toBe(6);

  const ids = await plainStub(wide.address).next('default', 40_000);
  expect(descentsIn(ids)).toEqual([]);
  const parts = ids.map((id) => partsOf(id));
  const oneTick = parts.filter(({ timeMs }) => timeMs === parts[20_000].timeMs);
  expect(oneTick.length).toBe(3 * 4096);
  expect([...new Set(oneTick.map(({ worker }) => worker))]).toEqual(held);
  await leave(wide);
});
