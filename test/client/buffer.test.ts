import type { BufferOptions, IdBuffer, IdmintClient } from '../../dist/client';
import { tokensFile } from '../server/fixtures';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { delay, eventually } from '../support/wait';
import { clientOf, expectRising, failureOf, requestsTo, upTo } from './support';

let node: NodeProcess;
let client: IdmintClient;

beforeAll(async () => {
  node = await startNode();
  client = clientOf(node);
});
afterAll(cleanUp);

async function sequenceBuffer(name: string, spec = {}, options: BufferOptions = { minSize: 1_000 }) {
  await node.create(name, { kind: 'sequence', ...spec });
  return client.buffer(name, options);
}

const takeAll = (buffer: IdBuffer) => Array.from({ length: buffer.available }, () => buffer.take());
const withReason = (reason: string) => expect.objectContaining({ reason });

test('take is synchronous until the buffer is empty, and a refill follows by itself', async () => {
  const buffer = await sequenceBuffer('plain');
  expect(takeAll(buffer)).toEqual(upTo(1_000));
  expect(() => buffer.take()).toThrow(withReason('BUFFER_EMPTY'));
  await eventually(() => buffer.available >= 1_000);
  expect(buffer.take()).toBe(1_001n);
});

test.each([
  ['a sequence without a max', 'open', { kind: 'sequence' }, 10_000],
  ['the usual Snowflake layout', 'usual', { kind: 'snowflake' }, 10_000],
  ['a sequence with a max', 'bounded', { kind: 'sequence', max: '2147483647' }, 1_000],
  ['a small layout', 'small', { kind: 'snowflake', layout: 'js-safe' }, 1_000],
])('the default size for %s fits its supply of IDs', async (_, name, spec, size) => {
  await node.create(name, spec);
  const buffer = await client.buffer(name, { maxAgeMs: 600_000 });
  expect(takeAll(buffer)).toHaveLength(size);
  expect(() => buffer.take()).toThrow(`raise minSize (${size})`);
  expect(buffer.take()).toBeGreaterThan(0n);
  buffer.close();
});

test("the default size is small under a token's rate, which other processes share", async () => {
  const token = 'limited-token-0123456789';
  const limited = await startNode({ args: ['--tokens', tokensFile({ name: 'shop', token, rate: 50_000 })] });
  const buffer = await clientOf(limited, { token }).buffer('default', { maxAgeMs: 600_000 });
  expect(buffer.available).toBe(1_000);
});

test('a burst that empties the buffer names minSize, and leaves IDs for the callers after it', async () => {
  const buffer = await sequenceBuffer('burst');
  const burst = () => Array.from({ length: 2_500 }, () => buffer.take());
  for (const expected of [1_001n, 1_051n]) {
    expect(burst).toThrow(/more IDs were taken at once .* minSize \(1000\)/);
    expect(buffer.take()).toBe(expected);
  }
});

test('IDs that fill promised and that expired are blamed on maxAgeMs, though refills came meanwhile', async () => {
  const buffer = await client.buffer('default', { maxAgeMs: 1_000 });
  await buffer.fill(50_000);
  await delay(1_010);
  await eventually(() => buffer.available > 0);
  expect(() => Array.from({ length: 50_000 }, () => buffer.take())).toThrow(/older than maxAgeMs \(1000\)/);
  buffer.close();
});

test('discard drops what the buffer holds, so that it obeys an advance', async () => {
  const buffer = await sequenceBuffer('advanced');
  buffer.take();
  await node.admin.call('AdvanceKeyspace', { name: 'advanced', past: '5000' });
  buffer.discard();
  expect(() => buffer.take()).toThrow(/its IDs were discarded; await fill/);
  expect(await buffer.next()).toBe(5_001n);
});

test('discard also drops a refill that is on its way', async () => {
  const buffer = await sequenceBuffer('refilling');
  takeAll(buffer);
  buffer.discard();
  // The first fetch ended at 1,100 with its spare, and the second at 2,100 or later.
  expect(await buffer.next()).toBeGreaterThan(2_100n);
});

test('fill makes room for a long loop without a pause', async () => {
  const buffer = await client.buffer();
  await buffer.fill(200_000);
  expectRising(Array.from({ length: 200_000 }, () => buffer.take()));
  expect(await failureOf(buffer.fill(1e9))).toMatchObject({ reason: 'INVALID_COUNT' });
  buffer.close();
});

test('many callers of next are all served, each ID once', async () => {
  const buffer = await sequenceBuffer('crowd', {}, { minSize: 10 });
  expect(new Set(await Promise.all(upTo(500).map(() => buffer.next())))).toEqual(new Set(upTo(500)));
});

test('a busy buffer grows, so that a million IDs cost few messages', async () => {
  const buffer = await sequenceBuffer('busy', {}, { minSize: 10 });
  const before = await requestsTo(node, 'Stream');
  let last = 0n;
  while (last < 1_000_000n) {
    await buffer.fill();
    for (let left = buffer.available; left > 0; left--) last = buffer.take();
  }
  expect((await requestsTo(node, 'Stream')) - before).toBeLessThan(100);
});

test('a quiet buffer stays small', async () => {
  const buffer = await sequenceBuffer('quiet', {}, { minSize: 100 });
  for (let i = 0; i < 5; i++) buffer.take();
  await delay(50);
  expect(await client.next('quiet')).toBe(111n);
});

test('take and takeNumber share one order, and takeNumber refuses IDs that may pass 2^53', async () => {
  const buffer = await sequenceBuffer('numbers', { max: '2147483647', step: '3' });
  expect([buffer.takeNumber(), buffer.take(), buffer.takeNumber(), buffer.takeNumber()]).toEqual([
    1,
    4n,
    7,
    10,
  ]);
  const unbounded = await sequenceBuffer('unbounded');
  expect(() => unbounded.takeNumber()).toThrow(withReason('WRONG_KIND'));
  expect(unbounded.take()).toBe(1n);
});

test('take alone reaches the last ID of a keyspace, and then says that it is used up', async () => {
  const buffer = await sequenceBuffer('ending', { max: '27' });
  const ids: bigint[] = [];
  await eventually(() => ids.push(...takeAll(buffer)) === 27);
  expect(ids).toEqual(upTo(27));
  await eventually(() => expect(() => buffer.take()).toThrow(withReason('KEYSPACE_EXHAUSTED')));
  expect(await failureOf(buffer.next())).toMatchObject({ code: 'OUT_OF_RANGE' });
  await node.admin.call('UpdateKeyspace', { spec: { name: 'ending', max: '28' } });
  expect(await buffer.next()).toBe(28n);
});

test('an ID that holds a time is never handed out after maxAgeMs, and an idle buffer renews itself', async () => {
  const buffer = await client.buffer('default', { maxAgeMs: 1_000 });
  buffer.take();
  // No refill can arrive while the thread is blocked.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1_010);
  expect(buffer.available).toBe(0);
  const idleSinceMs = Date.now();
  await delay(1_100);
  const id = await eventually(() => buffer.available > 0 && buffer.take());
  const { time } = await client.decode('default', id as bigint);
  expect(Date.parse(time as string)).toBeGreaterThan(idleSinceMs);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1_010);
  expect(() => buffer.take()).toThrow(withReason('BUFFER_EMPTY'));
  expect(() => buffer.take()).toThrow(/older than maxAgeMs \(1000\)/);
  buffer.close();
});

test('a buffer serves through an outage, and refills after it', async () => {
  const buffer = await sequenceBuffer('outage');
  await node.kill();
  const ids = takeAll(buffer);
  expect(ids).toHaveLength(1_000);
  await node.start();
  expectRising([...ids, await eventually(() => buffer.take())]);
});

test.each([
  ['strict', { kind: 'sequence', strict: true }, /strict order/],
  ['scrambled', { kind: 'sequence', max: '1000', scramble: true }, /text or scrambled/],
  ['uuid', { kind: 'uuid' }, /text or scrambled/],
])('a %s keyspace cannot be buffered', async (name, spec, why) => {
  await node.create(name, spec);
  expect(await failureOf(client.buffer(name))).toMatchObject({
    reason: 'WRONG_KIND',
    message: expect.stringMatching(why),
  });
});

test.each([{ minSize: 0 }, { minSize: 1.5 }, { maxAgeMs: 999 }])(
  'the options %j are refused',
  async (options) => {
    expect(await failureOf(client.buffer('default', options))).toMatchObject({ reason: 'INVALID_REQUEST' });
  },
);

test('a buffer closes with its client', async () => {
  const own = clientOf(node);
  const buffer = await own.buffer();
  buffer.take();
  own.close();
  expect(() => buffer.take()).toThrow(withReason('CLIENT_CLOSED'));
  expect(await failureOf(buffer.next())).toMatchObject({ reason: 'CLIENT_CLOSED' });
});
