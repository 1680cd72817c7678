import {
  type DatabaseServer,
  PASSWORD,
  startMariaDb,
  startPostgres,
  startRedis,
} from '../../support/databases';
import { idmint, type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { startProxy, type TcpProxy } from '../../support/proxy';
import { type PlainStub, plainStub, refusalOf } from '../../support/stub';
import { eventually } from '../../support/wait';
import { leafRow, type OldCounter, redisKey, singleRow, ticketTable } from './counters';

jest.setTimeout(180_000);

const MAX = 2n ** 63n - 1n;
const servers: Record<string, DatabaseServer> = {};
const proxies: Record<string, TcpProxy> = {};
let node: NodeProcess;
let stub: PlainStub;
let names = 0;

beforeAll(async () => {
  [servers.pg, servers.maria, servers.redis] = await Promise.all([
    startPostgres(),
    startMariaDb(),
    startRedis(),
  ]);
  const urls = [`nowhere=${servers.redis.url}/99`];
  for (const [name, server] of Object.entries(servers)) {
    proxies[name] = await startProxy(server.port);
    urls.push(`${name}=${server.urlAt(proxies[name].port)}`);
    urls.push(`${name}-denied=${server.url.replace(PASSWORD, 'not-sesame')}`);
    urls.push(`${name}-reader=${server.url.replace(/\/\/\w*:/, '//reader:')}`);
  }
  node = await startNode({ args: urls.flatMap((url) => ['--database', url]) });
  stub = plainStub(node.address);
});
afterAll(async () => {
  await cleanUp();
  await Promise.all(Object.values(proxies).map((proxy) => proxy.close()));
});

const newName = () => `k${++names}`;
const lastUsed = (database: string, value: bigint, type?: string) =>
  database === 'redis'
    ? redisKey(servers.redis, newName(), value)
    : singleRow(servers[database], database, newName(), value, type);

/** Strict unless told otherwise, so that the counter moves by exactly what is issued. */
async function keyspaceOn({ spec }: Pick<OldCounter, 'spec'>, more: object = {}) {
  const name = newName();
  await node.create(name, { ...spec, strict: true, ...more });
  return name;
}

const next = async (name: string, count = 1) => (await stub.next(name, count)).map(String);
const stored = async (counter: OldCounter) => `${await counter.stored()}`;

async function expectUnusable(counter: Pick<OldCounter, 'spec'>, why: RegExp, more?: object) {
  await expect(keyspaceOn(counter, more)).rejects.toMatchObject({
    reason: 'COUNTER_UNUSABLE',
    message: expect.stringMatching(why),
  });
  await expect(node.admin.call('GetKeyspace', { name: `k${names}` })).rejects.toMatchObject({
    code: 'NOT_FOUND',
  });
}

describe.each(['pg', 'maria', 'redis'])('in %s', (database) => {
  test('the first ID is one above the last used, or is the next free', async () => {
    const [used, free] = [await lastUsed(database, 41n), await lastUsed(database, 41n)];
    expect(await next(await keyspaceOn(used), 2)).toEqual(['42', '43']);
    expect(await next(await keyspaceOn(free, { stores: 'next-free' }), 2)).toEqual(['41', '42']);
    expect([await stored(used), await stored(free)]).toEqual(['43', '43']);
  });

  test('a next free number of 0 is not issued', async () => {
    expect(await next(await keyspaceOn(await lastUsed(database, 0n), { stores: 'next-free' }))).toEqual([
      '1',
    ]);
  });

  test('the last IDs below 2^63 keep every digit, and a call for too many takes none', async () => {
    const counter = await lastUsed(database, MAX - 3n);
    const name = await keyspaceOn(counter);
    expect(await next(name)).toEqual([`${MAX - 2n}`]);
    expect(await refusalOf(stub.next(name, 3))).toMatchObject({
      code: 'OUT_OF_RANGE',
      message: expect.stringContaining('has 2 IDs left'),
    });
    expect(await next(name, 2)).toEqual([`${MAX - 1n}`, `${MAX}`]);
    expect(await refusalOf(stub.next(name))).toMatchObject({ code: 'OUT_OF_RANGE' });
    expect(await stored(counter)).toBe(`${MAX}`);
  });

  test('start raises the counter, step skips its numbers, and max is never passed', async () => {
    const counter = await lastUsed(database, 7n);
    const name = await keyspaceOn(counter, { start: 101, step: 10, max: 131 });
    expect(await next(name, 2)).toEqual(['101', '111']);
    const session = await counter.server.connect();
    expect((await counter.draw(session)).map(String)).toEqual(['112']);
    session.close();
    expect(await next(name)).toEqual(['121']);
    expect(await refusalOf(stub.next(name, 2))).toMatchObject({ code: 'OUT_OF_RANGE' });
    await node.cli('keyspace', 'update', name, '--max', '1000');
    expect(await next(name, 2)).toEqual(['131', '141']);
  });

  test('an advance takes the counter along', async () => {
    const counter = await lastUsed(database, 9n);
    const name = await keyspaceOn(counter, { strict: false });
    await next(name);
    await node.admin.call('AdvanceKeyspace', { name, past: `${2n ** 60n + 1n}` });
    expect(await next(name)).toEqual([`${2n ** 60n + 2n}`]);
    expect((await counter.stored()) > 2n ** 60n + 1n).toBe(true);
  });

  test('a counter that has gone is an error, and is not made again', async () => {
    const counter = await lastUsed(database, 5n);
    const place = `k${names}`;
    const name = await keyspaceOn(counter);
    await next(name);
    const [remove, count] =
      database === 'redis'
        ? [
            ['DEL', place],
            ['EXISTS', place],
          ]
        : [[`DELETE FROM ${place}`], [`SELECT count(*) FROM ${place}`]];
    await counter.server.ask(...remove);
    expect(await refusalOf(stub.next(name))).toMatchObject({ reason: 'COUNTER_UNUSABLE' });
    await expectUnusable(counter, /there is no such (row|key)/);
    expect(await counter.server.ask(...count)).toBe('0');
  });

  test('a counter that is negative or used up is refused', async () => {
    await expectUnusable(await lastUsed(database, -5n), /not a whole number from 0 up/);
    await expectUnusable(await lastUsed(database, 500n), /it is at 500, which leaves no ID/, { max: 500 });
  });

  test('a database that does not answer costs a deadline, and nothing is sent again', async () => {
    const counter = await lastUsed(database, 0n);
    const name = await keyspaceOn(counter);
    const proxy = proxies[database];
    // Lets the answer to the read through, and keeps back the answer to the add.
    proxy.rewriteReply((chunk) => {
      proxy.hold('replies');
      return chunk;
    });
    const refusal = await refusalOf(stub.next(name, 5));
    proxy.release();
    expect(refusal).toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('did not answer'),
    });
    await eventually(() => proxy.connections === 0);
    expect(await next(name)).toEqual(['6']);
  });

  test('a wrong password is named as the cause, and not quoted', async () => {
    const { spec } = await lastUsed(database, 0n);
    const counter = (spec as { counter: string }).counter.replace(database, `${database}-denied`);
    await expect(keyspaceOn({ spec }, { counter })).rejects.toThrow(
      /^the database "\w+-denied" is unavailable: it refuses the user or password \(\w+\)$/,
    );
  });

  test('a user who may not write is found out at creation', async () => {
    const { spec, server } = await lastUsed(database, 0n);
    const grant = {
      pg: [`CREATE USER reader PASSWORD '${PASSWORD}'; GRANT SELECT ON k${names} TO reader`],
      maria: [`GRANT SELECT ON shop.* TO reader@'127.0.0.1' IDENTIFIED BY '${PASSWORD}'`],
      redis: ['ACL', 'SETUSER', 'reader', 'on', `>${PASSWORD}`, '~*', '+get', '+ping'],
    }[database];
    await server.ask(...(grant as string[]));
    const counter = (spec as { counter: string }).counter.replace(database, `${database}-reader`);
    await expectUnusable({ spec }, /denied|NOPERM/, { counter });
  });
});

describe.each(['pg', 'maria'])('in a table of %s', (database) => {
  test("Leaf's max_id is the next free number", async () => {
    const counter = await leafRow(servers[database], database, 'orders', 1_000n);
    const flags = ['--kind', 'sequence', '--strict', '--counter', `${database}/orders`, '--preset', 'leaf'];
    await node.cli('keyspace', 'create', `leaf-${database}`, ...flags);
    expect(await next(`leaf-${database}`, 2)).toEqual(['1000', '1001']);
    expect(await stored(counter)).toBe('1002');
  });

  test("the share used is that of the column, if it ends before the keyspace's max", async () => {
    const name = await keyspaceOn(await lastUsed(database, 2n ** 30n, 'integer'), { strict: false });
    expect((await node.admin.call('GetKeyspace', { name })).keyspace?.usage?.used).toBeCloseTo(0.5, 6);
  });

  test('a narrow column is used to its last value, and never clamped', async () => {
    const counter = await lastUsed(database, 2n ** 31n - 4n, 'integer');
    const name = await keyspaceOn(counter, { strict: false });
    expect(await refusalOf(stub.next(name, 4))).toMatchObject({ code: 'OUT_OF_RANGE' });
    expect(await next(name, 3)).toEqual(['2147483645', '2147483646', '2147483647']);
    expect(await refusalOf(stub.next(name))).toMatchObject({ code: 'OUT_OF_RANGE' });
    expect((await node.admin.call('GetKeyspace', { name })).keyspace?.usage?.left).toBe('0');
  });

  test('a burst and a restart cost a 32-bit counter a ten-thousandth at most, and nothing goes back', async () => {
    const counter = await lastUsed(database, 0n, 'integer');
    const name = await keyspaceOn(counter, { strict: false });
    await stub.next(name, 100_000);
    for (let i = 0; i < 50; i++) await stub.next(name);
    await node.stop();
    const taken = await counter.stored();
    expect(taken > 100_050n && taken <= 100_050n + 2n ** 31n / 10_000n).toBe(true);
    await node.start();
    expect(await eventually(() => next(name))).toEqual([`${taken + 1n}`]);
  });

  test('names and keys are text, whatever they hold', async () => {
    const mark = database === 'pg' ? '"' : '`';
    const quoted = (name: string) => mark + name.replaceAll(mark, mark + mark) + mark;
    const [table, keyColumn, valueColumn, key] = [
      'Order "Ids`; --',
      'select',
      "it's ? $1",
      "a/b' OR '1'='1\\",
    ];
    await servers[database].ask(
      `CREATE SCHEMA odd; CREATE TABLE odd.${quoted(table)} (${quoted(keyColumn)} text, ${quoted(valueColumn)} bigint);
      INSERT INTO odd.${quoted(table)} VALUES ('${key.replaceAll("'", "''")}', 7), ('other', 70)`,
    );
    await node.cli(
      ...['keyspace', 'create', `odd-${database}`, '--kind', 'sequence', '--counter', `${database}/${key}`],
      ...[
        '--table',
        `odd.${table}`,
        '--key-column',
        keyColumn,
        '--value-column',
        valueColumn,
        '--stores',
        'last-used',
      ],
    );
    expect(await next(`odd-${database}`)).toEqual(['8']);
  });

  test('two rows, NULL, a column that is no integer, and a missing table or column are refused', async () => {
    const counter = await lastUsed(database, 1n);
    const table = `k${names}`;
    const name = await keyspaceOn(counter);
    await expectUnusable(counter, /absent/, { table: 'absent' });
    await expectUnusable(counter, /absent/, { valueColumn: 'absent' });
    await counter.server.ask(`UPDATE ${table} SET id = NULL`);
    await expectUnusable(counter, /it is NULL/);
    await counter.server.ask(`UPDATE ${table} SET id = 1; INSERT INTO ${table} VALUES (50)`);
    await expectUnusable(counter, /more than one row/);
    expect(await refusalOf(stub.next(name))).toMatchObject({ reason: 'COUNTER_UNUSABLE' });
    await expectUnusable(await lastUsed(database, 1n, 'float'), /not of an integer type/);
    await expectUnusable({ spec: { kind: 'sequence', counter: `${database}/orders` } }, /needs --table/);
  });

  test('an add that waited too long for a lock does not land later', async () => {
    const counter = await lastUsed(database, 0n);
    const locking = `BEGIN; UPDATE k${names} SET id = id + 1`;
    const name = await keyspaceOn(counter);
    const session = await counter.server.connect();
    await session.ask(locking);
    expect(await refusalOf(stub.next(name, 100))).toMatchObject({ reason: 'DATABASE_UNAVAILABLE' });
    await session.ask('COMMIT');
    session.close();
    expect(await next(name)).toEqual(['2']);
  });
});

test('an unsigned column is used past the signed limit, but not past 2^63', async () => {
  expect(await next(await keyspaceOn(await lastUsed('maria', 254n, 'tinyint unsigned zerofill')))).toEqual([
    '255',
  ]);
  await expectUnusable(await lastUsed('maria', 2n ** 64n - 9n, 'bigint unsigned'), /leaves no ID/);
});

test('a ticket table is refused unless its lock holds its AUTO_INCREMENT still, and it has one row', async () => {
  await expectUnusable(
    await ticketTable(servers.maria, newName(), 1n, { engine: 'InnoDB' }),
    /ENGINE=MyISAM/,
  );
  const crowded = await ticketTable(servers.maria, 'crowded', 1n);
  await servers.maria.ask("INSERT INTO crowded (stub) VALUES ('b')");
  await expectUnusable(crowded, /other rows/);
});

test('of a pair of ticket servers, idmint takes only the numbers of the one it draws from', async () => {
  const counter = await ticketTable(servers.maria, newName(), 10n);
  const stride = async (every: number) => {
    await servers.maria.ask(
      `SET GLOBAL auto_increment_increment = ${every}, GLOBAL auto_increment_offset = ${every}`,
    );
    proxies.maria.cut();
  };
  await stride(2);
  await eventually(() => expectUnusable(counter, /needs --step 2 --start 2/));
  expect(await next(await keyspaceOn(counter, { start: 2, step: 2 }), 2)).toEqual(['12', '14']);
  const session = await servers.maria.connect();
  expect((await counter.draw(session)).map(String)).toEqual(['16']);
  session.close();
  await stride(1);
});

test('IDs from below a raised AUTO_INCREMENT leave it where it is', async () => {
  const { maria } = servers;
  const insert = (id: string) => maria.ask(`INSERT INTO sales VALUES (${id}); SELECT LAST_INSERT_ID()`);
  await maria.ask(
    'CREATE TABLE sales (id bigint AUTO_INCREMENT PRIMARY KEY); INSERT INTO sales VALUES (8412907)',
  );
  await maria.ask('ALTER TABLE sales AUTO_INCREMENT = 2000000000');
  await node.create('sales', { kind: 'sequence', start: 8_412_908, max: 1_999_999_999 });
  expect(await insert('NULL')).toBe('2000000000');
  await insert((await next('sales'))[0]);
  expect(await insert('NULL')).toBe('2000000001');
});

test('a Redis key of another type, a table in Redis, and a database number that does not exist are refused', async () => {
  await servers.redis.ask('LPUSH', 'list', '1');
  await expectUnusable({ spec: { kind: 'sequence', counter: 'redis/list' } }, /WRONGTYPE/);
  await expectUnusable({ spec: { kind: 'sequence', counter: 'redis/list', preset: 'leaf' } }, /no tables/);
  const counter = await redisKey(servers.redis, 'in-database-0', 1n);
  await expect(keyspaceOn(counter, { counter: 'nowhere/in-database-0' })).rejects.toThrow(
    /connecting failed/,
  );
});

test('apply changes nothing if one of its counters is missing', async () => {
  const input = '- {name: fine, kind: uuid}\n- {name: lost, kind: sequence, counter: redis/absent}';
  const { code, stderr } = await idmint(['keyspace', 'apply', '-', '--server', node.address], { input });
  expect([code, stderr]).toEqual([
    1,
    expect.stringContaining('"redis/absent" cannot be used: there is no such key'),
  ]);
  await expect(node.admin.call('GetKeyspace', { name: 'fine' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
});
