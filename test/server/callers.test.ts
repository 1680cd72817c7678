import { writeFileSync } from 'node:fs';
import { IdmintClient } from '../../dist/client';
import { AdminClient } from '../../dist/client/admin-client';
import { byLabel, samplesOf } from '../monitoring/helpers';
import { idmint, type NodeProcess, ownerOf } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { respClient, times } from '../support/resp';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import {
  ADMIN,
  ADMIN_ENTRY,
  asker,
  bearer,
  httpCall,
  outcomeOf,
  SERVED,
  startGuardedPair,
  tokensFile,
} from './fixtures';

const tokenOf = (name: string) => `the-token-of-${name}-0123`;
const entry = (name: string, rest: object = {}) => ({ name, token: tokenOf(name), ...rest });
/** A test that asks for a whole second's worth again and again is refused soon, however slow the machine is. */
const RATE = 1_000;
const LIMITED = [
  'unary',
  'reserve',
  'stream',
  'batch',
  'http',
  'redis',
  'large',
  'failing',
  'client',
  'buffer',
];
const ENTRIES = [
  ADMIN_ENTRY,
  entry('shop'),
  entry('prometheus', { rights: ['monitor'] }),
  entry('maker', { rights: ['issue', 'create'], keyspaces: ['app.*'] }),
  entry('leaf', { rate: 1 }),
  ...LIMITED.map((name) => entry(name, { rate: RATE })),
  ...Array.from({ length: 10_000 }, (_, i) => entry(`tenant-${i}`, { rate: RATE })),
];

let file: string;
let nodes: NodeProcess[];
let owner: NodeProcess;
let other: NodeProcess;
beforeAll(async () => {
  file = tokensFile(...ENTRIES);
  ({ nodes } = await startGuardedPair(
    { args: ['--tokens', file, '--leaf-api'], redis: true },
    { token: ADMIN },
  ));
  await nodes[0].create('orders', { kind: 'sequence' });
  await nodes[0].create('tiny', { kind: 'sequence', max: '1' });
  owner = await ownerOf(nodes, 'orders');
  other = nodes.find((node) => node !== owner);
});
afterAll(cleanUp);

const stubOf = (name: string, node = other) => plainStub(node.address, { headers: bearer(tokenOf(name)) });
const post = (name: string, path: string) =>
  httpCall(other, path, { method: 'POST', headers: bearer(tokenOf(name)) });

function clientOf(name: string) {
  const client = new IdmintClient({ servers: owner.address, token: tokenOf(name), timeoutMs: 60_000 });
  onCleanUp(() => client.close());
  return client;
}

async function redisOf(name: string) {
  const redis = respClient(other.redisPort);
  await redis.ask(`AUTH ${tokenOf(name)}`);
  return redis;
}

async function countsOn(node: NodeProcess) {
  const { body } = await httpCall(node, '/metrics', { headers: bearer(tokenOf('prometheus')) });
  return byLabel(samplesOf(body), 'idmint_caller_ids_issued_total');
}

const issuedTo = async (caller: string) =>
  (await owner.status()).callers.find(({ name }) => name === caller)?.issued;

describe('the count of IDs by caller', () => {
  test('has every interface, counts a forwarded call once, and leaves failed calls out', async () => {
    const stub = stubOf('shop');
    await stub.next('orders', 1);
    await stub.call('Reserve', { keyspace: 'orders', count: 50_000 });
    await asker(stub)('orders', 300);
    await stub.call('Batch', { calls: [{ keyspace: 'default', count: 20 }, { keyspace: 'absent' }] });
    await post('shop', '/v1/keyspaces/orders/ids?count=4000');
    await post('shop', '/api/segment/get/orders');
    await (await redisOf('shop')).ask('INCR orders', 'INCRBY orders 5');
    expect(await outcomeOf(stub.next('tiny', 2))).toBe('KEYSPACE_EXHAUSTED');
    await stubOf('shop', owner).next('orders', 600);
    expect([(await countsOn(other)).shop, (await countsOn(owner)).shop]).toEqual([54_328, 600]);
    expect(await issuedTo('shop')).toBe('54928');
  });

  test('names only the 20 busiest of 10,000 callers', async () => {
    for (let i = 0; i < 30; i++)
      await post(`tenant-${9_000 + i}`, `/v1/keyspaces/default/ids?count=${i < 15 ? 1 : 900}`);
    const { callers } = await owner.status();
    for (const names of [Object.keys(await countsOn(other)), callers.map(({ name }) => name)]) {
      expect(names).toHaveLength(20);
      expect(names).toEqual(expect.arrayContaining(['tenant-9015', 'tenant-9029']));
    }
  });
});

describe('a rate', () => {
  const calls = { keyspace: 'orders', count: RATE };
  const fromUnary = (call: Promise<unknown>) =>
    call.then(
      () => undefined,
      ({ code, metadata, details }) => [
        code,
        metadata.get('idmint-reason')[0],
        Number(metadata.get('grpc-retry-pushback-ms')[0]),
        details,
      ],
    );
  const fromRefusal = (refusal) =>
    refusal && [refusal.code, refusal.reason, refusal.retryAfterMs, refusal.message];

  test.each([
    ['unary', (stub) => fromUnary(stub.call('Next', calls))],
    ['reserve', (stub) => fromUnary(stub.call('Reserve', calls))],
    [
      'batch',
      async (stub) => fromRefusal((await stub.call('Batch', { calls: [calls, calls] })).answers[1].refusal),
    ],
    [
      'stream',
      async (stub) => {
        const answers = await stub
          .stream()
          .on('error', () => {})
          .end(calls)
          .toArray();
        return fromRefusal(answers[0].refusal);
      },
    ],
  ])('refuses a gRPC call (%s), and says when to try again', async (name, ask) => {
    const stub = stubOf(name);
    const [code, reason, waitMs, message] = await eventually(async () => (await ask(stub)) ?? false);
    expect([code, reason]).toEqual([8, 'RATE_LIMITED']);
    expect(message).toBe(`"${name}" may draw 1,000 IDs a second from each node; try again in ${waitMs} ms`);
  });

  test.each([
    ['http', `/v1/keyspaces/orders/ids?count=${RATE}`],
    ['leaf', '/api/segment/get/orders'],
  ])('refuses an HTTP call (%s) with 429 and Retry-After', async (name, path) => {
    const { status, headers, body } = await eventually(async () => {
      const response = await post(name, path);
      return response.status !== 200 && response;
    });
    expect([status, headers['retry-after']]).toEqual([429, '1']);
    expect(JSON.parse(body).error).toMatchObject({
      reason: 'RATE_LIMITED',
      retryAfterMs: expect.any(Number),
    });
  });

  test("is shared by a caller's connections, and serves a Redis pipeline as far as it goes", async () => {
    const connections = await Promise.all(times(20, 'redis').map(redisOf));
    const startMs = performance.now();
    const replies = await Promise.all(connections.map((redis) => redis.ask(...times(500, 'INCR orders'))));
    const allowed = RATE + (RATE * (performance.now() - startMs)) / 1000;
    const refused = replies.flat().filter((reply) => typeof reply !== 'bigint');
    expect(10_000 - refused.length).toBeGreaterThanOrEqual(RATE);
    expect(10_000 - refused.length).toBeLessThanOrEqual(allowed);
    expect(refused[0]).toMatch(/^-TRYAGAIN RATE_LIMITED: .*try again in \d+ ms$/);
  });

  test('refuses for good a call that is larger than the rate, and takes nothing for it', async () => {
    const client = clientOf('large');
    await expect(client.reserve('orders', RATE + 1)).rejects.toMatchObject({
      reason: 'INVALID_COUNT',
      message: expect.stringContaining('one call cannot have 1001'),
    });
    expect(await stubOf('large', owner).next('orders', RATE)).toHaveLength(RATE);
  });

  test('is not used up by calls that fail', async () => {
    const stub = stubOf('failing');
    for (const keyspace of ['tiny', 'tiny', 'absent', 'default'])
      expect(
        await outcomeOf(
          stub.call('Next', { keyspace, count: RATE, scope: keyspace === 'default' ? 'a' : undefined }),
        ),
      ).toMatch(/^KEYSPACE_|^INVALID_SCOPE/);
    expect(await stub.next('orders', RATE)).toHaveLength(RATE);
  });

  test('makes the TypeScript client wait, also for merged calls that are larger than the rate together', async () => {
    const client = clientOf('client');
    const startMs = performance.now();
    const ids = await Promise.all(times(150, 10).map((count) => client.nextMany('orders', count)));
    expect(new Set(ids.flat()).size).toBe(1_500);
    expect(performance.now() - startMs).toBeGreaterThanOrEqual(500);
  });

  test('lets a buffer fill that would like to hold more', async () => {
    const buffer = await clientOf('buffer').buffer('orders', { minSize: 5 * RATE });
    expect(buffer.available).toBe(RATE);
  });

  test('follows the file on a connection that is open, and the count goes on', async () => {
    const ask = asker(stubOf('tenant-1'));
    expect([await ask('orders', 2 * RATE), await ask('orders', RATE)]).toEqual(['INVALID_COUNT', SERVED]);
    writeFileSync(file, JSON.stringify(ENTRIES.slice(0, 4).concat(entry('tenant-1'))));
    await eventually(async () => (await ask('orders', 2 * RATE)) === SERVED, { timeoutMs: 30_000 });
    expect(await issuedTo('tenant-1')).toBe(`${3 * RATE}`);
  });
});

describe('the right create', () => {
  const call = (method: string, request: object) =>
    outcomeOf(
      new AdminClient({ servers: other.address, token: tokenOf('maker') }).call(
        method as never,
        request as never,
      ),
    );
  const spec = { name: 'app.orders', kind: 'sequence', max: '1000' };

  test('makes keyspaces under its prefix, and may declare them again', async () => {
    expect(await call('PreviewKeyspace', { spec })).toBe(SERVED);
    expect(await call('CreateKeyspace', { spec })).toBe(SERVED);
    expect(await call('ApplyKeyspaces', { specs: [spec, { name: 'app.keys', kind: 'snowflake' }] })).toBe(
      SERVED,
    );
    expect(await stubOf('maker').next('app.orders')).toEqual([1n]);
  });

  test.each([
    ['CreateKeyspace', { spec: { ...spec, name: 'outside' } }],
    ['CreateKeyspace', { spec: { ...spec, name: 'app.new', continues: 'app.orders' } }],
    ['CreateKeyspace', { spec: { ...spec, name: 'app.new', counter: 'redis/key' } }],
    ['CreateKeyspace', { spec: { name: 'app.new', kind: 'snowflake', workers: '0-9' } }],
    [
      'ApplyKeyspaces',
      {
        specs: [
          { ...spec, name: 'app.new' },
          { ...spec, max: '2000' },
        ],
      },
    ],
    ['UpdateKeyspace', { spec: { ...spec, max: '2000' } }],
    ['AdvanceKeyspace', { name: 'app.orders', past: '5' }],
    ['RetireKeyspace', { name: 'app.orders' }],
    ['DeleteKeyspace', { name: 'app.keys' }],
    ['GetStatus', {}],
  ])('does not open %s with %j', async (method, request) => {
    expect(await call(method, request)).toBe('NOT_ALLOWED');
    expect(await outcomeOf(owner.admin.call('GetKeyspace', { name: 'app.new' }))).toBe('KEYSPACE_NOT_FOUND');
  });
});

test('the right monitor opens the status and its page, and nothing that changes or draws', async () => {
  const token = tokenOf('prometheus');
  const { stdout } = await idmint(['status', '--server', other.address, '--token', token]);
  expect(stdout).toMatch(/^CALLER +RATE +IDS\nshop +\S+\/s +54,928$/m);
  expect((await httpCall(other, '/', { headers: bearer(token) })).status).toBe(200);
  const admin = new AdminClient({ servers: other.address, token });
  const refused = [
    admin.call('RetireKeyspace', { name: 'orders' }),
    admin.call('CreateKeyspace', { spec: { name: 'new', kind: 'uuid' } }),
    admin.call('ListLedger', { name: 'orders' }),
    stubOf('prometheus').next('orders'),
  ];
  expect(await Promise.all(refused.map(outcomeOf))).toEqual(times(4, 'NOT_ALLOWED'));
});
