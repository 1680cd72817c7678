import { createHash } from 'node:crypto';
import { z } from 'zod';
import { COUNT_ROWS, COUNTS_PATTERN, type HighestCounts, noteHighest } from '../allocation/scopes/counts';
import { ENTRY_ROWS, parseEntry } from '../allocation/scopes/entries';
import { forEachRow } from '../allocation/tables/rows';
import type { Table } from '../allocation/tables/table';
import { rowsText, summaryShape } from '../allocation/tables/table-records';
import { chunks } from '../base/async';
import { IdmintError, isDamage, quote } from '../base/errors';
import { jsonLine } from '../base/json-line';
import { decode, encode, withFormat2 } from '../store/records';

// After its first line, a backup has lines with the rows of each table, and one more line that ends each table.

const TABLES_AT_ONCE = 32;
const PIECES_READ_AHEAD = 8;

const rowsLine = z.object({ keyspace: z.string(), rows: rowsText });
const endLine = z.object({
  keyspace: z.string(),
  /** Of all its rows together, so that a missing line or a changed digit is noticed. */
  sha256: z.string(),
  summary: summaryShape.optional(),
  /** In place of the summary, if the table could not be read to its end. */
  warning: z.string().optional(),
});
const tableLine = withFormat2(z.union([rowsLine, endLine]));
export type TableEnd = z.infer<typeof endLine> & { readonly highest: HighestCounts };

/** The tables of a backup that has been checked. */
export interface SavedTables {
  readonly ends: ReadonlyMap<string, TableEnd>;
  /** Reads the file again. */
  rows(): AsyncIterable<z.infer<typeof rowsLine>>;
}

export interface BackupPiece {
  readonly text: string;
  readonly warnings?: string[];
}

const lineOf = (line: z.infer<typeof tableLine>): string => jsonLine(encode(tableLine, 'the backup', line));

/**
 * Calls go on meanwhile. The counts are read before the ledger, so the ledger explains every saved count.
 * The rows that find a receipt by its key are left out, because a restore can make them again.
 */
export async function* saveTable(table: Table): AsyncGenerator<BackupPiece> {
  const keyspace = table.name;
  const hash = createHash('sha256');
  try {
    // Each scan catches up by itself, because a page of counts may be newer than the log that this node has read.
    for (const { from, to } of [COUNT_ROWS, ENTRY_ROWS]) {
      for await (const rows of table.scan(from, to)) {
        hash.update(rows);
        if (rows !== '') yield { text: lineOf({ keyspace, rows }) };
      }
    }
    const summary = await table.summary();
    yield { text: lineOf({ keyspace, sha256: hash.digest('hex'), summary }) };
  } catch (error) {
    if (!isDamage(error)) throw error;
    const warning = `the backup lacks some scopes or receipts of keyspace ${quote(keyspace)}: ${error.message}`;
    yield { text: lineOf({ keyspace, sha256: hash.digest('hex'), warning }), warnings: [warning] };
  }
}

/** `saveTable` for each. Many are begun at once, because a small table takes more round trips than it has pages. */
export async function* saveTables(tables: readonly Table[]): AsyncGenerator<BackupPiece> {
  const begin = async (table: Table): Promise<[BackupPiece[], AsyncGenerator<BackupPiece>]> => {
    const saving = saveTable(table);
    const first: BackupPiece[] = [];
    while (first.length < PIECES_READ_AHEAD) {
      const { done, value } = await saving.next();
      if (done) break;
      first.push(value);
    }
    return [first, saving];
  };
  for (const some of chunks(tables, TABLES_AT_ONCE)) {
    for (const [first, rest] of await Promise.all(some.map(begin))) {
      yield* first;
      yield* rest;
    }
  }
}

/** @param lines gives the lines after the first, each time it is called */
export async function checkSavedTables(
  names: readonly string[],
  lines: () => AsyncIterable<string>,
): Promise<SavedTables> {
  const damaged = (name: string, why: string): IdmintError =>
    new IdmintError('DAMAGED_STATE', `the backup is damaged at keyspace ${quote(name)}: ${why}`);
  const parsed = async function* (): AsyncGenerator<z.infer<typeof tableLine>> {
    for await (const text of lines())
      if (text.trim() !== '') yield decode(tableLine, 'a line of the backup', text);
  };
  const hashes = new Map(names.map((name) => [name, createHash('sha256')]));
  const ends = new Map<string, TableEnd>();
  const highest = new Map(names.map((name): [string, HighestCounts] => [name, new Map()]));
  for await (const line of parsed()) {
    const { keyspace } = line;
    const hash = hashes.get(keyspace);
    if (!hash || ends.has(keyspace)) throw damaged(keyspace, 'it has rows that are out of place');
    if ('rows' in line) {
      forEachRow(line.rows, (key, value) => {
        const isValid =
          key < COUNT_ROWS.to ? key >= COUNT_ROWS.from && COUNTS_PATTERN.test(value) : parseEntry(key, value);
        if (!isValid) throw damaged(keyspace, `the row ${quote(key)} is not valid`);
        noteHighest(highest.get(keyspace) as HighestCounts, key, value);
      });
      hash.update(line.rows);
    } else {
      if (line.sha256 !== hash.digest('hex'))
        throw damaged(keyspace, 'some of its rows are missing or altered');
      ends.set(keyspace, { ...line, highest: highest.get(keyspace) as HighestCounts });
    }
  }
  const unfinished = names.find((name) => !ends.has(name));
  if (unfinished !== undefined) throw damaged(unfinished, 'the file ends before its last row');
  return {
    ends,
    async *rows() {
      for await (const line of parsed()) if ('rows' in line) yield line;
    },
  };
}
