import { once } from 'node:events';
import { promisify } from 'node:util';
import { status } from '@grpc/grpc-js';
import { type NodeProcess, ownerOf, startCluster } from '../support/nodes';
import { cleanUp } from '../support/process';
import { type PlainStub, plainStub, refusalOf } from '../support/stub';
import { openStore, partsOf, reservedOf, SEQUENCE, settled, take } from './fixtures';
import { descentsIn, gapsIn, repeatsIn } from './load';
import { healthStub, reflect } from './standard-services';

let nodes: NodeProcess[];
let stubs: PlainStub[];
let connectString: string;

beforeAll(async () => {
  ({ nodes, connectString } = await startCluster());
  stubs = nodes.map(({ address }) => plainStub(address));
  await nodes[0].create('uuids', { kind: 'uuid' });
  await nodes[0].create('slow', { kind: 'snowflake', layout: 'time:41,worker:10,sequence:2' });
  await settled();
});
afterAll(cleanUp);

const expand = (ranges: { first: string; count: number; step: string }[]) =>
  ranges.flatMap(({ first, count, step }) =>
    Array.from({ length: count }, (_, i) => BigInt(first) + BigInt(i) * BigInt(step)),
  );

describe('Next', () => {
  test.each([
    [0, 1],
    [1, 1],
    [4097, 4097],
    [100_000, 100_000],
  ])('a count of %i gives %i rising Snowflake IDs', async (count, length) => {
    const ids = await stubs[0].next('default', count);
    expect(ids.length).toBe(length);
    expect(descentsIn([0n, ...ids])).toEqual([]);
  });

  test('each node stamps its IDs with the time and a worker ID of its own', async () => {
    const startMs = Date.now();
    const parts = (await Promise.all(stubs.map((stub) => stub.next('default')))).map(([id]) => partsOf(id));
    expect(new Set(parts.map(({ worker }) => worker)).size).toBe(3);
    for (const { timeMs } of parts) {
      expect(timeMs).toBeGreaterThan(startMs - 1_000);
      expect(timeMs).toBeLessThan(Date.now() + 1_100);
    }
  });

  test('keyspaces of one layout do not collide with each other', async () => {
    await nodes[0].create('twin', { kind: 'snowflake' });
    const calls = ['default', 'twin', 'default', 'twin'].map((name) => stubs[0].next(name, 10_000));
    expect(repeatsIn((await Promise.all(calls)).flat())).toEqual([]);
  });

  test('a sequence goes from its start by its step to its max, on every node as soon as it is made', async () => {
    await nodes[0].create('stepped', { ...SEQUENCE, start: 100, step: 7, max: 130 });
    expect(await take(nodes[1], 'stepped', 2)).toEqual([100, 107]);
    expect(await take(nodes[2], 'stepped', 2)).toEqual([114, 121]);
    expect(await take(nodes[0], 'stepped')).toEqual([128]);
    for (const stub of stubs) {
      expect(await refusalOf(stub.next('stepped'))).toEqual({
        code: 'OUT_OF_RANGE',
        reason: 'KEYSPACE_EXHAUSTED',
        message: expect.stringContaining('idmint keyspace update stepped --max'),
      });
    }
  });

  test('a sequence ends on the highest 64-bit ID and does not wrap', async () => {
    const top = 2n ** 63n - 1n;
    await nodes[0].create('top', { ...SEQUENCE, start: `${top - 1n}` });
    expect((await stubs[1].next('top', 2)).map(String)).toEqual([`${top - 1n}`, `${top}`]);
    expect(await refusalOf(stubs[1].next('top'))).toMatchObject({ code: 'OUT_OF_RANGE' });
  });

  test('after refused calls, the next good one gets what it would have got', async () => {
    await nodes[0].create('ten', { ...SEQUENCE, max: 10 });
    for (const [i, stub] of stubs.entries()) {
      expect(await refusalOf(stub.next('ten', -1))).toMatchObject({ code: 'INVALID_ARGUMENT' });
      expect(await refusalOf(stub.next('ten', 100_001))).toMatchObject({ code: 'INVALID_ARGUMENT' });
      expect(await refusalOf(stub.next('ten', 11 - i))).toMatchObject({ code: 'OUT_OF_RANGE' });
      expect(await take(nodes[i], 'ten')).toEqual([i + 1]);
    }
    expect(await take(nodes[0], 'ten', 7)).toEqual([4, 5, 6, 7, 8, 9, 10]);
  });

  test('a call for more than is left does not take the calls beside it down', async () => {
    await nodes[0].create('shared', { ...SEQUENCE, max: 30 });
    const calls = stubs.flatMap((stub) =>
      [5, 31, 5].map((count) => stub.next('shared', count).catch(() => [])),
    );
    const answers = await Promise.all(calls);
    expect(answers.map(({ length }) => length)).toEqual([5, 0, 5, 5, 0, 5, 5, 0, 5]);
    expect(gapsIn(answers.flat())).toEqual([]);
  });

  test('1,000 callers at once are all served from segments of 100', async () => {
    await nodes[0].create('burst', { ...SEQUENCE, max: 10_000 });
    const owner = stubs[nodes.indexOf(await ownerOf(nodes, 'burst'))];
    const first = await owner.next('burst');
    expect(await reservedOf(await openStore(connectString), 'burst')).toBeLessThanOrEqual(101);
    const answers = await Promise.all(Array.from({ length: 1_000 }, () => owner.next('burst')));
    expect(answers.flat()).toHaveLength(1_000);
    expect(gapsIn([...first, ...answers.flat()])).toEqual([]);
  });
});

describe('Reserve', () => {
  test('Snowflake ranges hold the count, and lie between the IDs before and after them', async () => {
    const before = await stubs[0].next('default');
    const ids = expand((await stubs[0].call('Reserve', { keyspace: 'default', count: 20_000 })).ranges);
    expect(ids.length).toBe(20_000);
    expect(descentsIn([...before, ...ids, ...(await stubs[0].next('default'))])).toEqual([]);
  });

  test('ten million IDs of a sequence come as one range, through any node', async () => {
    await nodes[0].create('bulk', { ...SEQUENCE, start: 5, step: 10 });
    for (const [i, stub] of stubs.entries()) {
      expect(await stub.call('Reserve', { keyspace: 'bulk', count: 10_000_000 })).toEqual({
        ranges: [{ first: `${5 + i * 100_000_000}`, count: 10_000_000, step: '10' }],
      });
    }
    expect(await take(nodes[0], 'bulk')).toEqual([300_000_005]);
  });
});

describe('Stream', () => {
  test('each request gets its answer, a refusal ends nothing, and the stream ends after the last', async () => {
    await nodes[0].create('streamed', SEQUENCE);
    const stream = stubs[0].stream();
    stream.write({ requestId: 1, keyspace: 'absent' });
    const [refused] = await once(stream, 'data');
    stream.pause();
    stream.write({ requestId: 2, keyspace: 'streamed', count: 2 });
    stream.write({ requestId: 3, keyspace: 'streamed', count: -1 });
    stream.write({ requestId: 4, keyspace: 'uuids' });
    stream.end({ requestId: 5, keyspace: 'streamed', count: 50, form: 'FORM_RANGES' });
    const rest = (await stream.toArray()).sort((a, b) => a.requestId - b.requestId);
    expect([refused, ...rest]).toMatchObject([
      { requestId: 1, ids: [], refusal: { code: status.NOT_FOUND, reason: 'KEYSPACE_NOT_FOUND' } },
      { requestId: 2, ids: ['1', '2'], refusal: null },
      { requestId: 3, ids: [], refusal: { code: status.INVALID_ARGUMENT, reason: 'INVALID_COUNT' } },
      { requestId: 4, textIds: [expect.stringMatching(/^[\da-f-]{36}$/)] },
      { requestId: 5, ranges: [{ first: '3', count: 50, step: '1' }] },
    ]);
  });

  test('more requests than the node reads at once are all answered', async () => {
    const stream = stubs[1].stream();
    for (let requestId = 1; requestId <= 2_500; requestId++) stream.write({ requestId, keyspace: 'default' });
    const answers = await stream.end().toArray();
    expect(new Set(answers.map(({ requestId }) => requestId)).size).toBe(2_500);
    expect(new Set(answers.flatMap(({ ids }) => ids)).size).toBe(2_500);
  });
});

describe('Decode', () => {
  test("any node gives the fields of another's Snowflake ID", async () => {
    const [id] = await stubs[0].next('default');
    expect(await stubs[1].call('Decode', { keyspace: 'default', id: `${id}` })).toEqual({
      kind: 'snowflake',
      time: new Date(partsOf(id).timeMs).toISOString(),
      worker: partsOf(id).worker,
      sequence: Number(id % 4096n),
      fallback: false,
    });
  });

  test("a sequence's ID gives its position, and one between two steps is refused", async () => {
    await nodes[0].create('fives', { ...SEQUENCE, start: 10, step: 5 });
    const decode = (id: string) => stubs[2].call('Decode', { keyspace: 'fives', id });
    expect(await decode('25')).toEqual({ kind: 'sequence', index: '3' });
    expect(await refusalOf(decode('26'))).toMatchObject({ code: 'INVALID_ARGUMENT', reason: 'INVALID_ID' });
  });
});

test.each([
  ['Next', { keyspace: '' }, 'INVALID_ARGUMENT', 'INVALID_NAME'],
  ['Next', { keyspace: '../cluster' }, 'INVALID_ARGUMENT', 'INVALID_NAME'],
  ['Next', { keyspace: 'x'.repeat(65) }, 'INVALID_ARGUMENT', 'INVALID_NAME'],
  ['Next', { keyspace: 'Default' }, 'NOT_FOUND', 'KEYSPACE_NOT_FOUND'],
  ['Next', { keyspace: 'default', count: -1 }, 'INVALID_ARGUMENT', 'INVALID_COUNT'],
  ['Next', { keyspace: 'default', count: 100_001 }, 'INVALID_ARGUMENT', 'INVALID_COUNT'],
  ['Next', { keyspace: 'slow', count: 8_001 }, 'INVALID_ARGUMENT', 'INVALID_COUNT'],
  ['Next', { keyspace: 'default', shardKey: 1 }, 'INVALID_ARGUMENT', 'INVALID_REQUEST'],
  ['Reserve', { keyspace: 'default', count: 10_000_001 }, 'INVALID_ARGUMENT', 'INVALID_COUNT'],
  ['Reserve', { keyspace: 'uuids' }, 'INVALID_ARGUMENT', 'WRONG_KIND'],
  ['Reserve', { keyspace: 'absent' }, 'NOT_FOUND', 'KEYSPACE_NOT_FOUND'],
  ['Decode', { keyspace: 'absent', id: '1' }, 'NOT_FOUND', 'KEYSPACE_NOT_FOUND'],
  ['Decode', { keyspace: 'default', id: '-1' }, 'INVALID_ARGUMENT', 'INVALID_ID'],
  ['Decode', { keyspace: 'default', id: `${2n ** 63n}` }, 'INVALID_ARGUMENT', 'INVALID_ID'],
])('%s of %j is %s, for the reason %s', async (method, request, code, reason) => {
  expect(await refusalOf(stubs[0].call(method, request))).toMatchObject({ code, reason });
});

describe('the standard services', () => {
  test('health is SERVING for the server and for IdService, and knows no other name', async () => {
    const stub = healthStub(nodes[0].address);
    const check = promisify(stub.Check.bind(stub));
    expect(await check({ service: '' })).toEqual({ status: 'SERVING' });
    expect(await check({ service: 'idmint.v1.IdService' })).toEqual({ status: 'SERVING' });
    await expect(check({ service: 'other' })).rejects.toMatchObject({ code: status.NOT_FOUND });
  });

  test.each(['v1', 'v1alpha'])('reflection %s lists the services and describes them', async (version) => {
    const ask = (request: object) => reflect(nodes[0].address, request, version);
    expect((await ask({ listServices: '' })).listServicesResponse.service).toEqual(
      expect.arrayContaining(
        ['idmint.v1.IdService', 'idmint.v1.AdminService', 'grpc.health.v1.Health'].map((name) => ({ name })),
      ),
    );
    const { fileDescriptorResponse } = await ask({ fileContainingSymbol: 'idmint.v1.IdService' });
    expect(fileDescriptorResponse.fileDescriptorProto.join()).toContain('ReserveRequest');
  });
});
