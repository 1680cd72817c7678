import { repeatsIn } from '../../kinds/helpers';
import { scrapeShows } from '../../monitoring/helpers';
import { errorOf } from '../../recovery/commands';
import { directStore } from '../../support/direct-store';
import { CLI, formed, idmintOk, type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp } from '../../support/process';
import { plainStub, refusalOf } from '../../support/stub';
import { eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { createKeyspaces, FIRST_RELEASE, NAMES, restartAs } from './releases';

jest.setTimeout(300_000);
afterEach(cleanUp);

const recoverAt = (nodes: NodeProcess[]) => [
  'recover',
  '--server',
  nodes.map(({ address }) => address).join(),
];
const allFrozen = (nodes: NodeProcess[]) =>
  Promise.all(nodes.map((node) => scrapeShows(node, { idmint_frozen: 1, idmint_store_connected: 1 })));

async function startOldCluster(names: string[]) {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const connectString = zookeeper.connectString('/old');
  await FIRST_RELEASE.cli('init', '--zookeeper', connectString);
  const { command } = FIRST_RELEASE;
  const nodes = await Promise.all(
    names.map((name) => startNode({ name, zookeeper: connectString, command })),
  );
  await formed(nodes);
  await createKeyspaces(FIRST_RELEASE.cli, nodes[0]);
  return { zookeeper, connectString, nodes };
}

test("a 0.1.0 node's data directory still shows a rollback to today's code", async () => {
  const { zookeeper, nodes } = await startOldCluster(['a']);
  const [node] = nodes;
  const copy = zookeeper.copyData();
  expect(await plainStub(node.address).next('strict', 3)).toEqual([1n, 2n, 3n]);
  await node.stop();
  await zookeeper.restoreData(copy);
  await zookeeper.start();

  // The second start shows that the first has not dropped the old record.
  for (let start = 0; start < 2; start++) {
    await restartAs(node, CLI);
    expect((await node.status()).problems.join()).toMatch(
      /lost confirmed writes \(revision \d+ of \S+ is gone\)/,
    );
    expect(await refusalOf(plainStub(node.address).next('strict'))).toMatchObject({ reason: 'FROZEN' });
  }
  expect(await errorOf(...recoverAt(nodes))).toMatch(/use idmint restore/);
});

test('recover rebuilds a wiped store after a rolling upgrade from 0.1.0', async () => {
  const { zookeeper, nodes } = await startOldCluster(['a', 'b', 'c']);
  const client = FIRST_RELEASE.clientOf(nodes);
  const issued = NAMES.map((): string[] => []);
  const draw = () =>
    Promise.all(NAMES.map(async (name, i) => issued[i].push(...(await client.nextManyText(name, 100)))));
  for (const node of nodes) {
    await draw();
    await restartAs(node, CLI);
    await formed(nodes);
  }
  // The nodes need the old processes until they have made a full copy without them.
  await eventually(() => idmintOk([...recoverAt(nodes), '--force', '--dry-run']), {
    timeoutMs: 60_000,
    intervalMs: 2_000,
  });
  await draw();
  const last = await client.next('strict');

  await zookeeper.wipe();
  await zookeeper.start();
  await allFrozen(nodes);
  expect(await idmintOk(recoverAt(nodes))).toMatch(/^rebuilt the cluster \w+ with 8 keyspaces/m);
  expect(await client.next('strict')).toBe(last + 1n);
  await draw();
  expect(issued.map((ids) => repeatsIn(ids))).toEqual(NAMES.map(() => 0));

  // The recovery has not upgraded the cluster, so a node can still go back.
  await restartAs(nodes[0], FIRST_RELEASE.command);
  await formed(nodes);
  expect(await plainStub(nodes[0].address).next('strict')).toEqual([last + 102n]);
});

test('recover counts a member that runs 0.1.0 as missing, and changes nothing', async () => {
  const { zookeeper, connectString, nodes } = await startOldCluster(['a', 'b', 'c']);
  const upgraded = nodes.slice(0, 2);
  for (const node of upgraded) await restartAs(node, CLI);
  await formed(nodes);
  await zookeeper.wipe();
  await zookeeper.start();
  await allFrozen(upgraded);

  expect(await errorOf(...recoverAt(upgraded))).toMatch(/ c \(it ran idmint 0.1.0.*nothing was changed/);
  expect(await errorOf(...recoverAt(nodes))).toMatch(/is an older idmint.*leave it out of --server/);
  expect(await (await directStore(connectString)).read('/')).toBeUndefined();
  await allFrozen(upgraded);
});
