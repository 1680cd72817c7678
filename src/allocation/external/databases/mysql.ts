import type { Socket } from 'node:net';
import { createConnection, type FieldPacket, type ResultSetHeader, type RowDataPacket, Types } from 'mysql2';
import type { CounterLocation, CounterTable } from '../../../formats/counter-location';
import {
  type Connection,
  type CounterReading,
  type Driver,
  LOCK_WAIT_SECONDS,
  onlyNumber,
  SESSION_TIMEOUT_SECONDS,
  unusable,
} from './database';
import { optionsOf } from './mysql-url';
import { digitsIn, highestIn, type Quoting, sqlOf } from './sql';

const BITS: Record<number, number> = {
  [Types.TINY]: 8,
  [Types.SHORT]: 16,
  [Types.INT24]: 24,
  [Types.LONG]: 32,
  [Types.LONGLONG]: 64,
};
type DigitsRow = RowDataPacket & { digits: string | null };

const UNSIGNED_FLAG = 32;
const AUTO_INCREMENT_FLAG = 512;

/**
 * These settings override the server's defaults, so that an add commits, a value is never cut down to fit its column,
 * and quotes are read as they are written.
 */
const SESSION = `SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES', sql_safe_updates = 0,
  innodb_lock_wait_timeout = ${LOCK_WAIT_SECONDS}, lock_wait_timeout = ${LOCK_WAIT_SECONDS},
  wait_timeout = ${SESSION_TIMEOUT_SECONDS}`;

function connection(url: string, lost: () => void): Connection {
  const raw = createConnection({
    ...optionsOf(url),
    multipleStatements: true,
    supportBigNumbers: true,
    bigNumberStrings: true,
  });
  raw.on('error', lost).on('end', lost);
  const client = raw.promise();
  const quoting: Quoting = {
    identifier: (name) => `\`${name.replaceAll('`', '``')}\``,
    literal: (text) => raw.escape(text),
  };

  /** A ticket table's writers take their number from the table's AUTO_INCREMENT, not from the row. */
  async function checkTickets(
    counter: CounterLocation,
    { schema, orgTable }: FieldPacket,
  ): Promise<CounterReading['stride']> {
    const [[facts]] = await client.query<RowDataPacket[]>(
      `SELECT ENGINE AS engine, @@auto_increment_increment AS stride, @@auto_increment_offset AS place,
        (SELECT 1 FROM ${sqlOf(counter, quoting).table} LIMIT 1 OFFSET 1) AS crowded
        FROM information_schema.TABLES
        WHERE TABLE_SCHEMA = ${raw.escape(schema)} AND TABLE_NAME = ${raw.escape(orgTable)}`,
    );
    // InnoDB picks a writer's number before that writer locks the row, so the number may be in a
    // span that idmint takes.
    if (facts?.engine !== 'MyISAM' && facts?.engine !== 'Aria') {
      throw unusable(
        counter,
        'its column is AUTO_INCREMENT, which idmint can share only if every writer locks the whole table; a ticket table needs ENGINE=MyISAM',
      );
    }
    if (facts.crowded) throw unusable(counter, 'its column is AUTO_INCREMENT, and the table has other rows');
    return { every: BigInt(facts.stride), offset: BigInt(facts.place) };
  }

  return {
    async open() {
      await client.query(SESSION);
    },

    // The driver's own `destroy` only half-closes the socket, and waits for a server that may never answer.
    destroy: () => (raw as unknown as { stream: Socket }).stream.destroy(),

    async read(counter) {
      const { table, value, row } = sqlOf(counter, quoting);
      const { path, valueColumn } = counter.table as CounterTable;
      const schema = path.length > 1 ? raw.escape(path[0]) : 'DATABASE()';
      // MariaDB has sequences. It shows a column's default for a view of that column too.
      const [rows, fields] = await client.query<DigitsRow[]>(
        `SELECT ${value} AS typed, CAST(${value} AS CHAR) AS digits,
          EXISTS (SELECT 1 FROM information_schema.COLUMNS
            WHERE TABLE_SCHEMA = ${schema} AND TABLE_NAME = ${raw.escape(path.at(-1))}
            AND COLUMN_NAME = ${raw.escape(valueColumn)} AND COLUMN_DEFAULT LIKE '%nextval(%') AS sequenced
          FROM ${table} WHERE ${row} LIMIT 2`,
      );
      if (Number(rows[0]?.sequenced))
        throw unusable(counter, 'its column is filled from a sequence, which an update does not move');
      const field = fields[0] as FieldPacket;
      const flags = Number(field.flags);
      return {
        highest: highestIn(counter, BITS[field.columnType ?? 0], (flags & UNSIGNED_FLAG) !== 0),
        stride: flags & AUTO_INCREMENT_FLAG ? await checkTickets(counter, field) : undefined,
        value: onlyNumber(counter, digitsIn(rows)),
      };
    },

    async add(counter, { amount, least, most }, commit) {
      const { table, value, row } = sqlOf(counter, quoting);
      // One UPDATE both reads and writes, because a ticket table has no transactions. LAST_INSERT_ID keeps the old
      // value. A SELECT fetches it, because the UPDATE's own reply says 0 if the table has a trigger. All statements go
      // in one message, so a node that is paused holds no lock.
      const [results] = await client.query(
        `START TRANSACTION;
        UPDATE ${table} SET ${value} = GREATEST(LAST_INSERT_ID(${value}), ${least}) + ${amount}
          WHERE ${row} AND ${value} BETWEEN 0 AND ${most};
        SELECT CAST(LAST_INSERT_ID() AS CHAR) AS digits;
        SELECT CAST(${value} AS CHAR) AS digits FROM ${table} WHERE ${row} LIMIT 2
        ${commit ? '; COMMIT' : ''}`,
      );
      const [, update, before, after] = results as unknown as [
        unknown,
        ResultSetHeader,
        DigitsRow[],
        DigitsRow[],
      ];
      return { before: update.affectedRows === 0 ? [] : digitsIn(before), after: digitsIn(after) };
    },

    commit: () => client.query('COMMIT'),
  };
}

export const driver: Driver = { hasTables: true, checkUrl: optionsOf, connection };
