import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { memoryOf, memoryProbe } from '../support/memory';
import { type NodeProcess, startCluster } from '../support/nodes';
import { cleanUp } from '../support/process';
import { type PlainStub, plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import type { ZooKeeper } from '../support/zookeeper';
import { asker, httpCall, httpOutcome, outcomeOf, SERVED } from './fixtures';

let zookeeper: ZooKeeper;
let node: NodeProcess;
let stub: PlainStub;
beforeAll(async () => {
  const cluster = await startCluster({ size: 1, env: memoryProbe() });
  zookeeper = cluster.zookeeper;
  [node] = cluster.nodes;
  stub = plainStub(node.address);
  await node.create('orders', { kind: 'sequence' });
});
afterAll(cleanUp);

/** Sends all requests on one stream, and counts the answers by outcome. */
async function tally(requests: object[]) {
  const stream = stub.stream();
  for (const request of requests) stream.write(request);
  const counts = {};
  for await (const { refusal } of stream.end()) {
    const outcome = refusal?.reason ?? SERVED;
    counts[outcome] = (counts[outcome] ?? 0) + 1;
  }
  return counts;
}

test('a name has 64 characters at most, of a few kinds, and its refusal is one short line', async () => {
  await node.create('n'.repeat(64), { kind: 'uuid' });
  expect(await stub.texts('n'.repeat(64))).toHaveLength(1);
  const names = ['n'.repeat(65), 'n'.repeat(1e6), '../clock', 'a\nb', 'a b', '-a', `${'n'.repeat(99)}😀`];
  for (const name of names) {
    const refusal = { reason: 'INVALID_NAME', message: expect.stringMatching(/^.{1,300}$/) };
    expect(await refusalOf(stub.next(name))).toMatchObject(refusal);
    await expect(node.create(name, { kind: 'uuid' })).rejects.toThrow(/^.{0,150}name.{1,150}$/);
  }
  expect(await httpOutcome(node, '..%2Fclock')).toBe('INVALID_NAME');
});

test('counts are served up to the limit, and past it use up nothing', async () => {
  const ask = asker(stub);
  const { ranges } = await stub.call('Reserve', { keyspace: 'orders', count: 10_000_000 });
  expect(ranges.reduce((sum, { count }) => sum + count, 0)).toBe(10_000_000);
  const last = (await stub.next('orders', 100_000))[99_999];
  const refused = [
    await outcomeOf(stub.call('Reserve', { keyspace: 'orders', count: 10_000_001 })),
    await httpOutcome(node, 'orders', { path: '/v1/keyspaces/orders/ids?count=100001' }),
  ];
  for (const count of [100_001, -1, 2 ** 31 - 1])
    refused.push(await outcomeOf(stub.next('orders', count)), await ask('orders', count));
  expect([...new Set(refused)]).toEqual(['INVALID_COUNT']);
  expect(await stub.next('orders')).toEqual([last + 1n]);
});

test('an oversized message or header is refused, packed or not, and the connection goes on', async () => {
  const packing = plainStub(node.address, { channel: { 'grpc.default_compression_algorithm': 2 } });
  for (const each of [stub, packing]) {
    const refusal = await refusalOf(each.next('n'.repeat(4 * 2 ** 20)));
    expect(refusal).toMatchObject({
      code: 'RESOURCE_EXHAUSTED',
      message: expect.stringContaining('4194304'),
    });
    expect(await each.next('orders')).toHaveLength(1);
  }
  expect((await httpCall(node, `/${'n'.repeat(17_000)}`)).status).toBe(431);
});

test('a connection carries 1,000 calls at once; the next waits for one to end', async () => {
  const session = connectHttp2(`http://${node.address}`);
  const [{ maxConcurrentStreams }] = await once(session, 'remoteSettings');
  session.close();
  expect(maxConcurrentStreams).toBe(1_000);

  const crowded = plainStub(node.address);
  const streams = Array.from({ length: 1_000 }, () => crowded.stream().on('error', () => {}));
  await Promise.all(streams.map((stream) => stream.write({ ping: true }) && once(stream, 'data')));
  const waiting = crowded.next('orders');
  const [meanwhile] = await stub.next('orders');
  for (const stream of streams) stream.end();
  expect(await waiting).toEqual([meanwhile + 1n]);
});

test('a flood of unknown names grows neither memory, metrics, the log nor ZooKeeper traffic', async () => {
  const flood = (round: number) =>
    tally(Array.from({ length: 10_000 }, (_, i) => ({ keyspace: `absent-${round}-${i}`.padEnd(64, 'x') })));
  const measure = async () => ({
    ...(await memoryOf(node)),
    series: (await httpCall(node, '/metrics')).body.match(/^idmint_\S*/gm),
    packets: Number(/Received: (\d+)/.exec(await eventually(srvr))[1]),
    atMs: performance.now(),
  });
  const srvr = async () => (await zookeeper.servers[0].command('srvr')) || false;
  await flood(0);
  const before = await measure();
  for (const round of [1, 2]) expect(await flood(round)).toEqual({ KEYSPACE_NOT_FOUND: 10_000 });
  const after = await measure();
  expect(after.liveMiB - before.liveMiB).toBeLessThan(1.5);
  // A few series appear with time, whatever is asked.
  expect(after.series.length - before.series.length).toBeLessThan(50);
  expect(after.series.join() + node.log).not.toContain('absent');
  // Ten look-ups a second, of a few requests each.
  expect(after.packets - before.packets).toBeLessThan(20 + (50 * (after.atMs - before.atMs)) / 1000);
});

test('past 10,000 callers who wait for one keyspace the next is refused, and others are served', async () => {
  // A layout with 16 IDs a second makes callers wait.
  await node.create('slow', { kind: 'snowflake', layout: 'time:40,worker:10,sequence:4', tick: '1s' });
  const streams = Array.from({ length: 25 }, () => stub.stream().on('error', () => {}));
  const refused = new Promise((resolve) => {
    for (const stream of streams)
      stream.on('data', ({ refusal }) => /waiting/.test(refusal?.message) && resolve(refusal));
  });
  for (const stream of streams) for (let i = 0; i < 1_000; i++) stream.write({ keyspace: 'slow' });
  expect(await refused).toMatchObject({ reason: 'BUSY', message: expect.stringMatching(/^10,?000 calls/) });
  expect(await plainStub(node.address).next('orders')).toHaveLength(1);
  for (const stream of streams) stream.cancel();
});
