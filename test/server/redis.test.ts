import { buffer } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { encode, numbers, respClient, socketTo, times, untilHangUp } from '../support/resp';
import { plainStub } from '../support/stub';
import { ADMIN, ADMIN_ENTRY, outcomeOf, SERVED, signIn, tokensFile } from './fixtures';

const SEQUENCE = { kind: 'sequence' };
const SCOPED = { kind: 'sequence', scoped: true };
const matching = expect.stringMatching;

let node: NodeProcess;
let ask: ReturnType<typeof respClient>['ask'];

beforeAll(async () => {
  node = await startNode({ redis: true });
  ({ ask } = respClient(node.redisPort));
});
afterAll(cleanUp);

test.each([
  ['plain', SEQUENCE, 'plain'],
  ['strict', { ...SEQUENCE, strict: true }, 'strict'],
  ['chat', SCOPED, 'chat:42:seq'],
])('the commands of a pipeline take effect in order on a %s counter', async (name, spec, key) => {
  await node.create(name, spec);
  const [incr, get] = [`INCR ${key}`, `GET ${key}`];
  expect(
    await ask(
      get,
      incr,
      incr,
      get,
      get,
      `INCRBY ${key} 5000`,
      'PING',
      incr,
      `NEXT ${key} 2`,
      `next ${key}`,
      get,
    ),
  ).toEqual([null, 1n, 2n, '2', '2', 5_002n, 'PONG', 5_003n, ['5004', '5005'], '5006', '5006']);
  expect(await ask(...times(10_000, incr))).toEqual(numbers(5_007, 10_000));
});

test('a key is a name, or a scoped name and all that follows its colon', async () => {
  await node.create('order', SEQUENCE);
  await node.create('order:id', { ...SEQUENCE, start: '9007199254740993' });
  await node.create('shop:tickets', { kind: 'code', template: '{scope}-{counter}', scoped: true });
  expect(
    await ask('INCR order:id', 'INCR order', 'NEXT shop:tickets:Köln:a', 'GET shop:tickets:Köln:a'),
  ).toEqual([9_007_199_254_740_993n, 1n, 'Köln:a-1', 'Köln:a-1']);
  expect(await node.cli('next', 'shop:tickets', '--scope', 'Köln:a')).toBe('Köln:a-2');
  for (const [path, id] of [
    ['order:id', '9007199254740994'],
    ['order%3Aid', '9007199254740995'],
  ])
    expect(await (await node.http(`/v1/keyspaces/${path}/ids`, { method: 'POST' })).json()).toEqual({
      ids: [id],
    });

  const garbled = Buffer.from('shop:tickets:\xff', 'latin1');
  expect(
    await ask(
      'INCR order:other',
      'GET nothing',
      'NEXT shop:tickets',
      'NEXT shop:tickets:',
      ['NEXT', garbled],
      ['INCR', 'a\r\n:1'],
    ),
  ).toEqual([
    ...times(2, matching(/^-ERR KEYSPACE_NOT_FOUND: /)),
    ...times(3, matching(/^-ERR INVALID_SCOPE: /)),
    matching(/^-ERR INVALID_NAME: /),
  ]);
});

test('keyspaces that would give a key two meanings are refused, in either order and after retirement', async () => {
  const create = (name, spec) => outcomeOf(node.create(name, spec));
  await node.create('rooms', SCOPED);
  await node.admin.call('RetireKeyspace', { name: 'rooms' });
  await expect(node.create('rooms:1', SEQUENCE)).rejects.toThrow(/"rooms:1" would mean both .* "rooms"/);
  await node.create('a:b:c', SEQUENCE);
  expect([await create('a', SCOPED), await create('a:b', SCOPED)]).toEqual(times(2, 'INVALID_DEFINITION'));
  expect([
    await create('a:b', SEQUENCE),
    await create('a:bc', SCOPED),
    await create('rooms2:1', SEQUENCE),
  ]).toEqual(times(3, SERVED));
  const specs = [
    { name: 'x:y', ...SEQUENCE },
    { name: 'x', ...SCOPED },
  ];
  expect(await outcomeOf(node.admin.call('ApplyKeyspaces', { specs }))).toBe('INVALID_DEFINITION');
  expect(await ask('INCR x:y')).toEqual([matching(/KEYSPACE_NOT_FOUND/)]);
});

test('INCR takes any sequence, INCRBY only consecutive numbers, and NEXT every kind', async () => {
  await node.create('odd', { ...SEQUENCE, step: '2' });
  await node.create('secret', { ...SEQUENCE, scramble: true, max: '999999' });
  await node.create('uuids', { kind: 'uuid' });
  expect(
    await ask('INCRBY odd 2', 'INCRBY secret 2', 'INCR default', 'INCR uuids', 'GET default', 'GET secret'),
  ).toEqual(times(6, matching(/^-WRONGTYPE WRONG_KIND: /)));
  expect(await ask('INCR odd', 'INCRBY odd 1')).toEqual([1n, 3n]);
  expect(new Set(await ask(...times(500, 'INCR secret'))).size).toBe(500);
  const [snowflake, uuids] = await ask('NEXT default', 'NEXT uuids 20000');
  expect(await plainStub(node.address).call('Decode', { keyspace: 'default', id: snowflake })).toMatchObject({
    kind: 'snowflake',
  });
  expect(new Set(uuids).size).toBe(20_000);
});

test('NEXT carries an idempotency key, a date and a shard key', async () => {
  await node.create('bills', { ...SCOPED, gapless: true });
  await node.create('dated', { kind: 'code', template: '{time:yyyy}-{shard:1}-{counter}', shards: 4 });
  const next = (key) => `NEXT bills:acme IDEMPOTENCY-KEY ${key}`;
  expect(
    await ask(next('a'), next('b'), next('a'), 'NEXT bills:acme 2 idempotency-key c', 'INCR bills:acme'),
  ).toEqual(['1', '2', '1', ['3', '4'], matching(/gapless; .* IDEMPOTENCY-KEY/)]);
  const year = new Date().getUTCFullYear() + 1;
  expect(await ask(`NEXT dated DATE ${year}-01-01 SHARD-KEY 7`)).toEqual([`${year}-3-1`]);
});

test('a pipeline gets the last IDs of a keyspace, although its commands together ask for more', async () => {
  await node.create('few', { ...SEQUENCE, max: '7' });
  const exhausted = matching(/^-ERR KEYSPACE_EXHAUSTED: /);
  expect(await ask('INCRBY few 3', 'INCRBY few 5', 'INCRBY few 2', ...times(4, 'INCR few'))).toEqual([
    3n,
    exhausted,
    5n,
    6n,
    7n,
    exhausted,
    exhausted,
  ]);
});

test('commands that would move a counter back, and wrong arguments, are refused and draw nothing', async () => {
  await node.create('kept', SEQUENCE);
  await ask('INCR kept');
  const backwards = ['SET kept 0', 'del kept', 'DECR kept', 'DECRBY kept 1', 'EXPIRE kept 1', 'FLUSHALL'];
  expect(await ask(...backwards)).toEqual(
    times(6, matching(/^-ERR [A-Z]+ is refused, because a counter that moved back/)),
  );
  const wrong = [
    'INCRBY kept -1',
    'INCRBY kept 0',
    'INCRBY kept 1.5',
    'INCRBY kept 10000001',
    'NEXT kept 0',
    'NEXT kept 100001',
    'NEXT kept x',
    'NEXT kept 1 2',
    'NEXT kept DATE',
    'INCR',
    'SELECT 1',
    'WATCH kept',
  ];
  expect(await ask(...wrong)).toEqual(times(wrong.length, matching(/^-ERR /)));
  expect(await ask('INCR kept')).toEqual([2n]);
});

test('a transaction draws nothing before EXEC, and nothing at all if it is given up or spoiled', async () => {
  await node.create('tx', SEQUENCE);
  const other = respClient(node.redisPort);
  expect(await other.ask('MULTI', 'INCR tx', 'INCR none', 'NEXT tx 2', 'PING')).toEqual([
    'OK',
    ...times(4, 'QUEUED'),
  ]);
  expect(await ask('INCR tx')).toEqual([1n]);
  expect(await other.ask('EXEC', 'INCR tx')).toEqual([[2n, matching(/NOT_FOUND/), ['3', '4'], 'PONG'], 5n]);

  expect(await ask('MULTI', 'INCR tx', 'DISCARD')).toEqual(['OK', 'QUEUED', 'OK']);
  expect((await ask('MULTI', 'INCR tx', 'EXPIRE tx 60', 'EXEC')).at(-1)).toMatch(/^-EXECABORT /);
  expect((await ask('MULTI', ...times(10_001, 'INCR tx'), 'EXEC')).slice(-3)).toEqual([
    'QUEUED',
    matching(/may have 10000 commands/),
    matching(/^-EXECABORT /),
  ]);
  await other.ask('MULTI', 'INCR tx', 'QUIT');
  await other.closed;
  expect((await ask('MULTI', ...times(10_000, 'INCR tx'), 'EXEC')).at(-1)).toEqual(numbers(6, 10_000));
});

test('inline commands and RESP3 work, and a client that closes its side still gets its replies', async () => {
  await node.create('typed', { ...SEQUENCE, strict: true });
  const socket = socketTo(node.redisPort).end(
    'PING\r\nGET typed\nHELLO 3\r\n\r\nGET typed\r\nincr  typed\r\n',
  );
  expect((await buffer(socket)).toString()).toMatch(
    /^\+PONG\r\n\$-1\r\n%7\r\n.*proto\r\n:3\r\n.*\*0\r\n_\r\n:1\r\n$/s,
  );
});

test('an HTTP request draws nothing, whatever its path or body holds', async () => {
  await node.create('web', SEQUENCE);
  for (const start of ['POST / HTTP/1.1', 'GET web HTTP/1.1', `GET /${'a'.repeat(20_000)} HTTP/1.1`]) {
    const request = `${start}\r\nHost: localhost\r\n\r\nINCR web\r\n${encode('INCR web')}`;
    expect(await untilHangUp(node.redisPort, request)).toMatch(/^-ERR Protocol error: [^\n]*\n$/);
  }
  expect(await ask('GET web')).toEqual([null]);
});

test('each command counts in the metrics, although commands share calls', async () => {
  const read = async () => {
    const page = await (await node.http('/metrics')).text();
    return [
      /_count\{method="RedisNext"\} (\d+)/,
      /errors_total\{method="RedisNext",code="NOT_FOUND".* (\d+)/,
    ].map((pattern) => Number(pattern.exec(page)?.[1] ?? 0));
  };
  const [calls, errors] = await read();
  await ask(...times(5, 'NEXT default'), ...times(3, 'NEXT absent'));
  expect(await read()).toEqual([calls + 8, errors + 3]);
});

test('tokens decide what a connection may do, and a clean stop loses no number', async () => {
  const shop = { name: 'shop', token: 'shop-token-0123456789', keyspaces: ['shop:*'] };
  const guarded = await startNode({ redis: true, args: ['--tokens', tokensFile(ADMIN_ENTRY, shop)] });
  signIn(guarded, { token: ADMIN });
  await guarded.create('shop:orders', { ...SEQUENCE, strict: true });
  const client = respClient(guarded.redisPort);
  expect(
    await client.ask(
      'INCR shop:orders',
      'PING',
      'HELLO 2',
      'MULTI',
      'AUTH wrong',
      'HELLO 2 AUTH default wrong',
      'INFO',
    ),
  ).toEqual([
    ...times(4, matching(/^-NOAUTH /)),
    ...times(2, matching(/^-WRONGPASS /)),
    matching(/^-NOAUTH /),
  ]);
  expect(
    await client.ask(`AUTH anyone ${shop.token}`, 'NEXT default', 'NEXT absent', 'INCR shop:orders'),
  ).toEqual(['OK', ...times(2, matching(/^-NOPERM NOT_ALLOWED: "shop" may not use/)), 1n]);

  expect(await (await guarded.http('/metrics')).text()).toMatch(/"RedisIncr".*"NO_CREDENTIAL"\} 1\n/);

  // INCR and INCRBY share no write, so these commands are still waiting for the disk when the stop is asked for.
  client.socket.write(encode(...times(100, ['INCRBY shop:orders 2', 'INCR shop:orders']).flat()));
  const first = await client.receive(1);
  expect(await guarded.stop()).toBe(0);
  const last = [...first, ...(await client.receive(Number.POSITIVE_INFINITY))].findLast(
    (reply) => typeof reply === 'bigint',
  );
  await guarded.start();
  const redis = new Redis(guarded.redisPort, '127.0.0.1', { password: shop.token });
  onCleanUp(() => redis.disconnect());
  expect(await redis.incr('shop:orders')).toBe(Number(last) + 1);
});
