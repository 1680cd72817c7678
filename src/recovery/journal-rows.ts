import { forEachRow, type Keys, rowText } from '../allocation/tables/rows';
import { headRecord } from '../allocation/tables/table-records';
import type { JournalEntry } from '../marks/journal/entries';
import { decode } from '../store/records';

/** The rows of an entry whose keys are wanted. Deletions are left out: an expired receipt only expires again. */
export function rowsOf(entry: JournalEntry, wanted: readonly Keys[]): string {
  if (entry.type !== 'rows' && entry.type !== 'head') return '';
  let rows = '';
  forEachRow(
    entry.type === 'rows' ? entry.rows : decode(headRecord, 'a journal', entry.data).tail,
    (key, value) => {
      if (value !== '' && wanted.some(({ from, to }) => key >= from && key < to)) rows += rowText(key, value);
    },
  );
  return rows;
}

/** `rowsOf` for a whole journal. A row may come many times, with its older values too. */
export async function* rowsIn(
  journal: AsyncIterable<readonly JournalEntry[]>,
  wanted: readonly Keys[],
): AsyncGenerator<{ keyspace: string; rows: string }> {
  for await (const entries of journal) {
    for (const entry of entries) {
      const rows = rowsOf(entry, wanted);
      if (rows !== '' && 'table' in entry) yield { keyspace: entry.table, rows };
    }
  }
}
