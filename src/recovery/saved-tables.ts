import { createHash } from 'node:crypto';
import { z } from 'zod';
import { COUNT_ROWS, COUNTS_PATTERN, type HighestCounts, noteHighest } from '../allocation/scopes/counts';
import { parseEntry } from '../allocation/scopes/entries';
import { forEachRow } from '../allocation/tables/rows';
import { rowsText, type Summary, summaryShape } from '../allocation/tables/table-records';
import { type IdmintError, quote } from '../base/errors';
import { jsonLine } from '../base/json-line';
import { decode, encode, withFormat2 } from '../store/records';
import { damagedAt, type SavedTables, type TableEnd } from './backup';
import type { TablePiece } from './read-state';

// After its first line, a backup has lines with the rows of each table, and one more line that ends each table.

const rowsLine = z.object({ keyspace: z.string(), rows: rowsText });
const endLine = z.object({
  keyspace: z.string(),
  /** Of all its rows and its summary, so that a missing line or a changed digit is noticed. */
  sha256: z.string(),
  summary: summaryShape.optional(),
  /** In place of the summary, if the table could not be read to its end. */
  warning: z.string().optional(),
});
const tableLine = withFormat2(z.union([rowsLine, endLine]));

export interface BackupPiece {
  readonly text: string;
  readonly warnings?: string[];
}

const lineOf = (line: z.infer<typeof tableLine>): string => jsonLine(encode(tableLine, 'the backup', line));

const summaryText = (summary: Summary | undefined): string =>
  summary ? encode(summaryShape, 'the backup', summary) : '';

/** @param pieces must have one table after the other */
export async function* saveTables(pieces: AsyncIterable<TablePiece>): AsyncGenerator<BackupPiece> {
  let hash = createHash('sha256');
  for await (const piece of pieces) {
    if ('rows' in piece) {
      hash.update(piece.rows);
      yield { text: lineOf(piece) };
    } else if ('summary' in piece) {
      yield { text: lineOf({ ...piece, sha256: hash.update(summaryText(piece.summary)).digest('hex') }) };
    } else {
      const warning = `the backup lacks ${piece.warning}`;
      yield { text: lineOf({ ...piece, warning, sha256: hash.digest('hex') }), warnings: [warning] };
    }
    if (!('rows' in piece)) hash = createHash('sha256');
  }
}

/** @param lines gives the lines after the first, each time it is called */
export async function checkSavedTables(
  names: readonly string[],
  lines: () => AsyncIterable<string>,
): Promise<SavedTables> {
  const damaged = (name: string, why: string): IdmintError => damagedAt(`keyspace ${quote(name)}`, why);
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
      if (line.sha256 !== hash.update(summaryText(line.summary)).digest('hex'))
        throw damaged(keyspace, 'some of its rows are missing or altered');
      ends.set(keyspace, { summary: line.summary, highest: highest.get(keyspace) as HighestCounts });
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
