import { max } from '../../../dist/base/spans';
import type { DatabaseServer, Session } from '../../support/databases';
import { onCleanUp } from '../../support/process';
import { delay, eventually } from '../../support/wait';

/** A counter as a team has it before idmint comes. */
export interface OldCounter {
  readonly server: DatabaseServer;
  /** For `CreateKeyspace`. */
  readonly spec: object;
  stored(): Promise<bigint>;
  /** What one of its own writers does to get IDs. */
  draw(session: Session): Promise<bigint[]>;
}

const number = async (text: Promise<string | undefined>) => BigInt((await text) as string);

export async function redisKey(server: DatabaseServer, key: string, value: bigint): Promise<OldCounter> {
  await server.ask('SET', key, `${value}`);
  return {
    server,
    spec: { kind: 'sequence', counter: `redis/${key}` },
    stored: () => number(server.ask('GET', key)),
    draw: async (session) => [await number(session.ask('INCR', key))],
  };
}

/** Leaf moves `max_id` on by a step, reads it in the same transaction, and issues the step below it. */
export async function leafRow(
  server: DatabaseServer,
  database: string,
  tag: string,
  value: bigint,
): Promise<OldCounter> {
  await server.ask(
    `CREATE TABLE IF NOT EXISTS leaf_alloc (biz_tag varchar(128) PRIMARY KEY, max_id bigint NOT NULL, step int NOT NULL);
    INSERT INTO leaf_alloc VALUES ('${tag}', ${value}, 3)`,
  );
  const select = `SELECT max_id FROM leaf_alloc WHERE biz_tag = '${tag}'`;
  return {
    server,
    spec: { kind: 'sequence', counter: `${database}/${tag}`, preset: 'leaf' },
    stored: () => number(server.ask(select)),
    async draw(session) {
      await session.ask(`BEGIN; UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = '${tag}'`);
      const end = await number(session.ask(select));
      await session.ask('COMMIT');
      return [end - 3n, end - 2n, end - 1n];
    },
  };
}

/** A table with one row, which holds the last number used. */
export async function singleRow(
  server: DatabaseServer,
  database: string,
  table: string,
  value: bigint,
  type = 'bigint',
): Promise<OldCounter> {
  await server.ask(`CREATE TABLE ${table} (id ${type}); INSERT INTO ${table} VALUES (${value})`);
  const sql =
    database === 'pg'
      ? `UPDATE ${table} SET id = id + 1 RETURNING id`
      : `UPDATE ${table} SET id = LAST_INSERT_ID(id + 1); SELECT LAST_INSERT_ID()`;
  return {
    server,
    spec: { kind: 'sequence', counter: database, table, valueColumn: 'id', stores: 'last-used' },
    stored: () => number(server.ask(`SELECT id FROM ${table}`)),
    draw: async (session) => [await number(session.ask(sql))],
  };
}

export async function ticketTable(
  server: DatabaseServer,
  table: string,
  value: bigint,
  { engine = 'MyISAM', database = 'maria', type = 'bigint unsigned' } = {},
): Promise<OldCounter> {
  await server.ask(
    `CREATE TABLE ${table} (id ${type} AUTO_INCREMENT PRIMARY KEY, stub char(1) NOT NULL UNIQUE) ENGINE=${engine};
    INSERT INTO ${table} VALUES (${value}, 'a')`,
  );
  return {
    server,
    spec: {
      kind: 'sequence',
      counter: `${database}/a`,
      table,
      keyColumn: 'stub',
      valueColumn: 'id',
      stores: 'last-used',
    },
    stored: () => number(server.ask(`SELECT id FROM ${table}`)),
    draw: async (session) => [
      await number(session.ask(`REPLACE INTO ${table} (stub) VALUES ('a'); SELECT LAST_INSERT_ID()`)),
    ],
  };
}

/** What an old writer gets from one draw on a new connection. */
export async function drawOnce({ server, draw }: OldCounter) {
  const session = await server.connect();
  try {
    return (await draw(session)).map(String);
  } finally {
    session.close();
  }
}

const MAX_LOAD_MS = 180_000;

/** Draws IDs, through any failure, until it is stopped. */
export function keepDrawing(draw: () => Promise<bigint[]>) {
  const ids: bigint[] = [];
  const failures: unknown[] = [];
  let untilMs = performance.now() + MAX_LOAD_MS;
  let draws = 0;
  const running = (async () => {
    while (performance.now() < untilMs) {
      try {
        ids.push(...(await draw()));
        draws++;
        await delay(2);
      } catch (error) {
        failures.push(error);
        await delay(50);
      }
    }
  })();
  const stop = async () => {
    untilMs = 0;
    await running;
  };
  onCleanUp(stop);
  const goesOn = (more = 20) => {
    const target = draws + more;
    return eventually(() => draws >= target, { timeoutMs: 45_000 }).catch(() =>
      Promise.reject(new Error(`no more IDs came; the last failure was ${failures.at(-1)}`)),
    );
  };
  return { ids, failures, stop, goesOn };
}

export function oldWriter({ server, draw }: OldCounter) {
  let session: Session | undefined;
  onCleanUp(() => session?.close());
  return keepDrawing(async () => {
    session ??= await server.connect();
    return draw(session).catch((error) => {
      session?.close();
      session = undefined;
      throw error;
    });
  });
}

export function repeatsIn(...lists: bigint[][]) {
  const seen = new Set<bigint>();
  return lists
    .flat()
    .filter((id) => seen.has(id) || !seen.add(id))
    .slice(0, 10)
    .map(String);
}

export const highest = (ids: bigint[]) => ids.reduce(max);
