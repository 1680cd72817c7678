import { cpSync, rmSync } from 'node:fs';
import { SEQUENCE } from '../../cluster/fixtures';
import { fileWith, outcomeOf, SERVED } from '../../server/fixtures';
import {
  CLI,
  formed,
  idmint,
  idmintOk,
  type NodeProcess,
  ownerOf,
  startCluster,
  startNode,
} from '../../support/nodes';
import { cleanUp, onCleanUp, tempDirectory } from '../../support/process';
import { respClient } from '../../support/resp';
import { startZooKeeper } from '../../support/zookeeper';
import { RELEASES, type Release } from '../released/releases';

jest.setTimeout(180_000);

const SCOPED = { ...SEQUENCE, scoped: true };

afterEach(cleanUp);

const backupOf = async (node: NodeProcess) => fileWith(`${await node.cli('backup')}\n`);

/** Restores into a standalone server's directory, and starts the server again. */
async function restoreInto(node: NodeProcess, file: string, ...margins: string[]) {
  await node.stop();
  const flags = margins.flatMap((margin) => ['--margin', margin]);
  const result = await idmint(['restore', file, '--data-dir', node.options.dataDir, ...flags]);
  await node.start();
  return result;
}

test('of two keyspaces that clash and are created at once on different nodes, exactly one is made', async () => {
  const { nodes } = await startCluster({ size: 2 });
  for (let i = 0; i < 30; i++) {
    const [a, b] = i % 2 === 0 ? nodes : nodes.toReversed();
    const outcomes = await Promise.all(
      [a.create(`chat${i}`, SCOPED), b.create(`chat${i}:42`, SEQUENCE)].map(outcomeOf),
    );
    expect(outcomes.sort()).toEqual(['INVALID_DEFINITION', SERVED]);
  }
});

test('names with colons pass through a backup, and take margins by name and by prefix', async () => {
  const [source, target] = await Promise.all([startNode({ redis: true }), startNode({ redis: true })]);
  await source.create('order:id', { ...SEQUENCE, strict: true });
  await source.create('chat:v2', SCOPED);
  await source.create('bill:no', { kind: 'code', template: '{time:yyyy}-{counter}', strict: true });
  await respClient(source.redisPort).ask('INCRBY order:id 40', 'INCRBY chat:v2:42 9', 'NEXT bill:no');
  const restored = await restoreInto(target, await backupOf(source), '10', 'order:id=100', 'chat:*=1000');
  expect(restored).toMatchObject({ code: 0 });
  expect(await respClient(target.redisPort).ask('INCR order:id', 'INCR chat:v2:42', 'NEXT bill:no')).toEqual([
    141n,
    1_010n,
    expect.stringMatching(/^\d{4}-12$/),
  ]);
});

test("another cluster's backup is refused if a key would get two meanings, whichever side has the scopes", async () => {
  const [scoped, plain] = await Promise.all([startNode({ redis: true }), startNode({ redis: true })]);
  await scoped.create('chat', SCOPED);
  await plain.create('chat:7', SEQUENCE);
  for (const [source, target] of [
    [scoped, plain],
    [plain, scoped],
  ]) {
    expect(await restoreInto(target, await backupOf(source), '0')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"chat:7" would mean both'),
    });
    expect(await respClient(target.redisPort).ask('INCR chat:7')).toEqual([1n]);
  }
});

test("a cluster's own backup is restored although it brings a clash, and the key with two meanings is refused", async () => {
  const node = await startNode({ redis: true });
  const { dataDir } = node.options;
  const olderCopy = tempDirectory();
  await node.stop();
  cpSync(dataDir, olderCopy, { recursive: true });
  await (await node.start()).create('chat', SCOPED);
  const file = await backupOf(node);
  await node.stop();
  rmSync(dataDir, { recursive: true });
  cpSync(olderCopy, dataDir, { recursive: true });
  await (await node.start()).create('chat:7', SEQUENCE);

  expect(await restoreInto(node, file, '100')).toMatchObject({ code: 0 });
  expect(await respClient(node.redisPort).ask('INCR chat:8', 'INCR chat:7')).toEqual([
    101n,
    expect.stringMatching(/fits both keyspace "chat" and keyspace "chat:7"/),
  ]);
});

test('beside 0.1.0 nodes the protocol works, and a name with a colon waits for the upgrade', async () => {
  const first = RELEASES.find(({ version }) => version === '0.1.0') as Release;
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const connectString = zookeeper.connectString('/older');
  await first.cli('init', '--zookeeper', connectString);
  const older = await startNode({ name: 'a', zookeeper: connectString, command: first.command });
  const newer = await startNode({ name: 'b', zookeeper: connectString, redis: true });
  const nodes: NodeProcess[] = [newer, older];
  await formed(nodes);
  const { ask } = respClient(newer.redisPort);
  const owners = new Set<NodeProcess>();
  for (let i = 0; owners.size < 2; i++) {
    await older.create(`orders${i}`, { ...SEQUENCE, strict: true });
    owners.add(await ownerOf(nodes, `orders${i}`));
    expect(await ask(`INCR orders${i}`, `INCRBY orders${i} 10`, `GET orders${i}`)).toEqual([1n, 11n, '11']);
  }
  expect(await outcomeOf(newer.create('order:id', SEQUENCE))).toBe('NOT_UPGRADED');
  const other = await startNode();
  await other.create('order:id', SEQUENCE);
  await expect(
    idmintOk(['restore', await backupOf(other), '--zookeeper', connectString, '--margin', '0']),
  ).rejects.toThrow('run idmint upgrade first');

  await older.stop();
  older.options.command = CLI;
  await formed([newer, await older.start()]);
  await newer.cli('upgrade');
  await older.create('order:id', SEQUENCE);
  expect(await ask('INCR order:id')).toEqual([1n]);
});
