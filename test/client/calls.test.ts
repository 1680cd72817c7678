import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { IdmintClient } from '../../dist/client';
import { type NodeProcess, newNode, startNode } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { clientOf, expectRising, failureOf, proxyTo, requestsTo, upTo } from './support';

let node: NodeProcess;
let client: IdmintClient;

beforeAll(async () => {
  node = await startNode();
  client = clientOf(node);
  await node.create('uuids', { kind: 'uuid' });
  await node.create('sharded', { kind: 'code', template: 'A{shard:2}-{counter:6}', shards: 16 });
});
afterAll(cleanUp);

async function sequence(name: string, spec = {}) {
  await node.create(name, { kind: 'sequence', ...spec });
  return name;
}

describe('results', () => {
  test('next and nextMany give rising bigints with a fresh time', async () => {
    const beforeMs = Date.now();
    const ids = [await client.next(), ...(await client.nextMany('default', 100_000))];
    expect(ids).toHaveLength(100_001);
    expect(typeof ids[0]).toBe('bigint');
    expectRising(ids);
    const { time } = await client.decode('default', ids[0]);
    expect(Date.parse(time as string)).toBeGreaterThan(beforeMs - 100);
    expect(Date.parse(time as string)).toBeLessThan(Date.now() + 1_100);
  });

  test('every digit of an ID above 2^53 survives each method', async () => {
    const first = 2n ** 63n - 99n;
    const big = await sequence('big', { start: `${first}`, step: '2' });
    expect(await client.next(big)).toBe(first);
    expect(await client.nextMany(big, 2)).toEqual([first + 2n, first + 4n]);
    expect(await client.nextText(big)).toBe(`${first + 6n}`);
    expect(await client.nextManyText(big, 1)).toEqual([`${first + 8n}`]);
    expect(await client.reserve(big, 5)).toEqual([{ first: first + 10n, count: 5, step: 2n }]);
    expect((await client.buffer(big)).take()).toBe(first + 20n);
    expect(await client.decode(big, first + 2n)).toEqual({ kind: 'sequence', index: '1' });
    expect(await failureOf(client.decode(big, Number(first)))).toMatchObject({ reason: 'INVALID_REQUEST' });
  });

  test('a scrambled sequence, which has no ranges, is exact as well', async () => {
    const mixed = await sequence('mixed', {
      start: `${2n ** 60n}`,
      max: `${2n ** 60n + 99n}`,
      scramble: true,
    });
    const ids = await client.nextMany(mixed, 100);
    expect(new Set(ids)).toEqual(new Set(upTo(99, 0).map((i) => i + 2n ** 60n)));
  });

  test('nextText and nextManyText give codes and UUIDs, by shard key', async () => {
    const codes = await Promise.all(
      [35, 4n, '35'].map((shardKey) => client.nextText('sharded', { shardKey })),
    );
    expect(codes.map((code) => code.slice(0, 3))).toEqual(['A03', 'A04', 'A03']);
    expect(await client.decode('sharded', codes[1])).toMatchObject({ kind: 'code', shard: 4 });
    expect(new Set(await client.nextManyText('uuids', 100_000)).size).toBe(100_000);
  });

  test('reserve gives millions of IDs as a few ranges', async () => {
    const ranges = await client.reserve(await sequence('bulk'), 10_000_000);
    expect(ranges).toEqual([{ first: 1n, count: 10_000_000, step: 1n }]);
  });

  test('nextNumber serves keyspaces that stay below 2^53', async () => {
    await node.create('safe', { kind: 'snowflake', layout: 'js-safe' });
    expect(Number.isSafeInteger(await client.nextNumber('safe'))).toBe(true);
    const small = await sequence('small', { max: `${Number.MAX_SAFE_INTEGER}` });
    expect([await client.nextNumber(small), await client.nextNumber(small)]).toEqual([1, 2]);
  });

  test('nextNumber refuses a keyspace that may pass 2^53 one day, and uses up no ID', async () => {
    const open = await sequence('open', { max: `${2n ** 53n}` });
    for (const keyspace of [open, open, 'default', 'uuids']) {
      expect(await failureOf(client.nextNumber(keyspace))).toMatchObject({ reason: 'WRONG_KIND' });
    }
    expect(await client.next(open)).toBe(1n);
  });

  test('nextNumber never rounds, even just after the max was raised', async () => {
    const max = Number.MAX_SAFE_INTEGER;
    const edge = await sequence('edge', { start: `${max}`, max: `${max}` });
    expect(await client.nextNumber(edge)).toBe(max);
    await node.admin.call('UpdateKeyspace', { spec: { name: edge, max: `${2n ** 60n}` } });
    expect(await failureOf(client.nextNumber(edge))).toMatchObject({ reason: 'WRONG_KIND' });
  });
});

describe('merging', () => {
  test('a thousand callers at once cost one message', async () => {
    const merged = await sequence('merged');
    await client.next(merged);
    const before = await requestsTo(node, 'Stream');
    expect(await Promise.all(upTo(1_000).map(() => client.next(merged)))).toEqual(upTo(1_001, 2));
    expect((await requestsTo(node, 'Stream')) - before).toBe(1);
  });

  test('nothing is fetched ahead: two callers who take turns count without a gap', async () => {
    const shared = await sequence('shared');
    const stub = plainStub(node.address);
    const ids: bigint[] = [];
    for (let i = 0; i < 10; i++) ids.push(await client.next(shared), ...(await stub.next(shared)));
    expect(ids).toEqual(upTo(20));
  });

  test('at the end of a keyspace merged callers get all that is left', async () => {
    const few = await sequence('few', { max: '7' });
    const outcomes = await Promise.all(upTo(50).map(() => client.next(few).catch(({ reason }) => reason)));
    expect(outcomes).toEqual([...upTo(7), ...Array(43).fill('KEYSPACE_EXHAUSTED')]);
  });
});

describe('errors', () => {
  test.each<[string, () => Promise<unknown>, string, string]>([
    ['an unknown keyspace', () => client.next('nowhere'), 'NOT_FOUND', 'KEYSPACE_NOT_FOUND'],
    ['decoding in one', () => client.decode('nowhere', 1), 'NOT_FOUND', 'KEYSPACE_NOT_FOUND'],
    ['a bad name', () => client.nextText('sharded 35'), 'INVALID_ARGUMENT', 'INVALID_NAME'],
    ['a count of 0', () => client.nextMany('default', 0), 'INVALID_ARGUMENT', 'INVALID_COUNT'],
    [
      'a count past the limit',
      () => client.nextMany('default', 100_001),
      'INVALID_ARGUMENT',
      'INVALID_COUNT',
    ],
    ['a fractional count', () => client.reserve('default', 1.5), 'INVALID_ARGUMENT', 'INVALID_COUNT'],
    ['text as a number', () => client.next('uuids'), 'INVALID_ARGUMENT', 'WRONG_KIND'],
    ['text as ranges', () => client.reserve('uuids', 2), 'INVALID_ARGUMENT', 'WRONG_KIND'],
    ['no shard key', () => client.nextText('sharded'), 'INVALID_ARGUMENT', 'INVALID_REQUEST'],
    [
      'a negative one',
      () => client.nextText('sharded', { shardKey: -1 }),
      'INVALID_ARGUMENT',
      'INVALID_REQUEST',
    ],
    ['a bad ID', () => client.decode('default', 'abc'), 'INVALID_ARGUMENT', 'INVALID_ID'],
    ['a bad timeout', () => client.next('default', { timeoutMs: 0 }), 'INVALID_ARGUMENT', 'INVALID_REQUEST'],
    [
      'a bad signal',
      () => client.next('default', { signal: {} as AbortSignal }),
      'INVALID_ARGUMENT',
      'INVALID_REQUEST',
    ],
  ])('%s is refused with a code and a reason, and the next call works', async (_, call, code, reason) => {
    expect(await failureOf(call())).toMatchObject({ code, reason });
    expect(await client.next()).toBeGreaterThan(0n);
  });

  test.each([
    { servers: [] },
    { servers: 'http://x' },
    { timeoutMs: -1 },
    { timeoutMs: '5' },
    { token: 'a b' },
  ])('the options %j are refused at once', (options) => {
    const refused = expect.objectContaining({ reason: 'INVALID_REQUEST' });
    expect(() => new IdmintClient({ servers: node.address, ...(options as object) })).toThrow(refused);
  });

  test('a refused token is not retried, and a token function is asked again', async () => {
    const tokens = join(tempDirectory(), 'tokens.yaml');
    const good = 'a-token-that-is-long-enough';
    writeFileSync(tokens, JSON.stringify([{ name: 'app', token: good }]));
    let token = 'a-token-that-nobody-knows';
    const guarded = clientOf(await startNode({ args: ['--tokens', tokens] }), { token: () => token });
    expect(await failureOf(guarded.next())).toMatchObject({ code: 'UNAUTHENTICATED' });
    token = good;
    expect(await guarded.next()).toBeGreaterThan(0n);
  });
});

describe('waiting', () => {
  const everyCall = (to: IdmintClient, options: object) => [
    to.next('default', options),
    to.nextMany('default', 2, options),
    to.nextNumber('unasked', options),
    to.nextText('uuids', options),
    to.reserve('default', 2, options),
    to.decode('default', 1, options),
  ];
  const reasonsOf = async (calls: Promise<unknown>[]) =>
    new Set((await Promise.all(calls.map(failureOf))).map(({ reason }) => reason));

  async function stalledClient() {
    const proxy = await proxyTo(node.port);
    proxy.hold();
    return { proxy, stalled: clientOf(proxy, { timeoutMs: 600_000 }) };
  }

  test('every method ends at its deadline while the node says nothing', async () => {
    const { proxy, stalled } = await stalledClient();
    expect(await reasonsOf(everyCall(stalled, { timeoutMs: 50 }))).toEqual(new Set(['DEADLINE_EXCEEDED']));
    proxy.release();
    expect(await stalled.next()).toBeGreaterThan(0n);
  });

  test('a signal ends every method, before the call or during it, and no other call', async () => {
    const { proxy, stalled } = await stalledClient();
    const abort = new AbortController();
    const other = stalled.next();
    const reasons = reasonsOf(everyCall(stalled, { signal: abort.signal }));
    await eventually(() => proxy.accepted > 0);
    abort.abort();
    expect(await reasons).toEqual(new Set(['CANCELLED']));
    expect(await reasonsOf(everyCall(stalled, { signal: abort.signal }))).toEqual(new Set(['CANCELLED']));
    proxy.release();
    expect(await other).toBeGreaterThan(0n);
  });

  test('close fails the calls under way and all later ones, and ends the connection', async () => {
    const { proxy, stalled } = await stalledClient();
    const reasons = reasonsOf(everyCall(stalled, {}));
    await eventually(() => proxy.accepted > 0);
    stalled.close();
    expect(await reasons).toEqual(new Set(['CLIENT_CLOSED']));
    expect(await reasonsOf(everyCall(stalled, {}))).toEqual(new Set(['CLIENT_CLOSED']));
    await eventually(() => proxy.connections === 0);
  });

  test('a call waits for a server that starts later, or says what it could not reach', async () => {
    const late = await newNode();
    const patient = clientOf(late, { timeoutMs: 50_000 });
    const waiting = patient.next();
    expect(await failureOf(clientOf(late, { waitForReady: false }).next())).toMatchObject({
      reason: 'NODE_UNREACHABLE',
      message: expect.stringContaining(late.address),
    });
    await eventually(async () => {
      const { message } = await failureOf(patient.next('default', { timeoutMs: 100 }));
      expect(message).toMatch(`no answer in time: no idmint server answers at ${late.address}`);
    });
    await late.start();
    expect(await waiting).toBeGreaterThan(0n);
  });

  test('without waitForReady each given address is still tried', async () => {
    const hasty = clientOf([await newNode(), await newNode(), node], { waitForReady: false });
    expect(await hasty.next()).toBeGreaterThan(0n);
  });
});
