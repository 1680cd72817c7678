import {
  type DatabaseServer,
  PASSWORD,
  startMariaDb,
  startPostgres,
  startRedis,
} from '../../support/databases';
import { type NodeProcess, startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { type PlainStub, plainStub, refusalOf } from '../../support/stub';
import { eventually } from '../../support/wait';
import {
  highest,
  keepDrawing,
  leafRow,
  type OldCounter,
  oldWriter,
  redisKey,
  repeatsIn,
  singleRow,
  ticketTable,
} from './counters';

jest.setTimeout(180_000);

let pg: DatabaseServer;
let maria: DatabaseServer;
let redis: DatabaseServer;
let nodes: NodeProcess[];
let stubs: PlainStub[];

beforeAll(async () => {
  [pg, maria, redis] = await Promise.all([startPostgres(), startMariaDb(), startRedis()]);
  const env = { IDMINT_DATABASE: `pg=${pg.url} maria=${maria.url}\nredis=${redis.url}` };
  ({ nodes } = await startCluster({ size: 2, env, args: ['--log-level', 'debug'] }));
  stubs = nodes.map(({ address }) => plainStub(address));
});
afterAll(cleanUp);

const detach = (name: string) => nodes[0].admin.call('DetachKeyspace', { name, watchSeconds: 1 });

test.each<[string, string, (name: string) => Promise<OldCounter>, boolean]>([
  ["Leaf's row in PostgreSQL", 'pg_leaf', (name) => leafRow(pg, 'pg', name, 1n), true],
  ["Leaf's row in MariaDB", 'maria_leaf', (name) => leafRow(maria, 'maria', name, 2n ** 53n - 50n), true],
  ['a one-row table in PostgreSQL', 'pg_row', (name) => singleRow(pg, 'pg', name, 2n ** 62n), true],
  ['a Redis key', 'redis_key', (name) => redisKey(redis, name, 2n ** 53n - 50n), true],
  // MyISAM promises nothing across a crash.
  ['a ticket table', 'tickets', (name) => ticketTable(maria, name, 2n ** 62n), false],
])(
  'no ID comes from both sides of %s, from the first draw to after the detach',
  async (_, name, make, crash) => {
    const counter = await make(name);
    const old = [oldWriter(counter), oldWriter(counter)];
    await old[0].goesOn();
    // Strict and spread, every call on either node is an add of its own, and the adds race to the mark.
    await nodes[0].create(name, { ...counter.spec, strict: true, spread: 'all' });
    await nodes[0].create(`${name}-ahead`, counter.spec);
    const racing = stubs.map((stub, i) => keepDrawing(() => stub.next(name, i + 1)));
    const ahead = keepDrawing(() => stubs[0].next(`${name}-ahead`, 200));
    const all = [...old, ...racing, ahead];
    const allGoOn = () => Promise.all(all.map(({ goesOn }) => goesOn()));
    await allGoOn();

    if (crash) {
      const failed = racing[0].failures.length;
      await counter.server.kill();
      await eventually(() => racing[0].failures.length > failed);
      await counter.server.start();
      await allGoOn();
    }
    await ahead.stop();
    await expect(detach(name)).rejects.toMatchObject({ reason: 'COUNTER_IN_USE' });
    await Promise.all(old.map(({ stop }) => stop()));

    // A second keyspace on the counter is another writer too, and its last refill may be under way.
    await nodes[0].admin.call('RetireKeyspace', { name: `${name}-ahead` });
    await detach(name);
    const stored = await counter.stored();
    await Promise.all(racing.map(({ goesOn }) => goesOn()));
    const [after] = await stubs[1].next(name);
    await Promise.all(racing.map(({ stop }) => stop()));

    expect(repeatsIn(...all.map(({ ids }) => ids))).toEqual([]);
    expect(after > highest(old.flatMap(({ ids }) => ids))).toBe(true);
    expect(`${await counter.stored()}`).toBe(`${stored}`);
    for (const { ids } of racing) expect(ids.every((id, i) => i === 0 || id > ids[i - 1])).toBe(true);
    expect(
      racing.flatMap(({ failures }) => failures).filter((error) => !/UNAVAILABLE/.test(`${error}`)),
    ).toEqual([]);
  },
);

test('a node serves what it has in hand while the database is down, and then asks for a retry', async () => {
  const counter = await redisKey(redis, 'outage', 0n);
  await nodes[0].create('outage', counter.spec);
  await stubs[0].next('outage');
  await redis.kill();
  expect(await stubs[0].next('outage')).toEqual([2n]);
  expect(await refusalOf(stubs[0].next('outage', 50_000))).toMatchObject({
    code: 'UNAVAILABLE',
    reason: 'DATABASE_UNAVAILABLE',
  });
  await redis.start();
  expect(await stubs[0].next('outage', 50_000)).toHaveLength(50_000);
});

test('no part of a URL reaches the logs, the store or the status', async () => {
  const shown = [
    await nodes[0].cli('backup'),
    JSON.stringify(await nodes[0].status()),
    ...nodes.map(({ log }) => log),
  ];
  expect(shown[0]).toContain('leaf_alloc');
  for (const secret of [PASSWORD, ...[pg, maria, redis].map(({ port }) => `127.0.0.1:${port}`)])
    expect(shown.filter((text) => text.includes(secret))).toEqual([]);
});
