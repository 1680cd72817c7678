import * as fs from 'node:fs';
import { join } from 'node:path';
import { backUp, errorOf, restoreWithoutWaiting, signed } from '../../recovery/commands';
import { Ledger } from '../../recovery/ledger';
import { recover, usedCluster } from '../../recovery/used-cluster';
import { names } from '../../scopes/fixtures';
import { steppableClock } from '../../support/fake-time';
import { CLI, idmint, idmintOk, newNode, startCluster, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, spawnTethered, tempDirectory } from '../../support/process';
import { startProxy } from '../../support/proxy';
import { plainStub, refusalOf } from '../../support/stub';
import { delay, eventually } from '../../support/wait';

jest.setTimeout(180_000);
afterEach(cleanUp);

const DAY_MS = 86_400_000;

function takenAgo(file: string, ageMs: number) {
  const takenAt = `"takenAt":"${new Date(Date.now() - ageMs).toISOString()}"`;
  const copy = join(tempDirectory(), 'older.json');
  fs.writeFileSync(copy, signed(fs.readFileSync(file, 'utf8').replace(/"takenAt":"[^"]+"/, takenAt)));
  return copy;
}

test('a standalone server that may be reached from outside starts only on a directory that was set up', async () => {
  const node = await newNode({ args: ['--standalone'] });
  const init = ['init', '--data-dir', node.options.dataDir];
  await expect(node.start()).rejects.toThrow(/holds no keyspaces, .*idmint init --data-dir/);
  await expect(node.start()).rejects.toThrow(/holds no keyspaces/);

  await idmintOk(init);
  expect(await plainStub((await node.start()).address).next('default')).toHaveLength(1);
  await node.stop();
  expect(await errorOf(...init)).toMatch(/already/);

  const plain = await startNode();
  await plain.stop();
  plain.options.args = ['--standalone'];
  expect(await plainStub((await plain.start()).address).next('default')).toHaveLength(1);
});

test("a backup replaces neither another cluster's, nor anything when it fails", async () => {
  const [own, other] = await Promise.all([startNode(), startNode()]);
  const file = await backUp(own);
  const good = fs.readFileSync(file, 'utf8');

  expect(await errorOf('backup', file, '--server', other.address)).toMatch(
    /holds a backup of the cluster .*check --server/,
  );
  await own.stop();
  await errorOf('backup', file, '--server', own.address, '--timeout', '1');
  expect(fs.readFileSync(file, 'utf8')).toBe(good);
  expect(fs.readdirSync(join(file, '..'))).toEqual(['backup.json']);
});

test('a final backup stops a standalone server for good, and the cluster goes on with the next number', async () => {
  const source = await startNode();
  await source.create('orders', { kind: 'sequence', start: '1000', strict: true });
  await source.create('cached', { kind: 'sequence' });
  const ledger = new Ledger();
  await ledger.draw([source], ['orders', 'cached', 'default'], 4);
  const file = join(tempDirectory(), 'final.json');
  const stopped = { reason: 'FROZEN', message: expect.stringMatching(/a final backup has stopped/) };

  expect(await source.cli('backup', file, '--final')).toMatch(/stopped for good/);
  for (const keyspace of ['orders', 'cached', 'default'])
    expect(await refusalOf(plainStub(source.address).next(keyspace))).toMatchObject(stopped);
  // The first file may have been lost.
  await source.cli('backup', `${file}.again`, '--final');
  await source.stop();
  expect(await errorOf('restore', file, '--data-dir', source.options.dataDir, '--margin', '0')).toMatch(
    /for good/,
  );
  expect(await refusalOf(plainStub((await source.start()).address).next('orders'))).toMatchObject(stopped);

  const dataDir = tempDirectory();
  await restoreWithoutWaiting([`${file}.again`, '--data-dir', dataDir, '--margin', '0']);
  const target = await startNode({ dataDir });
  expect(await plainStub(target.address).next('orders')).toEqual([1004n]);
  await ledger.drawWhenServing([target], ['cached', 'default']);
});

test('a final backup stops every node of a cluster, and no recovery brings it back', async () => {
  const { nodes, wipe } = await usedCluster();
  await nodes[0].cli('backup', join(tempDirectory(), 'final.json'), '--final');
  const refusals = () =>
    Promise.all(nodes.map(({ address }) => refusalOf(plainStub(address).next('everywhere'))));
  expect(await refusals()).toMatchObject(Array(2).fill({ reason: 'FROZEN' }));

  await wipe();
  await eventually(async () =>
    expect(await refusals()).toMatchObject(Array(2).fill({ message: expect.stringMatching(/holds none/) })),
  );
  expect((await recover(nodes)).stderr).toMatch(/a final backup has stopped this cluster for good/);
});

test('a backup may take far longer than the timeout, and the node stops when its caller has gone', async () => {
  const { zookeeper, root, nodes } = await startCluster({ size: 1 });
  const specs = names(2_000).map((name) => ({ name, kind: 'sequence' }));
  await nodes[0].admin.call('ApplyKeyspaces', { specs });
  await nodes[0].stop();
  const [server] = zookeeper.servers;
  const proxy = await startProxy(server.port);
  onCleanUp(() => proxy.close());
  nodes[0].options.zookeeper = proxy.address + root;
  const node = await nodes[0].start();
  const requests = async () => Number(/^Received: (\d+)/m.exec(await server.command('srvr'))[1]);
  const file = join(tempDirectory(), 'backup.json');
  proxy.delayMs = 400;

  const [startMs, atStart] = [Date.now(), await requests()];
  await node.cli('backup', file, '--timeout', '2');
  const [tookMs, atEnd] = [Date.now() - startMs, await requests()];
  expect(tookMs).toBeGreaterThan(4_000);

  const caller = spawnTethered([...CLI, 'backup', '--server', node.address]);
  await eventually(async () => (await requests()) > atEnd + 100);
  caller.kill('SIGKILL');
  await delay(tookMs);
  expect((await requests()) - atEnd).toBeLessThan((atEnd - atStart) * 0.75);
});

test('an old backup needs a margin and a confirmation, and so does a clock that is fast', async () => {
  const file = await backUp(await startNode());
  const into = () => ['--data-dir', tempDirectory(), '--margin'];

  expect(await errorOf('restore', takenAgo(file, 2 * 3_600_000), ...into(), '0')).toMatch(
    /--margin 0 says that no ID/,
  );
  expect(await errorOf('restore', takenAgo(file, 365 * DAY_MS), ...into(), '5')).toMatch(
    /days old .*--confirm-old/,
  );
  const { env } = steppableClock(365 * DAY_MS);
  expect((await idmint(['restore', file, ...into(), '5'], { env })).stderr).toMatch(
    /by this machine's clock, which shows/,
  );
  await restoreWithoutWaiting([takenAgo(file, 365 * DAY_MS), ...into(), '5', '--confirm-old']);
});

test('one refusal names every keyspace that needs its own margin, and a prefix gives it to many', async () => {
  const server = await startNode();
  const specs = [...'abcdefg', 'long.one'].map((name) => ({
    name: `pin.${name}`,
    kind: 'sequence',
    max: '999',
    strict: true,
  }));
  await server.admin.call('ApplyKeyspaces', { specs: [...specs, { name: 'orders', kind: 'sequence' }] });
  const dataDir = tempDirectory();
  const into = [await backUp(server), '--data-dir', dataDir, '--margin', '5000'];

  const error = await errorOf('restore', ...into);
  for (const { name } of specs) expect(error).toContain(name);
  expect(await errorOf('restore', ...into, '--margin', 'pan.*=3')).toMatch(
    /"pan\.\*", which is not a sequence/,
  );

  await restoreWithoutWaiting([
    ...into,
    '--margin',
    'pin.*=3',
    '--margin',
    'pin.long.*=5',
    '--margin',
    'pin.b=9',
  ]);
  const stub = plainStub((await startNode({ dataDir })).address);
  const firsts = await Promise.all(
    ['pin.a', 'pin.long.one', 'pin.b', 'orders'].map((name) => stub.next(name)),
  );
  expect(firsts.flat()).toEqual([4n, 6n, 10n, 5_001n]);
});

test('a yearly {serial} goes on at once with other worker IDs, and never stops for a year unasked', async () => {
  const server = await startNode();
  await server.create('parcels', { kind: 'code', template: 'P{time:yyyy}{infix:2}{serial:8}' });
  const ledger = new Ledger();
  const file = await backUp(server);
  await ledger.draw([server], ['parcels'], 500);
  await server.kill();
  await ledger.draw([await server.start()], ['parcels'], 500);
  const dataDir = tempDirectory();
  const into = [file, '--data-dir', dataDir, '--margin', '1000'];

  expect(await errorOf('restore', ...into)).toMatch(/"parcels" would stop until .*--margin parcels=N/);
  await restoreWithoutWaiting([...into, '--margin', 'parcels=3']);
  await ledger.draw([await startNode({ dataDir })], ['parcels'], 2_000);
});

test("another cluster's backup does not retire this one's default keyspace", async () => {
  const [source, target] = await Promise.all([startNode(), startNode()]);
  await source.admin.call('RetireKeyspace', { name: 'default' });
  await target.stop();
  await restoreWithoutWaiting([await backUp(source), '--data-dir', target.options.dataDir, '--margin', '0']);
  const stub = plainStub((await target.start()).address);
  expect(await eventually(() => stub.next('default'), { timeoutMs: 30_000, intervalMs: 250 })).toHaveLength(
    1,
  );
});
