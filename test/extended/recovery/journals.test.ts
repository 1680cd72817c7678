import * as fs from 'node:fs';
import { join } from 'node:path';
import { chunks } from '../../../dist/base/async';
import { lineOf } from '../../../dist/marks/journal/entries';
import { backUp, restoreWithoutWaiting } from '../../recovery/commands';
import { COUNTED, MARGIN } from '../../recovery/ledger';
import { nextIn, rebuild, recover, serversOf, usedCluster } from '../../recovery/used-cluster';
import { names } from '../../scopes/fixtures';
import { directStore } from '../../support/direct-store';
import { CLI, idmintOk, type NodeProcess, newNode, QUICK_START, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, spawnTethered, tempDirectory } from '../../support/process';
import { plainStub, refusalOf } from '../../support/stub';
import { eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';

jest.setTimeout(180_000);
afterEach(cleanUp);

const journalOf = ({ options }: NodeProcess) => join(options.dataDir, 'journal');
const fileOf = (node: NodeProcess, ending: string) =>
  join(
    journalOf(node),
    fs.readdirSync(journalOf(node)).findLast((name) => name.endsWith(ending)),
  );

async function expectMissing(nodes: NodeProcess[], who: RegExp) {
  const { code, stderr } = await recover(nodes);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(who) });
  expect(stderr).toMatch(/add --margin; nothing was changed/);
}

test('a node that is gone for good needs a margin, and the ledger shows the jump', async () => {
  const { nodes, ledger, wipe, connectString } = await usedCluster();
  await nextIn(nodes[0], 'bills', 'acme', 'first');
  await nodes[1].kill();
  await wipe();
  await ledger.expectFrozen([nodes[0]], /holds none/);

  await expectMissing([nodes[0]], /node-b \(it was not reached\)/);
  expect(await (await directStore(connectString)).list('/')).toEqual([]);
  const output = await rebuild([nodes[0]], '--margin', MARGIN, '--margin', 'bills=10');
  expect(output).toMatch(/going on with a margin, without node-b/);
  await ledger.drawWhenServing([nodes[0]]);
  expect(Number(await nextIn(nodes[0], 'bills', 'acme', 'second'))).toBeGreaterThan(10);
  expect(await nodes[0].cli('ledger', 'bills', '--scope', 'acme')).toMatch(/restore/);

  // It comes back after all, and finds that the margin covered what it had issued.
  await ledger.drawWhenServing([await nodes[1].start()]);
});

test('a node that left long ago is not needed, because the others have made a full copy since', async () => {
  const { nodes, ledger, wipe } = await usedCluster();
  const [stays, leaves] = nodes;
  const scopes = names(20);
  for (const keyspace of ['chats', 'bills'])
    for (const scope of scopes) await nextIn(leaves, keyspace, scope, `key-${scope}`);
  await ledger.draw([leaves], undefined, 3_000);
  const copy = fileOf(stays, '.copy');
  await leaves.kill();
  await eventually(() => !fs.existsSync(copy), { timeoutMs: 60_000, intervalMs: 500 });
  await wipe();
  await ledger.expectFrozen([stays], /holds none/);

  await rebuild([stays]);
  for (const keyspace of ['chats', 'bills'])
    for (const scope of scopes) expect(await nextIn(stays, keyspace, scope, 'new')).toBe('2');
  await ledger.draw([stays], undefined, 5_000);
});

test.each<[string, (node: NodeProcess, older: string) => void, RegExp]>([
  [
    'has a flipped byte',
    (node) => {
      const bytes = fs.readFileSync(fileOf(node, '.log'));
      bytes[bytes.length >> 1] ^= 1;
      fs.writeFileSync(fileOf(node, '.log'), bytes);
    },
    /node-b \(its journal is damaged\)/,
  ],
  ['has lost its full copy', (node) => fs.rmSync(fileOf(node, '.copy')), /node-b \(its journal is damaged\)/],
  [
    'is an older copy',
    (node, older) => {
      node.options.dataDir = older;
    },
    /node-b \(its data directory is an older copy\)/,
  ],
])('a node whose journal %s counts as missing', async (_, harm, who) => {
  const { nodes, ledger, wipe } = await usedCluster();
  const older = tempDirectory();
  await nodes[1].stop();
  fs.cpSync(nodes[1].options.dataDir, older, { recursive: true });
  await ledger.drawWhenServing([await nodes[1].start()]);
  await nodes[1].kill();
  await wipe();
  harm(nodes[1], older);

  const started = await nodes[1].start();
  await ledger.expectFrozen([nodes[0], started], /holds none/);
  await expectMissing(nodes, who);
});

test('a node that cannot write its journal reserves nothing, and says why', async () => {
  const { nodes, ledger, connectString } = await usedCluster({ size: 1 });
  await nodes[0].stop();
  // No file may grow past the limit, which fails writes as a full disk does.
  const command = ['sh', '-c', 'ulimit -f 128; exec "$@"', 'sh', ...CLI];
  const node = await startNode({ zookeeper: connectString, command });
  const stub = plainStub(node.address);
  let last = 0n;
  const fill = async () => {
    while (last < 5_000n) [last] = await stub.next('ledger');
  };

  expect(await refusalOf(fill())).toMatchObject({
    code: 'UNAVAILABLE',
    message: expect.stringMatching(/cannot write its journal, so it reserves nothing/),
  });
  // A new log has room again.
  expect((await eventually(() => stub.next('ledger')))[0]).toBeGreaterThan(last);
  await ledger.drawWhenServing([node]);
});

test('a recovery that is interrupted by the death of its node can be run again, from any node', async () => {
  const { nodes, ledger, wipe, connectString } = await usedCluster();
  // So many make the recovery last until the kill.
  const scopes = names(40_000);
  for (const some of chunks(scopes, 5_000))
    await nodes[0].admin.call('AdvanceScopes', {
      name: 'chats',
      targets: some.map((scope) => ({ scope, past: '41' })),
    });
  await wipe();
  await ledger.expectFrozen(nodes, /holds none/);
  const store = await directStore(connectString);

  spawnTethered([...CLI, 'recover', ...serversOf(nodes)], QUICK_START);
  await eventually(async () => (await store.list('/cluster')).length > 0, {
    timeoutMs: 30_000,
    intervalMs: 1,
  });
  await nodes[0].kill();
  await ledger.expectFrozen([nodes[1]], /idmint recover is under way; if it was interrupted, run it again/);

  await nodes[0].start();
  await rebuild(nodes.toReversed());
  await rebuild(nodes, '--force');
  for (const scope of [scopes[0], scopes.at(-1)]) expect(await nextIn(nodes[0], 'chats', scope)).toBe('42');
  expect(await plainStub(nodes[0].address).next('ledger')).toEqual([41n]);
  await ledger.draw(nodes, undefined, 3_000);
});

test('a new node asks the others before it reserves, even one that cannot reach the store', async () => {
  const { zookeeper, nodes, ledger, connectString } = await usedCluster({ size: 1 });
  const copy = zookeeper.copyData();
  await ledger.draw(nodes, COUNTED, 3_000);
  // The node that knows is cut off from ZooKeeper, which comes back with its older data at another address.
  await zookeeper.kill();
  const moved = await startZooKeeper();
  onCleanUp(() => moved.close());
  await moved.restoreData(copy);
  await moved.start();
  const newcomer = await startNode({ zookeeper: connectString.replace(/^[^/]+/, moved.connectString()) });
  await ledger.expectFrozen([newcomer], /the last writes of node-a are gone/);
});

test('what a new node has issued while the only node that knew was down is reported as an overlap', async () => {
  const { zookeeper, nodes, ledger, goBackTo, connectString } = await usedCluster({ size: 1 });
  const copy = zookeeper.copyData();
  await ledger.draw(nodes, ['ledger'], 100);
  await nodes[0].kill();
  await goBackTo(copy);
  const newcomer = await startNode({ name: 'node-b', zookeeper: connectString });
  expect((await plainStub(newcomer.address).next('ledger', 30))[0]).toBe(21n);

  await nodes[0].start();
  await eventually(async () => expect((await newcomer.http('/readyz')).status).toBe(503));
  const { code, stdout } = await recover([nodes[0], newcomer]);
  expect(stdout).toContain(
    'overlap: node-a and node-b have both reserved the counts 21 to 50 of keyspace "ledger"',
  );
  expect(code).toBe(2);
  expect(await plainStub(newcomer.address).next('ledger')).toEqual([121n]);
});

test('a cluster that somebody made by mistake after the wipe is replaced, unless a node has used it', async () => {
  const { nodes, ledger, wipe, at, connectString } = await usedCluster({ size: 1 });
  await wipe();
  await idmintOk(['init', ...at]);
  await ledger.expectFrozen(nodes, /the store holds the cluster/);
  expect(await rebuild(nodes)).toMatch(/which no node has used; it will be replaced/);
  await ledger.draw(nodes);

  await wipe();
  await idmintOk(['init', ...at]);
  await startNode({ zookeeper: connectString });
  await ledger.expectFrozen(nodes, /the store holds the cluster/);
  expect((await recover(nodes)).stderr).toMatch(/which is in use; .*nothing was changed/);
});

test('--force replaces a damaged counter and a damaged definition, with no margin', async () => {
  const { nodes, ledger, connectString } = await usedCluster();
  const store = await directStore(connectString);
  for (const path of ['/counters/ledger', '/keyspaces/coupons', '/tables/chats']) {
    if (path.startsWith('/tables')) await nextIn(nodes[0], 'chats', 'acme');
    await store.commit([
      { type: 'set', path, data: '{"format":1,"val', version: (await store.read(path)).version },
    ]);
  }
  expect(await refusalOf(plainStub(nodes[0].address).next('ledger'))).toMatchObject({
    reason: 'DAMAGED_STATE',
  });

  await rebuild(nodes, '--force');
  expect(await plainStub(nodes[0].address).next('ledger')).toEqual([41n]);
  expect(await nextIn(nodes[1], 'chats', 'acme')).toBe('2');
  await ledger.draw(nodes);
});

test('a keyspace that a restore lacks keeps its name, until it is recovered or abandoned', async () => {
  const { nodes, ledger, wipe, at } = await usedCluster({ size: 1 });
  const [node] = nodes;
  const file = await backUp(node);
  await node.create('later', { kind: 'sequence', strict: true });
  await ledger.draw(nodes, ['later'], 3);
  const restoreOlder = async () => {
    await wipe();
    await restoreWithoutWaiting([file, ...at, '--margin', MARGIN]);
    await ledger.expectFrozen(nodes, /the last restore lacks keyspaces that a node remembers: "later"/);
  };

  await restoreOlder();
  await expect(node.create('later', { kind: 'sequence' })).rejects.toMatchObject({ reason: 'FROZEN' });
  expect((await node.status()).problems.join()).toContain('"later"');
  await rebuild(nodes);
  expect(await plainStub(node.address).next('later')).toEqual([4n]);

  await restoreOlder();
  await restoreWithoutWaiting([...at, '--margin', '0', '--abandon', 'later']);
  await ledger.drawWhenServing(nodes);
  await expect(node.create('later', { kind: 'sequence' })).rejects.toThrow('its name stays taken');
});

test('a margin that is too small for one scope freezes the cluster', async () => {
  const { nodes, ledger, wipe, at } = await usedCluster({ size: 1 });
  const file = await backUp(nodes[0]);
  await plainStub(nodes[0].address).call('Next', { keyspace: 'chats', scope: 'busy', count: 50 });
  await wipe();
  await restoreWithoutWaiting([file, ...at, '--margin', MARGIN, '--margin', 'chats=8']);
  await ledger.expectFrozen(nodes, /at least 42 too small for the scope "busy" of keyspace "chats"/);
});

test('a journal of a newer format is refused', async () => {
  const { nodes } = await usedCluster({ size: 1 });
  await nodes[0].stop();
  fs.writeFileSync(join(journalOf(nodes[0]), '999.log'), lineOf([{ type: 'opened', format: 99 }]));
  await expect(nodes[0].start()).rejects.toThrow(/the journal has format 99, .*upgrade idmint/);
});

test('recover explains itself to a standalone server, and to an address where no node is', async () => {
  expect((await recover([await startNode()])).stderr).toMatch(
    /a standalone server has no journal.*idmint restore/,
  );
  const { code, stderr } = await recover([await newNode()], '--timeout', '1');
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/^error: .*127\.0\.0\.1.*\n$/) });
});

test('recover works through a node whose new data directory has never seen a whole store', async () => {
  const { zookeeper, nodes, ledger, goBackTo, connectString } = await usedCluster({ size: 1 });
  const copy = zookeeper.copyData();
  await ledger.draw(nodes, COUNTED, 3_000);
  await goBackTo(copy);
  await ledger.expectFrozen(nodes, /lost confirmed writes/);
  const all = [await startNode({ zookeeper: connectString }), ...nodes];
  await rebuild(all);
  await ledger.drawWhenServing(all);
});

test('recover does not count deleted keyspaces among those that a node knows', async () => {
  const { nodes } = await usedCluster({ size: 1 });
  await nodes[0].create('typo', { kind: 'sequence' });
  await nodes[0].admin.call('DeleteKeyspace', { name: 'typo' });
  expect(await rebuild(nodes, '--force')).toMatch(/knows 12 keyspaces.*with 12 keyspaces/s);
});

test('a copy that lacks a damaged record does not replace a whole one', async () => {
  const { nodes, ledger, wipe, connectString } = await usedCluster();
  const store = await directStore(connectString);
  const path = '/counters/ledger';
  await store.commit([{ type: 'set', path, data: '{"val', version: (await store.read(path)).version }]);
  // The other node makes a full copy once this one has been away for a while.
  await nodes[1].stop();
  await eventually(async () => expect((await nodes[0].status()).problems.join()).toMatch(/full copy/), {
    timeoutMs: 60_000,
    intervalMs: 500,
  });
  await wipe();
  await ledger.expectFrozen([nodes[0], await nodes[1].start()], /holds none/);

  expect(await rebuild(nodes)).not.toContain('lacks');
  expect(await plainStub(nodes[0].address).next('ledger')).toEqual([41n]);
  await eventually(async () => expect((await nodes[0].status()).problems).toEqual([]));
});
