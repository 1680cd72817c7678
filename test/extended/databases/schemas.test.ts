import { type DatabaseServer, startMariaDb, startMySql, startPostgres } from '../../support/databases';
import type { NodeProcess } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { refusalOf } from '../../support/stub';
import { drawOnce, keepDrawing, oldWriter, repeatsIn, singleRow } from './counters';
import { keyspaceOn, newName, nodeWith, unusable } from './keyspaces';

jest.setTimeout(180_000);

const servers: Record<string, DatabaseServer> = {};
let node: NodeProcess;

beforeAll(async () => {
  [servers.pg, servers.maria, servers.mysql] = await Promise.all([
    startPostgres(),
    startMariaDb(),
    startMySql(),
  ]);
  node = await nodeWith({ pg: servers.pg.url, maria: servers.maria.url, mysql: servers.mysql.url });
});
afterAll(cleanUp);

/** A counter at 100 in the table that `sql` calls `$t`. Other names in it may start with `$t`. */
async function counterWith(database: string, sql: string) {
  const table = newName();
  const counter = await singleRow(servers[database], database, table, 100n);
  await servers[database].ask(sql.replaceAll('$t', table));
  return counter;
}

const pgTrigger = (body: string, when = 'TRIGGER $t_t BEFORE UPDATE ON $t') =>
  `CREATE FUNCTION $t_f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN ${body}; RETURN NEW; END';
  CREATE ${when} FOR EACH ROW EXECUTE FUNCTION $t_f()`;

const storing = (database: string, value: string) =>
  database === 'pg'
    ? pgTrigger(`NEW.id = ${value}`)
    : `CREATE TRIGGER $t_t BEFORE UPDATE ON $t FOR EACH ROW SET NEW.id = ${value}`;

describe.each(['maria', 'mysql'])('in %s', (database) => {
  test.each(['BEFORE', 'AFTER'])('a trigger that keeps a log %s each update changes no ID', async (when) => {
    const counter = await counterWith(
      database,
      `CREATE TABLE $t_log (n int AUTO_INCREMENT PRIMARY KEY, id bigint);
      CREATE TRIGGER $t_t ${when} UPDATE ON $t FOR EACH ROW INSERT INTO $t_log (id) VALUES (NEW.id)`,
    );
    const keyspace = await keyspaceOn(node, counter);
    expect(await keyspace.next(2)).toEqual(['101', '102']);
    expect(await drawOnce(counter)).toEqual(['103']);

    const loads = [oldWriter(counter), keepDrawing(async () => (await keyspace.next(3)).map(BigInt))];
    await Promise.all(loads.map(({ goesOn }) => goesOn(50)));
    await Promise.all(loads.map(({ stop }) => stop()));
    expect(repeatsIn(...loads.map(({ ids }) => ids))).toEqual([]);
    expect(loads.flatMap(({ failures }) => failures)).toEqual([]);
  });

  test('a trigger that refuses the update is quoted, and the row is not left locked', async () => {
    const counter = await counterWith(
      database,
      `CREATE TRIGGER $t_t BEFORE UPDATE ON $t FOR EACH ROW
      IF NEW.id > OLD.id + 1 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'one at a time'; END IF`,
    );
    const keyspace = await keyspaceOn(node, counter);
    expect(await refusalOf(keyspace.next(2))).toMatchObject(unusable(/one at a time/));
    expect(await drawOnce(counter)).toEqual(['101']);
  });
});

describe.each(['pg', 'maria', 'mysql'])('in %s', (database) => {
  test.each(['OLD.id', 'LEAST(NEW.id, OLD.id + 1)', 'NEW.id % 105'])(
    'a trigger that stores %s gives no ID',
    async (value) => {
      const keyspace = await keyspaceOn(node, await counterWith(database, storing(database, value)));
      expect(await refusalOf(keyspace.next(10))).toMatchObject(unusable(/a trigger or rule/));
    },
  );

  test('a trigger that stores more than idmint added costs only a gap', async () => {
    const more = 'CASE WHEN NEW.id > OLD.id THEN NEW.id + 50 ELSE NEW.id END';
    const keyspace = await keyspaceOn(node, await counterWith(database, storing(database, more)));
    expect([await keyspace.next(2), await keyspace.next()]).toEqual([['101', '102'], ['153']]);
  });

  test.each([
    ['a trigger', storing(database, 'NEW.id % 1000')],
    ['a constraint', 'ALTER TABLE $t ADD CHECK (id < 1000)'],
  ])('a detach leaves the counter as it was if %s keeps it from closing', async (_, sql) => {
    const counter = await counterWith(database, sql);
    // A detach adds 1 to a counter that holds the same number as another keyspace's.
    const alone = await nodeWith({ [database]: counter.server.url });
    const keyspace = await keyspaceOn(alone, counter);
    await expect(keyspace.detach()).rejects.toMatchObject(unusable(/trigger|constraint/i));
    expect(await alone.cli('backup')).not.toContain('detaching');
    expect([await drawOnce(counter), await keyspace.next()]).toEqual([['101'], ['102']]);
    expect(await keyspace.detach({ past: 0 })).toEqual({
      detached: true,
      passed: '102',
      notClosed: expect.stringMatching(/trigger|constraint/i),
    });
    await alone.stop();
  });

  test('a view of a plain counter works', async () => {
    const table = newName();
    const counter = await singleRow(servers[database], database, table, 100n, 'bigint DEFAULT 1');
    await counter.server.ask(`CREATE VIEW ${table}_v AS SELECT id AS n FROM ${table}`);
    const keyspace = await keyspaceOn(node, counter, { table: `${table}_v`, valueColumn: 'n' });
    expect(await keyspace.next()).toEqual(['101']);
  });
});

const UNDO = 'IF NEW.id > 100 THEN UPDATE $t SET id = 100; END IF';

test.each([
  ['a trigger that skips the update', pgTrigger('IF NEW.id > 100 THEN RETURN NULL; END IF')],
  ['a trigger that undoes it', pgTrigger(UNDO, 'TRIGGER $t_t AFTER UPDATE ON $t')],
  [
    'a deferred trigger that undoes it',
    pgTrigger(UNDO, 'CONSTRAINT TRIGGER $t_t AFTER UPDATE ON $t INITIALLY DEFERRED'),
  ],
  ['a rule that drops it', 'CREATE RULE $t_r AS ON UPDATE TO $t WHERE NEW.id > 100 DO INSTEAD NOTHING'],
  [
    'a view that only pretends to store it',
    `ALTER TABLE $t RENAME TO $t_base; CREATE VIEW $t AS SELECT id FROM $t_base;
    ${pgTrigger('NULL', 'TRIGGER $t_t INSTEAD OF UPDATE ON $t')}`,
  ],
])('in PostgreSQL, %s gives no ID', async (_, sql) => {
  const keyspace = await keyspaceOn(node, await counterWith('pg', sql));
  expect(await refusalOf(keyspace.next(10))).toMatchObject(unusable(/a trigger or rule/));
});

const SEQUENCE = 'CREATE SEQUENCE $t_s';
const DEFAULT = `${SEQUENCE}; ALTER TABLE $t ALTER id SET DEFAULT nextval('$t_s')`;
const IDENTITY = 'ALTER TABLE $t ALTER id SET NOT NULL, ALTER id ADD GENERATED BY DEFAULT AS IDENTITY';
const MARIA_DEFAULT = `${SEQUENCE}; ALTER TABLE $t MODIFY id bigint DEFAULT NEXT VALUE FOR $t_s`;
const VIEWS = `ALTER TABLE $t RENAME TO $t_base; CREATE VIEW $t_inner AS SELECT id AS n FROM $t_base;
  CREATE VIEW $t AS SELECT n AS id FROM $t_inner`;
const RENAME = 'ALTER TABLE $t RENAME TO $t_base';
const defaultCalls = (volatility: string, body: string) =>
  `CREATE FUNCTION $t_f() RETURNS bigint ${volatility} LANGUAGE sql AS $$ SELECT ${body} $$;
  ALTER TABLE $t ALTER id SET DEFAULT $t_f()`;
const BESIDE_SERIAL = `ALTER TABLE $t ADD n serial PRIMARY KEY; ${RENAME}`;
const viewBesideSerial = (query: string) => `${BESIDE_SERIAL}; CREATE VIEW $t AS ${query}`;
const AUTO_INCREMENT = 'ALTER TABLE $t MODIFY id bigint AUTO_INCREMENT PRIMARY KEY';

test.each([
  ['pg', 'a default', DEFAULT],
  [
    'pg',
    'a default that finds it by name',
    `${SEQUENCE}; ALTER TABLE $t ALTER id SET DEFAULT 1 + nextval('$t_s'::text)`,
  ],
  ['pg', 'a function in its default', `${SEQUENCE}; ${defaultCalls('', "nextval('$t_s')")}`],
  [
    'pg',
    'a function that calls another',
    `${SEQUENCE}; CREATE FUNCTION $t_g() RETURNS bigint RETURN nextval('$t_s'); ${defaultCalls('', '$t_g()')}`,
  ],
  [
    'pg',
    'a function wrongly declared immutable',
    `${SEQUENCE}; ${defaultCalls('IMMUTABLE', "NEXTVAL('$t_s')")}`,
  ],
  ['pg', 'a view that swaps names', viewBesideSerial('SELECT n AS id, id AS n FROM $t_base')],
  ['pg', 'a view that computes it', viewBesideSerial('SELECT n + 0 AS id FROM $t_base')],
  ['pg', 'a subquery', viewBesideSerial('SELECT n AS id FROM (SELECT id, n FROM $t_base) AS s')],
  ['pg', 'a union', viewBesideSerial('SELECT id FROM $t_base WHERE false UNION SELECT n FROM $t_base')],
  ['pg', 'ownership', `${SEQUENCE} OWNED BY $t.id`],
  ['pg', 'an identity', IDENTITY],
  [
    'pg',
    'a domain of a domain',
    `${SEQUENCE}; CREATE DOMAIN $t_d bigint DEFAULT nextval('$t_s'); CREATE DOMAIN $t_e $t_d;
    ALTER TABLE $t ALTER id TYPE $t_e`,
  ],
  ['pg', 'views of a default', `${DEFAULT}; ${VIEWS}`],
  ['pg', 'views of an identity', `${IDENTITY}; ${VIEWS}`],
  ['pg', "a view's own default", `${VIEWS}; ${DEFAULT}`],
  [
    'pg',
    'the table that it is a partition of',
    `ALTER TABLE $t ALTER id SET NOT NULL;
    CREATE TABLE $t_all (id bigint GENERATED BY DEFAULT AS IDENTITY) PARTITION BY RANGE (id);
    ALTER TABLE $t_all ATTACH PARTITION $t DEFAULT`,
  ],
  ['maria', 'a default', MARIA_DEFAULT],
  ['maria', 'views of a default', `${MARIA_DEFAULT}; ${VIEWS}`],
  ['maria', 'views of AUTO_INCREMENT', `${AUTO_INCREMENT}; ${VIEWS}`],
  ['mysql', 'views of AUTO_INCREMENT', `${AUTO_INCREMENT}; ${VIEWS}`],
])('in %s, a column that takes from a sequence through %s is refused', async (database, _, sql) => {
  const counter = await counterWith(database, sql);
  await expect(keyspaceOn(node, counter)).rejects.toMatchObject(unusable(/sequence|AUTO_INCREMENT/));
});

test.each([
  ['pg', 'ADD n bigserial, ALTER id SET DEFAULT extract(epoch FROM now())'],
  ['maria', 'ADD n bigint DEFAULT NEXT VALUE FOR $t_s'],
])('in %s, a sequence in another column does no harm', async (database, change) => {
  const keyspace = await keyspaceOn(
    node,
    await counterWith(database, `${SEQUENCE}; ALTER TABLE $t ${change}`),
  );
  expect(await keyspace.next()).toEqual(['101']);
});

test.each([
  ['pg', 'a view that also shows a serial column', viewBesideSerial('SELECT * FROM $t_base')],
  [
    'pg',
    'views that rename it and filter by a serial column',
    `${BESIDE_SERIAL}; CREATE VIEW $t_inner AS SELECT n, id AS "a b" FROM $t_base;
    CREATE VIEW $t AS SELECT "a b" AS id FROM $t_inner WHERE n = 1`,
  ],
  ['pg', 'an immutable function in its default', defaultCalls('IMMUTABLE', '0::bigint')],
  ['pg', 'a stable function in its default', defaultCalls('STABLE', '0::bigint')],
  [
    'maria',
    'a view that also shows an AUTO_INCREMENT column',
    `ALTER TABLE $t ADD n int AUTO_INCREMENT PRIMARY KEY; ${RENAME}; CREATE VIEW $t AS SELECT * FROM $t_base`,
  ],
])('in %s, a counter with %s is accepted', async (database, _, sql) => {
  const counter = await counterWith(database, sql);
  const keyspace = await keyspaceOn(node, counter);
  expect([await keyspace.next(), await drawOnce(counter)]).toEqual([['101'], ['102']]);
});
