import {
  type DatabaseServer,
  startMariaDb,
  startMySql,
  startPostgres,
  startRedis,
} from '../../support/databases';
import type { NodeProcess } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { refusalOf } from '../../support/stub';
import { drawOnce, leafRow, type OldCounter, redisKey, singleRow, ticketTable } from './counters';
import { keyspaceOn, newName, nodeWith, unusable } from './keyspaces';

jest.setTimeout(180_000);

const [INT, BIGINT, UNSIGNED] = [31n, 63n, 64n].map((bits) => `${2n ** bits - 1n}`);
const servers: Record<string, DatabaseServer> = {};
let node: NodeProcess;

beforeAll(async () => {
  [servers.pg, servers.maria, servers.mysql, servers.redis] = await Promise.all([
    startPostgres(),
    startMariaDb(),
    startMySql(),
    startRedis(),
  ]);
  const urls = Object.fromEntries(Object.entries(servers).map(([name, { url }]) => [name, url]));
  node = await nodeWith(urls);
});
afterAll(cleanUp);

const key = () => redisKey(servers.redis, newName(), 100n);
const row = (database: string, type: string) => singleRow(servers[database], database, newName(), 100n, type);
const leaf = (database: string) => leafRow(servers[database], database, newName(), 101n);
const tickets = (database: string, type: string) =>
  ticketTable(servers[database], newName(), 100n, { database, type });

/** Each counter has given out 100. */
async function detachFrom(counter: OldCounter, highest: string) {
  const counterValue = `${await counter.stored()}`;
  const keyspace = await keyspaceOn(node, counter);
  expect(await keyspace.detach()).toEqual({ detached: true, passed: '100', counterValue });
  expect(`${await counter.stored()}`).toBe(highest);
  expect(await keyspace.next()).toEqual(['101']);
}

test.concurrent.each<[string, () => Promise<OldCounter>, string]>([
  ['a Redis key', key, BIGINT],
  ['an integer in pg', () => row('pg', 'integer'), INT],
  ...['pg', 'maria', 'mysql'].flatMap((database) => [
    [`a bigint in ${database}`, () => row(database, 'bigint'), BIGINT],
    [`Leaf's row in ${database}`, () => leaf(database), BIGINT],
  ]),
  ...['maria', 'mysql'].flatMap((database) => [
    [`an unsigned bigint in ${database}`, () => row(database, 'bigint unsigned'), UNSIGNED],
    [`a ticket table in ${database}`, () => tickets(database, 'bigint unsigned'), UNSIGNED],
    [`a ticket table with an int in ${database}`, () => tickets(database, 'int'), INT],
  ]),
])('after a detach, an old writer of %s gets an error', async (_, make, highest) => {
  const counter = await make();
  await detachFrom(counter, highest);
  await expect(drawOnce(counter)).rejects.toThrow(/out of range|overflow|auto-increment|duplicate entry/i);
  expect(`${await counter.stored()}`).toBe(highest);
});

test.concurrent.each(['maria', 'mysql'])(
  'a writer that is not strict gets only the end of the type from an int in %s',
  async (database) => {
    const counter = await row(database, 'int');
    await detachFrom(counter, INT);
    expect([await drawOnce(counter), await drawOnce(counter)].flat()).toEqual(['2147483648', '2147483648']);
  },
);

test('a counter that idmint itself has used up can be detached, to go on past its type', async () => {
  const keyspace = await keyspaceOn(node, await row('maria', 'tinyint'));
  await keyspace.next(27);
  expect(await keyspace.detach()).toEqual({ detached: true, passed: '127', counterValue: '127' });
  expect(await keyspace.next()).toEqual(['128']);
});

test('a detach is refused while another keyspace draws from the same counter', async () => {
  const counter = await key();
  const [first, second] = [await keyspaceOn(node, counter), await keyspaceOn(node, counter)];
  await expect(first.detach()).rejects.toMatchObject({
    reason: 'COUNTER_IN_USE',
    message: expect.stringContaining(`"${second.name}"`),
  });
  expect(await second.next()).toEqual(['101']);
  await node.admin.call('RetireKeyspace', { name: second.name });
  expect(await first.detach()).toMatchObject({ passed: '101' });
});

test('a keyspace whose counter was closed by others never takes the maximum for its position', async () => {
  const name = newName();
  const counter = await redisKey(servers.redis, name, 100n);
  const keyspace = await keyspaceOn(node, counter);
  await servers.redis.ask('SET', name, BIGINT);

  const closed = unusable(/highest number that it can hold/);
  expect(await refusalOf(keyspace.next())).toMatchObject(closed);
  await expect(keyspace.detach()).rejects.toMatchObject(closed);
  await expect(keyspaceOn(node, counter)).rejects.toMatchObject(closed);
  expect(JSON.parse(await node.cli('backup')).marks[`/counters/${keyspace.name}`]).toEqual({
    value: '0',
    lagging: true,
  });
  expect(await keyspace.detach({ past: 5_000 })).toEqual({ detached: true, passed: '5000' });
  expect(await keyspace.next()).toEqual(['5001']);
});
