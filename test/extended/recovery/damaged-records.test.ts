import { readFileSync } from 'node:fs';
import { backUp, errorOf, restoreWithoutWaiting } from '../../recovery/commands';
import { connect, newRoot } from '../../store/fixtures';
import { formed, idmint, startCluster, startNode } from '../../support/nodes';
import { cleanUp, tempDirectory } from '../../support/process';
import { plainStub, refusalOf } from '../../support/stub';
import { startZooKeeper, type ZooKeeper } from '../../support/zookeeper';

const SPECS = [
  { name: 'orders', kind: 'sequence', strict: true },
  { name: 'other', kind: 'sequence', strict: true },
  { name: 'pins', kind: 'sequence', max: '999999', scramble: true },
  { name: 'yearly', kind: 'code', template: '{time:yyyy}-{counter:6}', strict: true },
];
const DAMAGED = { code: 'DATA_LOSS', reason: 'DAMAGED_STATE' };
const garbage = () => '{"format":1,"val';

let zookeeper: ZooKeeper;

beforeAll(async () => {
  zookeeper = await startZooKeeper();
});
afterEach(cleanUp);
afterAll(() => zookeeper.close());

/** A node that has issued 10 IDs of each keyspace, taken the backup `older`, and issued 10 more. */
async function usedCluster() {
  const { nodes, connectString } = await startCluster({ size: 1, zookeeper });
  const [node] = nodes;
  const store = await connect(connectString);
  const draw = (keyspace, count = 1) => plainStub(node.address).call('Next', { keyspace, count });
  await node.admin.call('ApplyKeyspaces', { specs: SPECS });
  for (const { name } of SPECS) await draw(name, 10);
  const older = await backUp(node);
  for (const { name } of SPECS) await draw(name, 10);
  const edit = async (path, change) => {
    const { data, version } = await store.read(path);
    await store.commit([{ type: 'set', path, data: change(data), version }]);
  };
  const whileStopped = async (action) => {
    await node.stop();
    await action();
    await node.start();
  };
  const backUpWithWarnings = async (file = `${older}.newer`) => {
    const { code, stderr } = await idmint(['backup', file, '--server', node.address]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringMatching(/^(warning: .*\n)+$/) });
    return { file, stderr, saved: JSON.parse(readFileSync(file, 'utf8')) };
  };
  const into = ['--zookeeper', connectString, '--margin', '0'];
  return { node, store, older, draw, edit, whileStopped, backUpWithWarnings, into };
}

test('a damaged counter stops only its keyspace, and comes back only with a margin of its own', async () => {
  const { store, older, draw, edit, whileStopped, backUpWithWarnings, into } = await usedCluster();
  const [year] = await store.list('/counters/yearly');
  const paths = ['/counters/orders', `/counters/yearly/${year}`];
  await whileStopped(() => Promise.all(paths.map((path) => edit(path, garbage))));
  expect(await refusalOf(draw('orders'))).toMatchObject(DAMAGED);
  expect(await refusalOf(draw('yearly'))).toMatchObject(DAMAGED);
  expect((await draw('other')).ids).toEqual(['21']);

  const { file, stderr, saved } = await backUpWithWarnings();
  for (const path of paths) {
    expect(stderr).toContain(path);
    expect(saved.marks[path]).toEqual({ unreadable: true });
  }
  expect(saved.marks['/counters/other'].value).toBe('21');

  const empty = ['--zookeeper', zookeeper.connectString(newRoot()), '--margin', '1000'];
  expect(await errorOf('restore', file, ...empty)).toMatch(/--margin orders=N/);
  expect(await errorOf('restore', file, ...empty, '--margin', 'orders=50')).toMatch(/--margin yearly=N/);
  expect(await errorOf('restore', older, ...into)).toMatch(/--margin orders=N/);
  await whileStopped(() =>
    restoreWithoutWaiting([older, ...into, '--margin', 'orders=50', '--margin', 'yearly=70']),
  );
  expect((await draw('orders')).ids).toEqual(['61']);
  expect((await draw('yearly')).textIds).toEqual([expect.stringMatching(/-000081$/)]);
  expect((await draw('other')).ids).toEqual(['22']);
});

test('the negative range that 0.1.0 stored leaves the count known, so it needs no margin', async () => {
  const { draw, edit, whileStopped, backUpWithWarnings, into } = await usedCluster();
  const drawn = [{ from: '-999', to: '1' }];
  await edit('/counters/orders', (data) => JSON.stringify({ ...JSON.parse(data), drawn }));
  expect(await refusalOf(draw('orders'))).toMatchObject(DAMAGED);
  const { stderr, saved } = await backUpWithWarnings();
  expect(stderr).toContain('/counters/orders');
  expect(saved.marks['/counters/orders']).toEqual({ value: '20' });
  await whileStopped(() => restoreWithoutWaiting(into));
  expect((await draw('orders')).ids).toEqual(['21']);
});

test.each([
  ['is cut short', garbage],
  ['has lost its scramble key', (data) => data.replace('scrambleKey', 'scrambleKex')],
  ["has another keyspace's name", (data) => data.replace('"pins"', '"other"')],
  ['has a setting that makes no sense', (data) => data.replace('"sequence"', '"code"')],
])('a definition that %s stops only its keyspace, and a backup replaces it', async (_, damage) => {
  const { node, older, draw, edit, whileStopped, backUpWithWarnings, into } = await usedCluster();
  const last = await draw('pins');
  await whileStopped(() => edit('/keyspaces/pins', damage));
  expect(await refusalOf(draw('pins'))).toMatchObject(DAMAGED);
  await expect(node.create('pins', { kind: 'uuid' })).rejects.toMatchObject(DAMAGED);
  await node.create('new', { kind: 'uuid' });
  expect((await draw('other')).ids).toEqual(['21']);

  const before = readFileSync(older, 'utf8');
  // Twice, as a schedule would: the only copy of the scramble key must outlive both.
  await backUpWithWarnings(older);
  expect((await backUpWithWarnings(older)).stderr).toContain('/keyspaces/pins');
  expect(readFileSync(`${older}.complete`, 'utf8')).toBe(before);

  await whileStopped(() => restoreWithoutWaiting([`${older}.complete`, ...into]));
  const indexOf = async ([id]) =>
    Number((await plainStub(node.address).call('Decode', { keyspace: 'pins', id })).index);
  expect(await indexOf(last.ids)).toBe(20);
  expect(await indexOf((await draw('pins')).ids)).toBeGreaterThan(20);
});

test('a running node backs up the definition that it read before the damage', async () => {
  const { node, older, edit, backUpWithWarnings } = await usedCluster();
  await edit('/keyspaces/pins', garbage);
  const { stderr, saved } = await backUpWithWarnings();
  expect(stderr).toContain('/keyspaces/pins');
  expect(saved.keyspaces).toEqual(JSON.parse(readFileSync(older, 'utf8')).keyspaces);
  await expect(node.admin.call('RetireKeyspace', { name: 'pins' })).rejects.toMatchObject(DAMAGED);
});

test('a keyspace whose definition is in no backup must be abandoned, and its name stays taken', async () => {
  const { node, draw, edit, whileStopped, backUpWithWarnings, into } = await usedCluster();
  await whileStopped(() => edit('/keyspaces/orders', garbage));
  const { file } = await backUpWithWarnings();
  const empty = ['--zookeeper', zookeeper.connectString(newRoot()), '--margin', '0'];
  expect(await errorOf('restore', file, ...empty)).toMatch(/--abandon orders/);
  expect(await errorOf('restore', ...into)).toMatch(/--abandon orders/);
  expect(await errorOf('restore', ...into, '--abandon', 'orders', '--abandon', 'other')).toMatch(
    /"other", which is not a lost/,
  );

  const stranger = await startNode();
  await stranger.create('orders', { kind: 'sequence', step: '2' });
  expect(await errorOf('restore', await backUp(stranger), ...into)).toMatch(/another cluster/);

  await whileStopped(async () => {
    for (let run = 0; run < 2; run++) await restoreWithoutWaiting([file, ...into, '--abandon', 'orders']);
  });
  expect(await refusalOf(draw('orders'))).toMatchObject({ reason: 'KEYSPACE_RETIRED' });
  await expect(node.create('orders', { kind: 'sequence' })).rejects.toThrow('its name stays taken');
  expect((await draw('other')).ids).toEqual(['21']);
});

test('an abandoned keyspace leaves no warning in later backups', async () => {
  const { node, store, draw, edit, whileStopped, into } = await usedCluster();
  const [year] = await store.list('/counters/yearly');
  await whileStopped(async () => {
    for (const path of ['/keyspaces/yearly', '/counters/yearly', `/counters/yearly/${year}`])
      await edit(path, garbage);
    await restoreWithoutWaiting([...into, '--abandon', 'yearly']);
  });
  const newer = await backUp(node);
  expect(JSON.parse(readFileSync(newer, 'utf8')).warnings).toBeUndefined();
  expect(await refusalOf(draw('yearly'))).toMatchObject({ reason: 'KEYSPACE_RETIRED' });
});

test('an abandoned keyspace stays retired when a backup from before is restored, in either order', async () => {
  const { node, older, draw, edit, whileStopped, into } = await usedCluster();
  await whileStopped(async () => {
    await edit('/keyspaces/pins', garbage);
    await restoreWithoutWaiting([...into, '--abandon', 'pins']);
    await restoreWithoutWaiting([older, ...into]);
  });
  expect(await refusalOf(draw('pins'))).toMatchObject({ reason: 'KEYSPACE_RETIRED' });

  const stranger = await startNode();
  await stranger.create('pins', { kind: 'sequence' });
  expect(await errorOf('restore', await backUp(stranger), ...into)).toMatch(/"pins" does not fit/);

  const dataDir = tempDirectory();
  for (const file of [older, await backUp(node)])
    await restoreWithoutWaiting([file, '--data-dir', dataDir, '--margin', '100']);
  const restored = await startNode({ dataDir });
  expect(await refusalOf(plainStub(restored.address).next('pins'))).toMatchObject({
    reason: 'KEYSPACE_RETIRED',
  });
});

test("a worker ID's damaged horizon stops no call, and a restore replaces it", async () => {
  const { store, draw, edit, whileStopped, backUpWithWarnings, into } = await usedCluster();
  const [pool] = await store.list('/pools');
  const path = `/pools/${pool}/${(await store.list(`/pools/${pool}`))[0]}`;
  await whileStopped(() => edit(path, garbage));
  expect((await draw('default')).ids).toHaveLength(1);
  expect((await backUpWithWarnings()).stderr).toContain(path);
  await restoreWithoutWaiting(into);
  expect(JSON.parse((await store.read(path)).data)).toMatchObject({ value: '0' });
});

test('a record that is gone is not made afresh, and a dry run says so too', async () => {
  const { node, store, whileStopped, backUpWithWarnings } = await usedCluster();
  await whileStopped(() => store.commit([{ type: 'remove', path: '/keyspaces/orders' }]));
  for (const dryRun of [true, false])
    await expect(node.admin.call('ApplyKeyspaces', { specs: SPECS, dryRun })).rejects.toMatchObject(DAMAGED);
  await store.commit([{ type: 'remove', path: '/counters/other' }]);
  const { saved } = await backUpWithWarnings();
  expect(saved.marks['/counters/other']).toEqual({ unreadable: true });
  expect(saved.keyspaces).toContainEqual({ name: 'orders', unreadable: true });
});

test('a node that holds IDs of a damaged counter joins the cluster again after an outage', async () => {
  const { node, draw, edit } = await usedCluster();
  await edit('/counters/pins', garbage);
  await zookeeper.servers[0].kill();
  await zookeeper.servers[0].start();
  const other = await startNode({ name: 'node-b', zookeeper: node.options.zookeeper });
  await formed([node, other]);
  expect(await refusalOf(draw('pins'))).toMatchObject(DAMAGED);
  expect((await draw('other')).ids).toEqual(['21']);
});
