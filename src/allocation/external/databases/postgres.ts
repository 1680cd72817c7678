import { Client, type QueryResult, types } from 'pg';
import {
  type Connection,
  type Driver,
  LOCK_WAIT_SECONDS,
  onlyNumber,
  SESSION_TIMEOUT_SECONDS,
  unusable,
} from './database';
import { BOOLEAN, badUrl, checkParameters, FILE, NUMBER, oneOf, TEXT } from './parameters';
import { filledFromSequence } from './postgres-sequences';
import { digitsIn, highestIn, type Quoting, sqlOf } from './sql';

const { INT2, INT4, INT8 } = types.builtins;
const BITS: Record<number, number> = { [INT2]: 16, [INT4]: 32, [INT8]: 64 };

/**
 * These settings override the server's defaults, so that an add waits briefly for other writers and survives a crash.
 */
const PREAMBLE = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  SET LOCAL lock_timeout = '${LOCK_WAIT_SECONDS}s'; SET LOCAL synchronous_commit = on`;
const HOLD_OPEN = `BEGIN; SET LOCAL idle_in_transaction_session_timeout = '${SESSION_TIMEOUT_SECONDS}s';`;

const RULES = {
  sslmode: oneOf('disable', 'no-verify', 'prefer', 'require', 'verify-ca', 'verify-full'),
  sslrootcert: FILE,
  sslcert: FILE,
  sslkey: FILE,
  ssl: oneOf('true', '1', '0', 'no-verify'),
  sslnegotiation: oneOf('postgres', 'direct'),
  uselibpqcompat: BOOLEAN,
  host: TEXT,
  port: NUMBER,
  user: TEXT,
  password: TEXT,
  options: TEXT,
  application_name: TEXT,
  statement_timeout: NUMBER,
};

function checkUrl(url: string): void {
  const query = new URL(url).searchParams;
  checkParameters(query, RULES, 'sslmode');
  const turnsOn = [...query]
    .filter(([name]) => name.startsWith('ssl') && name !== 'sslnegotiation')
    .map(([, value]) => value !== 'disable' && value !== '0');
  if (new Set(turnsOn).size > 1) throw badUrl('its parameters turn TLS both on and off');
  if (query.get('sslnegotiation') === 'direct' && !turnsOn[0])
    throw badUrl('sslnegotiation needs an sslmode that turns TLS on');
}

function connection(url: string, lost: () => void): Connection {
  const client = new Client({ connectionString: url, fallback_application_name: 'idmint' });
  client.on('error', lost).on('end', lost);
  const quoting: Quoting = {
    identifier: (name) => client.escapeIdentifier(name),
    literal: (text) => client.escapeLiteral(text),
  };
  // One message is one transaction, so a node that is paused holds no lock.
  const run = async (sql: string): Promise<QueryResult[]> =>
    [await client.query(`${PREAMBLE}; ${sql}`)].flat();

  return {
    async open() {
      await client.connect();
    },

    destroy: () => client.connection.stream.destroy(),

    async read(counter) {
      const { table, value, row } = sqlOf(counter, quoting);
      const sequenced = filledFromSequence(
        quoting.literal(table),
        quoting.literal(counter.table?.valueColumn ?? ''),
      );
      const { rows, fields } = (
        await run(
          `SELECT ${value} AS typed, ${value}::text AS digits, ${sequenced} AS sequenced
          FROM ${table} WHERE ${row} LIMIT 2`,
        )
      ).at(-1) as QueryResult;
      if (rows[0]?.sequenced) {
        throw unusable(
          counter,
          "a PostgreSQL sequence or a volatile function may fill its column, and an update does not move a sequence; if no sequence does, drop the column's default, and have any view show the column unchanged",
        );
      }
      return {
        highest: highestIn(counter, BITS[fields[0]?.dataTypeID ?? 0]),
        value: onlyNumber(counter, digitsIn(rows)),
      };
    },

    async add(counter, { amount, least, most }, commit) {
      const { table, value, row } = sqlOf(counter, quoting);
      const select = `SELECT ${value}::text AS digits FROM ${table} WHERE ${row}`;
      const inRange = `${value} BETWEEN 0 AND ${most}`;
      // RETURNING would miss what a rule, a view's trigger or a later trigger does to the row.
      const results = await run(
        `${commit ? '' : HOLD_OPEN} SET CONSTRAINTS ALL IMMEDIATE;
        ${select} AND ${inRange} FOR UPDATE;
        UPDATE ${table} SET ${value} = GREATEST(${value}, ${least}) + ${amount} WHERE ${row} AND ${inRange};
        ${select}`,
      );
      const [before, , after] = results.slice(-3);
      return { before: digitsIn(before?.rows ?? []), after: digitsIn(after?.rows ?? []) };
    },

    commit: () => client.query('COMMIT'),
  };
}

export const driver: Driver = { hasTables: true, checkUrl, connection };
