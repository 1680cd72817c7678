import pino from 'pino';
import { MarkSupply } from '../../../dist/allocation/counters/mark-supply';
import { DatabaseLink } from '../../../dist/allocation/external/databases/database-link';
import { driver } from '../../../dist/allocation/external/databases/redis';
import { ExternalSupply } from '../../../dist/allocation/external/external-supply';
import { systemClock, systemRandom } from '../../../dist/base/environment';
import { MAX_ID } from '../../../dist/base/limits';
import { openZooKeeper } from '../../../dist/cli/stores';
import { AdminClient } from '../../../dist/client/admin-client';
import { definitionShape } from '../../../dist/formats/definition';
import { Marks } from '../../../dist/marks/mark';
import { WriteFence } from '../../../dist/marks/write-fence';
import { PATHS } from '../../../dist/store/paths';
import { requireRecord } from '../../../dist/store/records';
import { formed, idmint, idmintOk, type NodeProcess, ownerOf, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, tempDirectory } from '../../support/process';
import { plainStub, refusalOf } from '../../support/stub';
import { delay, eventually } from '../../support/wait';
import { keepDrawing, redisKey, repeatsIn } from './counters';
import {
  addInFlight,
  cluster,
  databaseFlags,
  detach,
  EVERY_CALL,
  isDetached,
  keyspaceAt,
  next,
  nodes,
  proxy,
  redis,
  startRedisCluster,
} from './redis-cluster';

jest.setTimeout(180_000);

beforeAll(startRedisCluster);
afterEach(() => proxy.release());
afterAll(cleanUp);

describe('detach', () => {
  test('goes on just above the counter, which is then no longer needed, and gives back again', async () => {
    const node = await startNode({ args: databaseFlags() });
    await keyspaceAt('plain', 500n, {}, node);
    expect(await next('plain', 1, node)).toEqual([501n]);
    await redis.ask('SET', 'plain', '90000');
    expect(await isDetached('plain', node)).toBe(false);
    const held = 'the old counter held 90000, and was set to the highest number that it can hold';
    expect(await node.cli('keyspace', 'detach', 'plain', '--watch', '1')).toBe(
      `plain now counts by itself, above 90000; take a new backup\n${held}`,
    );
    expect(await next('plain', 1, node)).toEqual([90_001n]);
    expect(await node.cli('keyspace', 'detach', 'plain')).toBe(`plain was detached already\n${held}`);
    await node.stop();
    node.options.args = [];
    await node.start();
    expect(await next('plain', 1, node)).toEqual([90_002n]);
    expect(await isDetached('plain', node)).toBe(true);
    await node.stop();
  });

  test("refuses for one other add among idmint's own, and fails no call", async () => {
    await keyspaceAt('busy', 0n, { ...EVERY_CALL, step: 5 });
    const loads = nodes
      .map(({ address }) => plainStub(address))
      .map((stub) => keepDrawing(() => stub.next('busy')));
    await loads[1].goesOn();
    const refused = expect(detach('busy', { watchSeconds: 20 })).rejects.toMatchObject({
      reason: 'COUNTER_IN_USE',
    });
    await delay(3_000);
    await redis.ask('INCR', 'busy');
    await refused;
    await detach('busy', { watchSeconds: 3 });
    await Promise.all(loads.map(({ goesOn, stop }) => goesOn().then(stop)));
    expect(loads.flatMap(({ failures }) => failures)).toEqual([]);
    expect(repeatsIn(...loads.map(({ ids }) => ids))).toEqual([]);
  });

  test('passes an add that is still on its way to the mark', async () => {
    await keyspaceAt('late', 0n, EVERY_CALL);
    const slow = await addInFlight('late', 10);
    // It does not return until the second node has had its answer.
    const detaching = detach('late');
    await eventually(async () =>
      (await nodes[0].admin.collect('ListKeyspaces'))[0].keyspaces.some(
        ({ spec, detached }) => spec?.name === 'late' && detached,
      ),
    );
    const fast = await next('late', 10);
    proxy.release();
    await detaching;
    expect([fast[0], (await slow.ids)[0]].map(String).sort()).toEqual(['12', '22']);
  });

  test('is safe from a node that goes on drawing from the counter because it never hears of it', async () => {
    const env = { clock: systemClock, random: systemRandom, log: pino({ level: 'silent' }) };
    const store = await openZooKeeper(env, { zookeeper: cluster.connectString });
    onCleanUp(() => store.close());
    const database = new DatabaseLink(systemClock, 'redis', driver, redis.url);
    const counter = await keyspaceAt('deaf', 0n, { strict: true });
    const fence = new WriteFence(env, store);
    await fence.identify();
    onCleanUp(() => fence.stop());
    const { record: stale } = await requireRecord(store, definitionShape, PATHS.keyspace('deaf'));
    const mark = new Marks({ env, store, fence }).ofCounter('deaf');
    const own = new MarkSupply(mark, () => MAX_ID, { nodeId: 'deaf', name: 'deaf' });
    const deaf = new ExternalSupply(
      { env, fence, catalogue: { get: () => stale, sync: async () => {} }, database: () => database },
      () => stale,
      own,
    );
    await detach('deaf');
    // As after a failover to a replica that has not seen the counter close.
    await redis.ask('SET', 'deaf', '0');

    const stub = plainStub(nodes[0].address);
    const loads = [
      keepDrawing(() => stub.next('deaf', 3)),
      keepDrawing(async () => [(await deaf.reserve({ least: 1n, spare: 0n })).to]),
    ];
    await Promise.all(loads.map(({ goesOn }) => goesOn(50)));
    await Promise.all(loads.map(({ stop }) => stop()));
    expect((await counter.stored()) >= 50n).toBe(true);
    expect(repeatsIn(...loads.map(({ ids }) => ids))).toEqual([]);
  });

  test('is safe while the owner is paused with IDs in hand', async () => {
    await keyspaceAt('paused', 0n);
    const owner = await ownerOf(nodes, 'paused');
    const other = nodes.find((node) => node !== owner) as NodeProcess;
    const stub = plainStub(owner.address);
    const load = keepDrawing(() => stub.next('paused', 300));
    await load.goesOn();
    owner.pause();
    await formed([other]);
    await detach('paused', {}, other);
    const meanwhile = await next('paused', 50_000, other);
    owner.resume();
    await load.goesOn(200);
    await load.stop();
    await formed(nodes);
    expect(repeatsIn(load.ids, meanwhile)).toEqual([]);
  });

  test('needs the last ID from the operator when the counter is gone', async () => {
    await keyspaceAt('gone', 0n);
    await redis.ask('DEL', 'gone');
    await expect(detach('gone')).rejects.toMatchObject({ reason: 'COUNTER_UNUSABLE' });
    expect(await nodes[0].cli('keyspace', 'detach', 'gone', '--watch', '1', '--past', '7000')).toMatch(
      /may still be open.*no such key/,
    );
    expect(await next('gone')).toEqual([7_001n]);
  });

  test("goes by the counter if the operator's last ID is lower", async () => {
    await keyspaceAt('modest', 800n);
    expect(await detach('modest', { past: 5 })).toEqual({
      detached: true,
      passed: '800',
      counterValue: '800',
    });
  });

  test("closes a counter that has gone back, given the operator's last ID", async () => {
    const counter = await keyspaceAt('behind', 800n, EVERY_CALL);
    await next('behind');
    await redis.ask('SET', 'behind', '3');
    expect(await detach('behind', { past: 900 })).toEqual({
      detached: true,
      passed: '900',
      counterValue: '3',
    });
    expect([await counter.stored(), await next('behind')]).toEqual([MAX_ID, [901n]]);
  });

  test('is called off when its caller stops waiting', async () => {
    await keyspaceAt('impatient', 0n);
    const impatient = new AdminClient({ servers: nodes[0].address }, 500);
    await expect(impatient.call('DetachKeyspace', { name: 'impatient', watchSeconds: 3 })).rejects.toThrow();
    await delay(5_000);
    expect(await isDetached('impatient')).toBe(false);
  });

  test('is refused for a keyspace without a counter, and for a watch of no length', async () => {
    await expect(detach('default')).rejects.toMatchObject({ reason: 'WRONG_KIND' });
    await expect(detach('default', { watchSeconds: 0 })).rejects.toMatchObject({ reason: 'INVALID_REQUEST' });
  });

  test('leaves a declaration true, whether or not it still names the counter', async () => {
    const apply = (settings: string) =>
      idmintOk(['keyspace', 'apply', '-', '--server', nodes[0].address], {
        input: `- {name: declared, kind: sequence${settings}}`,
      });
    await redisKey(redis, 'declared', 0n);
    await apply(', counter: redis/declared');
    await expect(apply('')).rejects.toThrow(/counter cannot change/);
    await detach('declared');
    await redis.ask('DEL', 'declared');
    expect([await apply(', counter: redis/declared'), await apply('')]).toEqual([
      '1 unchanged',
      '1 unchanged',
    ]);
    expect(await apply(', spread: 2')).toContain('updated declared');
    expect(await next('declared')).toEqual([1n]);
  });
});

test('a restore takes an attached counter along, and keeps a detach that only the backup knows', async () => {
  const node = await startNode({ args: databaseFlags() });
  const attached = await keyspaceAt('stays', 0n, { strict: true }, node);
  await keyspaceAt('leaves', 0n, { strict: true }, node);
  await next('stays', 10, node);
  const early = await node.cli('backup');
  await redis.ask('SET', 'leaves', '5000');
  await detach('leaves', {}, node);
  await redis.ask('DEL', 'leaves');
  const late = await node.cli('backup');
  await node.stop();

  const dataDir = tempDirectory();
  for (const input of [early, late, early])
    await idmintOk(['restore', '-', '--data-dir', dataDir, '--margin', '100'], { input });
  const restored = await startNode({ dataDir, args: databaseFlags() });
  expect(await next('stays', 1, restored)).toEqual([311n]);
  expect(await attached.stored()).toBe(311n);
  expect(await next('leaves', 1, restored)).toEqual([5_201n]);
  await restored.stop();
});

test('a restore that has lost a detach issues nothing from the closed counter, and then goes on above where it stood', async () => {
  const node = await startNode({ args: databaseFlags() });
  await keyspaceAt('ahead', 5_000_000n, { strict: true }, node);
  const withPosition = await node.cli('backup');
  await redis.ask('RENAME', 'ahead', 'aside');
  const without = await node.cli('backup');
  await redis.ask('RENAME', 'aside', 'ahead');
  await detach('ahead', {}, node);
  const issued = await next('ahead', 50, node);
  await node.stop();

  const dataDir = tempDirectory();
  const restore = (input: string) =>
    idmint(['restore', '-', '--data-dir', dataDir, '--margin', '100'], { input });
  expect(await restore(without)).toMatchObject({ code: 1, stderr: expect.stringMatching(/--margin ahead=/) });
  expect(await restore(withPosition)).toMatchObject({ code: 0 });
  const restored = await startNode({ dataDir, args: databaseFlags() });
  expect(await refusalOf(next('ahead', 1, restored))).toMatchObject({ reason: 'COUNTER_UNUSABLE' });
  await detach('ahead', { past: 0 }, restored);
  expect((await next('ahead', 1, restored))[0]).toBeGreaterThan(issued[49]);
  await restored.stop();
});

test('a watch in several calls sees what others draw between two of them', async () => {
  await keyspaceAt('chained', 7n);
  const { position, detached } = await detach('chained', { watchOnly: true });
  expect({ position, detached }).toEqual({ position: '8', detached: false });
  await redis.ask('INCR', 'chained');
  await expect(detach('chained', { since: position })).rejects.toMatchObject({ reason: 'COUNTER_IN_USE' });
  expect(await isDetached('chained')).toBeFalsy();
});

test('a watch may outlast the age of its connection', async () => {
  const node = await startNode({ args: [...databaseFlags(), '--max-connection-age', '1'] });
  await keyspaceAt('watched', 7n, {}, node);
  await idmintOk(['keyspace', 'detach', 'watched', '--watch', '33', '--server', node.address]);
  await redis.ask('DEL', 'watched');
  expect(await next('watched', 1, node)).toEqual([8n]);
  await node.stop();
});
