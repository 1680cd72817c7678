import { Client, type QueryResult, types } from 'pg';
import {
  type Connection,
  checkOneRow,
  type Driver,
  LOCK_WAIT_SECONDS,
  onlyNumber,
  unusable,
} from './database';
import { highestIn, type Quoting, sqlOf } from './sql';

const { INT2, INT4, INT8 } = types.builtins;
const BITS: Record<number, number> = { [INT2]: 16, [INT4]: 32, [INT8]: 64 };

/** Whatever the server's defaults: an add waits for other writers, but not for long, and outlives a crash. */
const PREAMBLE = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  SET LOCAL lock_timeout = '${LOCK_WAIT_SECONDS}s'; SET LOCAL synchronous_commit = on`;

function connection(url: string, lost: () => void): Connection {
  const client = new Client({ connectionString: url, fallback_application_name: 'idmint' });
  client.on('error', lost).on('end', lost);
  const quoting: Quoting = {
    identifier: (name) => client.escapeIdentifier(name),
    literal: (text) => client.escapeLiteral(text),
  };
  // One message is one transaction, so a node that is paused holds no lock.
  const run = async (sql: string): Promise<QueryResult> =>
    [await client.query(`${PREAMBLE}; ${sql}`)].flat().at(-1) as QueryResult;

  return {
    async open() {
      await client.connect();
    },

    destroy: () => client.connection.stream.destroy(),

    async read(counter) {
      const { table, value, row } = sqlOf(counter, quoting);
      const names = [table, counter.table?.valueColumn ?? ''].map(quoting.literal);
      const { rows, fields } = await run(
        `SELECT ${value} AS typed, ${value}::text AS digits, pg_get_serial_sequence(${names}) AS serial
          FROM ${table} WHERE ${row} LIMIT 2`,
      );
      if (rows[0]?.serial)
        throw unusable(
          counter,
          'its column is filled from a PostgreSQL sequence, which an update does not move',
        );
      return {
        highest: highestIn(counter, BITS[fields[0]?.dataTypeID ?? 0]),
        value: onlyNumber(
          counter,
          rows.map(({ digits }) => digits),
        ),
      };
    },

    async add(counter, { amount, least, most }) {
      const { table, value, row } = sqlOf(counter, quoting);
      const { rows } = await run(
        `UPDATE ${table} SET ${value} = GREATEST(${value}, ${least}) + ${amount}
          WHERE ${row} AND ${value} <= ${most} RETURNING ${value}::text AS digits`,
      );
      checkOneRow(counter, rows.length);
      return rows[0] && BigInt(rows[0].digits);
    },
  };
}

export const driver: Driver = { hasTables: true, connection };
