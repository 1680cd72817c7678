import { join } from 'node:path';
import { clientOf } from '../../client/support';
import { restoreWithoutWaiting } from '../../recovery/commands';
import { steppableClock } from '../../support/fake-time';
import { inUtc } from '../../support/in-utc';
import { CLI, type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, tempDirectory } from '../../support/process';
import { startZooKeeper } from '../../support/zookeeper';
import { createKeyspaces, NAMES, RELEASES } from './releases';

jest.setTimeout(180_000);

afterEach(cleanUp);

describe.each(RELEASES)('what $version stored opens whole:', (release) => {
  const listOf = async ({ address }: NodeProcess) =>
    JSON.parse(await release.cli('keyspace', 'list', '--json', '--server', address)).map(
      ({ owners, ...rest }) => rest,
    );

  /** Has the release issue from every keyspace. Returns a check that a node of today goes on from there. */
  async function use(old: NodeProcess) {
    await createKeyspaces(release.cli, old);
    await old.create('closed', { kind: 'sequence' });
    await release.cli('keyspace', 'retire', 'closed', '--server', old.address);
    const client = release.clientOf([old]);
    const issued = await Promise.all(NAMES.map((name) => client.nextManyText(name, 500)));
    const decoded = await Promise.all(NAMES.map((name, i) => client.decode(name, issued[i][499])));
    const keyspaces = await listOf(old);
    return async (node: NodeProcess) => {
      const today = clientOf(node);
      expect(await listOf(node)).toEqual(keyspaces);
      for (const [i, name] of NAMES.entries()) {
        expect(inUtc(await today.decode(name, issued[i][499]))).toEqual(inUtc(decoded[i]));
        expect(new Set([...issued[i], ...(await today.nextManyText(name, 500))]).size).toBe(1_000);
      }
      expect(await today.next('strict')).toBe(1_001n);
      await expect(today.next('closed')).rejects.toMatchObject({ reason: 'KEYSPACE_RETIRED' });
    };
  }

  async function restartAsToday(node: NodeProcess, how: 'stop' | 'kill') {
    await node[how]();
    node.options.command = CLI;
    return node.start();
  }

  test.each(['stop', 'kill'] as const)('a data directory, after a %s', async (how) => {
    const node = await startNode({ command: release.command });
    const expectToGoOn = await use(node);
    await expectToGoOn(await restartAsToday(node, how));
  });

  test("znodes, with a node's data directory", async () => {
    const zookeeper = await startZooKeeper();
    onCleanUp(() => zookeeper.close());
    await release.cli('init', '--zookeeper', zookeeper.connectString());
    const node = await startNode({ zookeeper: zookeeper.connectString(), command: release.command });
    const expectToGoOn = await use(node);
    await expectToGoOn(await restartAsToday(node, 'kill'));
  });

  test('a backup', async () => {
    const old = await startNode({ command: release.command });
    const expectToGoOn = await use(old);
    const [file, dataDir] = [join(tempDirectory(), 'backup.json'), tempDirectory()];
    await release.cli('backup', file, '--server', old.address);
    await old.stop();
    await restoreWithoutWaiting([file, '--data-dir', dataDir, '--margin', '0']);
    // Past the time that a restore keeps clear.
    await expectToGoOn(await startNode({ dataDir, env: steppableClock(15_000).env }));
  });
});
