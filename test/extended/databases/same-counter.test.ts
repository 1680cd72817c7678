import { type DatabaseServer, startMariaDb, startPostgres, startRedis } from '../../support/databases';
import type { NodeProcess } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { refusalOf } from '../../support/stub';
import { keepDrawing, leafRow, redisKey, singleRow } from './counters';
import { keyspaceOn, newName, nodeWith, unusable } from './keyspaces';

jest.setTimeout(180_000);

let pg: DatabaseServer;
let maria: DatabaseServer;
let redis: DatabaseServer;
let node: NodeProcess;

beforeAll(async () => {
  [pg, maria, redis] = await Promise.all([startPostgres(), startMariaDb(), startRedis()]);
  node = await nodeWith({ pg: pg.url, pg2: pg.url, maria: maria.url, redis: redis.url, redis2: redis.url });
});
afterAll(cleanUp);

const row = (name: string) => singleRow(pg, 'pg', name, 100n);
const key = (name: string) => redisKey(redis, name, 100n);
const retire = ({ name }) => node.admin.call('RetireKeyspace', { name });
const inUseBy = ({ name }) => ({ reason: 'COUNTER_IN_USE', message: expect.stringContaining(`"${name}"`) });

async function rowWithView(name: string) {
  const counter = await row(name);
  await pg.ask(`CREATE VIEW ${name}_v AS SELECT id AS n FROM ${name}`);
  return counter;
}

test.each([
  ['with its schema', row, (name) => ({ table: `public.${name}` })],
  ['in a second --database', row, () => ({ counter: 'pg2' })],
  ['through a view', rowWithView, (name) => ({ table: `${name}_v`, valueColumn: 'n' })],
  ['in a second name for Redis', key, (name) => ({ counter: `redis2/${name}` })],
  [
    'by a key in capitals',
    (name) => leafRow(maria, 'maria', name, 101n),
    (name) => ({ counter: `maria/${name.toUpperCase()}` }),
  ],
])('a detach is refused while another keyspace names the counter %s', async (_, make, alias) => {
  const name = newName();
  const counter = await make(name);
  const [first, second] = [await keyspaceOn(node, counter), await keyspaceOn(node, counter, alias(name))];
  await expect(first.detach()).rejects.toMatchObject(inUseBy(second));
  await expect(first.detach({ past: 0 })).rejects.toMatchObject(inUseBy(second));
  // Each refusal has used one number.
  expect(await second.next()).toEqual(['103']);
  await retire(second);
  expect(await first.detach()).toMatchObject({ passed: '103' });
});

test('the other keyspace is found while the first one draws', async () => {
  const counter = await row(newName());
  const first = await keyspaceOn(node, counter);
  const second = await keyspaceOn(node, counter, { counter: 'pg2' });
  const load = keepDrawing(async () => (await first.next()).map(BigInt));
  await expect(first.detach()).rejects.toMatchObject(inUseBy(second));
  await load.stop();
  await Promise.all([first, second].map(retire));
});

test('counters that only hold the same number are detached side by side, without a gap', async () => {
  const counters = await Promise.all([row, row, key, key].map((make) => make(newName())));
  const keyspaces = await Promise.all(counters.map((counter) => keyspaceOn(node, counter)));
  await Promise.all(
    keyspaces.map(async ({ detach, next }) => {
      expect(await detach()).toEqual({ detached: true, passed: '100', counterValue: '100' });
      expect(await next()).toEqual(['101']);
    }),
  );
});

test('a counter with no room for the test needs the word of the operator', async () => {
  const counter = await singleRow(pg, 'pg', newName(), 32_766n, 'smallint');
  const first = await keyspaceOn(node, counter);
  const second = await keyspaceOn(node, counter, { counter: 'pg2' });
  await first.next();
  await expect(first.detach()).rejects.toMatchObject(unusable(new RegExp(`"${second.name}".*--past`)));
  await Promise.all([first, second].map(retire));
});

test('the error for a closed counter warns of another keyspace', async () => {
  const name = newName();
  const keyspace = await keyspaceOn(node, await key(name));
  await redis.ask('SET', name, `${2n ** 63n - 1n}`);
  const closed = unusable(/another keyspace may have closed it.*same IDs/);
  expect(await refusalOf(keyspace.next())).toMatchObject(closed);
  await expect(keyspace.detach()).rejects.toMatchObject(closed);
  await retire(keyspace);
});

test("a detach is refused while another keyspace's database cannot be reached", async () => {
  const first = await keyspaceOn(node, await row(newName()));
  const second = await keyspaceOn(node, await key(newName()));
  await redis.kill();
  await expect(first.detach()).rejects.toMatchObject(inUseBy(second));
  await redis.start();
  expect(await first.detach()).toMatchObject({ passed: '100' });
});
