import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { formed, idmintOk, type NodeProcess, startCluster, startNode } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { backUp, errorOf, restoreWithoutWaiting, signed } from './commands';
import { COUNTED, createAll, Ledger, MARGIN } from './ledger';

jest.setTimeout(180_000);
afterAll(cleanUp);

async function busyServer() {
  const server = await startNode();
  const ledger = new Ledger();
  await createAll(server);
  await ledger.draw([server]);
  return { server, ledger };
}

const specsOf = async (node: NodeProcess) =>
  (await node.admin.collect('ListKeyspaces')).flatMap(({ keyspaces }) =>
    keyspaces.map(({ spec, retired }) => ({ spec, retired })),
  );

/** The tests that need only some backup share this server and its file. */
let server: NodeProcess;
let file: string;

beforeAll(async () => {
  server = await startNode();
  await server.create('orders', { kind: 'sequence', strict: true });
  await server.create('pins', { kind: 'sequence', scramble: true, start: '1000', max: '9999' });
  // Midnight must not fall between a restore and the next code, which would then be the first of its day.
  const zone = new Date().getUTCHours() === 23 ? 'Asia/Tokyo' : 'UTC';
  await server.create('daily', {
    kind: 'code',
    template: '{time:yyyyMMdd}-{counter:3}',
    zone,
    strict: true,
  });
  file = await backUp(server);
});

const edited = (edit: (text: string) => string) => {
  const path = join(tempDirectory(), 'edited.json');
  fs.writeFileSync(path, edit(fs.readFileSync(file, 'utf8')));
  return path;
};
const replacing = (from: RegExp | string, to: string) => (text: string) => signed(text.replace(from, to));
const mark = (value: string) => `"/counters/orders":{"value":"${value}"`;

// The first two wait 12 s for a restore to end, and the others run meanwhile.
test.concurrent('a new data directory gets every keyspace with its key, floor and retirement, and repeats nothing', async () => {
  const { server, ledger } = await busyServer();
  await server.create('closed', { kind: 'sequence' });
  await server.admin.call('RetireKeyspace', { name: 'closed' });
  await server.admin.call('AdvanceKeyspace', { name: 'orders', past: '9000000000000000000' });
  const decodeFirst = (node: NodeProcess) =>
    Promise.all(
      [...ledger.issued].map(([keyspace, [id]]) => plainStub(node.address).call('Decode', { keyspace, id })),
    );
  const [specs, decoded] = await Promise.all([specsOf(server), decodeFirst(server)]);
  const file = await backUp(server);
  await server.create('later', { kind: 'sequence' });
  await ledger.draw([server], COUNTED, 5_000);
  await ledger.draw([server]);
  await server.kill();

  const dataDir = join(tempDirectory(), 'new');
  // As an editor on Windows would save it, and from standard input.
  const input = `\uFEFF${fs.readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`;
  await idmintOk(['restore', '-', '--data-dir', dataDir, '--margin', MARGIN], { input });
  const restored = await startNode({ dataDir });
  const stub = plainStub(restored.address);

  expect(await specsOf(restored)).toEqual(specs);
  expect(await decodeFirst(restored)).toEqual(decoded);
  await ledger.draw([restored], COUNTED, 10_000);
  await ledger.draw([restored]);
  expect((await stub.next('orders'))[0]).toBeGreaterThan(9_000_000_000_000_000_000n);
  expect(await refusalOf(stub.next('closed'))).toMatchObject({ reason: 'KEYSPACE_RETIRED' });
  expect(await refusalOf(stub.next('later'))).toMatchObject({ reason: 'KEYSPACE_NOT_FOUND' });
  const floorIn = (path: string) => JSON.parse(fs.readFileSync(path, 'utf8')).marks['/counters/orders'].floor;
  expect([floorIn(file), floorIn(await backUp(restored))]).toEqual(Array(2).fill('2999999999999999667'));
});

test.concurrent("a standalone server's keyspaces move into a running cluster, which keeps its own", async () => {
  const [{ server, ledger }, { nodes, connectString }] = await Promise.all([
    busyServer(),
    startCluster({ size: 2 }),
  ]);
  await nodes[0].create('own', { kind: 'sequence', strict: true });
  const stub = plainStub(nodes[1].address);
  expect(await stub.next('own')).toEqual([1n]);
  const file = await backUp(server);
  await server.stop();

  await idmintOk(['restore', file, '--zookeeper', connectString, '--margin', '0']);
  await formed(nodes);
  expect([await stub.next('own'), await stub.next('ledger')]).toEqual([[2n], [21n]]);
  await ledger.draw(nodes);
});

test.concurrent.each([
  ['cut short', (text: string) => text.slice(0, -20), /edited\.json: the backup is damaged/],
  ['empty', () => '', /the backup is damaged/],
  ["another program's", () => '{"format":1,"tables":[]}', /is not idmint's/],
  ['short of a counter', replacing('/counters/orders', '/counters/other'), /damaged at keyspace "orders"/],
  ['short of a scramble key', replacing('scrambleKey', 'other'), /damaged at keyspace "pins"/],
  ['aimed at other records', replacing('"name":"daily"', '"name":"../clock"'), /is not a keyspace name/],
  ['edited', (text: string) => text.replace(mark('0'), mark('7')), /does not match its checksum/],
  [
    'without its checksum',
    (text: string) => text.replace(/,"sha256":"\w+"/, ''),
    /does not match its checksum/,
  ],
  ['wrong in a setting', replacing('"start":"1000"', '"start":"-1"'), /damaged at keyspace "pins": .*start/],
  ['too high in a mark', replacing(mark('0'), mark('9'.repeat(30))), /orders: its value is too high/],
  [
    'from the future',
    replacing(/"takenAt":"\d+/, '"takenAt":"2999'),
    /in the future by this machine's clock/,
  ],
])('a backup that is %s is refused', async (_, edit, message) => {
  const error = await errorOf('restore', edited(edit), '--data-dir', tempDirectory(), '--margin', '0');
  expect(error).toMatch(message);
  expect(error).not.toMatch(/[\da-f]{32}/);
});

test.concurrent('a margin never uses up a small keyspace unasked, and each keyspace can have its own', async () => {
  const dataDir = tempDirectory();
  const into = [file, '--data-dir', dataDir, '--margin', '50000'];
  expect(await errorOf('restore', ...into, '--margin', 'daily=7')).toMatch(
    /would use up keyspace "pins", which has 9000 IDs left; .*--margin pins=N/,
  );
  expect(await errorOf('restore', ...into, '--margin', 'pins=5')).toMatch(/use up keyspace "daily"/);
  expect(await errorOf('restore', ...into, '--margin', 'pin=5')).toMatch(/"pin", which is not a sequence/);

  await restoreWithoutWaiting([...into, '--margin', 'pins=5', '--margin', 'daily=7']);
  const stub = plainStub((await startNode({ dataDir })).address);
  const [pin] = await stub.next('pins');
  expect(await stub.next('orders')).toEqual([50_001n]);
  expect(await stub.call('Decode', { keyspace: 'pins', id: `${pin}` })).toMatchObject({ index: '5' });
  // The day's mark was in no backup.
  expect(await stub.texts('daily')).toEqual([expect.stringMatching(/-008$/)]);
});

test.concurrent('a backup whose keyspace is another than the one of that name is refused, and freezes nothing', async () => {
  const other = await startNode();
  await other.create('orders', { kind: 'sequence', start: '500' });
  await other.stop();
  expect(await errorOf('restore', file, '--data-dir', other.options.dataDir, '--margin', '0')).toMatch(
    /keyspace "orders" does not fit .*nothing was changed/,
  );
  expect(await plainStub((await other.start()).address).next('orders')).toEqual([500n]);
});

test.concurrent('a keyspace made while the backup was taken can be made again', async () => {
  const dataDir = tempDirectory();
  const raced = edited(replacing('"marks":{', '"marks":{"/counters/late":{"value":"0"},'));
  await restoreWithoutWaiting([raced, '--data-dir', dataDir, '--margin', '0']);
  const restored = await startNode({ dataDir });
  await restored.create('late', { kind: 'sequence', start: '70' });
  expect(await plainStub(restored.address).next('late')).toEqual([70n]);
});

test.concurrent('a backup is private, follows a link, and replaces nothing but a file', async () => {
  const directory = dirname(edited(() => 'the backup before'));
  fs.symlinkSync('edited.json', join(directory, 'latest'));
  await server.cli('backup', join(directory, 'latest'));
  expect(fs.readFileSync(join(directory, 'edited.json'), 'utf8')).toMatch(/^{"format":/);
  expect(fs.statSync(join(directory, 'edited.json')).mode & 0o777).toBe(0o600);
  expect(await errorOf('backup', directory, '--server', server.address)).toMatch(/not a regular file/);
  expect(fs.readdirSync(directory).sort()).toEqual(['edited.json', 'latest']);
});
