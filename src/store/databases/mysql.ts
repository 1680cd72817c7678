import type { Socket } from 'node:net';
import { createConnection, type FieldPacket, type ResultSetHeader, type RowDataPacket, Types } from 'mysql2';
import type { Counter } from '../../core/counter';
import {
  type Connection,
  checkOneRow,
  type Driver,
  LOCK_WAIT_SECONDS,
  onlyNumber,
  type Reading,
  unusable,
} from './database';
import { highestIn, type Quoting, sqlOf } from './sql';

const BITS: Record<number, number> = {
  [Types.TINY]: 8,
  [Types.SHORT]: 16,
  [Types.INT24]: 24,
  [Types.LONG]: 32,
  [Types.LONGLONG]: 64,
};
const UNSIGNED_FLAG = 32;
const AUTO_INCREMENT_FLAG = 512;

/** Whatever the server's defaults: an add commits, is never cut down to fit, and reads quotes as they are written. */
const SESSION = `SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES', sql_safe_updates = 0,
  innodb_lock_wait_timeout = ${LOCK_WAIT_SECONDS}, lock_wait_timeout = ${LOCK_WAIT_SECONDS}`;

function connection(url: string, lost: () => void): Connection {
  const raw = createConnection({ uri: url, supportBigNumbers: true, bigNumberStrings: true });
  raw.on('error', lost).on('end', lost);
  const client = raw.promise();
  const quoting: Quoting = {
    identifier: (name) => `\`${name.replaceAll('`', '``')}\``,
    literal: (text) => raw.escape(text),
  };

  /** A ticket table's writers take their number from the table's AUTO_INCREMENT, not from the row. */
  async function checkTickets(
    counter: Counter,
    { schema, orgTable }: FieldPacket,
  ): Promise<Reading['stride']> {
    const [[facts]] = await client.query<RowDataPacket[]>(
      `SELECT ENGINE AS engine, @@auto_increment_increment AS stride, @@auto_increment_offset AS place,
        (SELECT 1 FROM ${sqlOf(counter, quoting).table} LIMIT 1 OFFSET 1) AS crowded
        FROM information_schema.TABLES
        WHERE TABLE_SCHEMA = ${raw.escape(schema)} AND TABLE_NAME = ${raw.escape(orgTable)}`,
    );
    // InnoDB picks a writer's number before that writer locks the row, so it may lie inside what an update takes.
    if (facts?.engine !== 'MyISAM' && facts?.engine !== 'Aria') {
      throw unusable(
        counter,
        'its column is AUTO_INCREMENT, which only a table lock holds still; a ticket table needs ENGINE=MyISAM',
      );
    }
    if (facts.crowded) throw unusable(counter, 'its column is AUTO_INCREMENT, and the table has other rows');
    return { every: BigInt(facts.stride), offset: BigInt(facts.place) };
  }

  return {
    async open() {
      await client.query(SESSION);
    },

    // The driver's own `destroy` only says goodbye, and waits for a server that may never answer.
    destroy: () => (raw as unknown as { stream: Socket }).stream.destroy(),

    async read(counter) {
      const { table, value, row } = sqlOf(counter, quoting);
      const [rows, fields] = await client.query<RowDataPacket[]>(
        `SELECT ${value} AS typed, CAST(${value} AS CHAR) AS digits FROM ${table} WHERE ${row} LIMIT 2`,
      );
      const field = fields[0] as FieldPacket;
      const flags = Number(field.flags);
      return {
        highest: highestIn(counter, BITS[field.columnType ?? 0], (flags & UNSIGNED_FLAG) !== 0),
        stride: flags & AUTO_INCREMENT_FLAG ? await checkTickets(counter, field) : undefined,
        // ZEROFILL pads them.
        value: onlyNumber(
          counter,
          rows.map(({ digits }) => digits?.replace(/^0+(?=\d)/, '') ?? null),
        ),
      };
    },

    async add(counter, { amount, least, most }) {
      const { table, value, row } = sqlOf(counter, quoting);
      // One statement, since a ticket table has no transactions. LAST_INSERT_ID puts the sum in the reply.
      const [{ affectedRows, insertId }] = await client.query<ResultSetHeader>(
        `UPDATE ${table} SET ${value} = LAST_INSERT_ID(GREATEST(${value}, ${least}) + ${amount})
          WHERE ${row} AND ${value} <= ${most}`,
      );
      checkOneRow(counter, affectedRows);
      return affectedRows === 0 ? undefined : BigInt(insertId);
    },
  };
}

export const driver: Driver = { hasTables: true, connection };
