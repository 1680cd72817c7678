import { IdmintError, quote } from '../../base/errors';
import { forEachRow, justAfter } from '../tables/rows';
import type { Table } from '../tables/table';
import {
  ENTRY_ROWS,
  type Entry,
  entryKey,
  entryRowsOf,
  keyOfEntry,
  parseEntry,
  parseReceipt,
  receiptRowsOf,
  scopeOfReceiptKey,
} from './entries';

export interface LedgerSearch {
  readonly scope?: string | undefined;
  readonly key?: string | undefined;
  /** Without a period, it means this index in every period. */
  readonly place?: { readonly period?: number; readonly index: bigint } | undefined;
  /** The row of the first entry to consider. */
  readonly startKey?: string | undefined;
}

export function entriesIn(table: Table, rows: string): Entry[] {
  const entries: Entry[] = [];
  forEachRow(rows, (key, value) => {
    const entry = parseEntry(key, value);
    if (!entry)
      throw new IdmintError('DAMAGED_STATE', `the ledger of keyspace ${quote(table.name)} is damaged`);
    entries.push(entry);
  });
  return entries;
}

/** The entries that may match, in the ledger's order and a page at a time. The caller still has to filter them. */
export async function* searchLedger(table: Table, search: LedgerSearch): AsyncGenerator<Entry[]> {
  const { scope, key, place, startKey = '' } = search;
  if (key !== undefined) {
    yield* searchByKey(table, key, scope, startKey);
    return;
  }
  let { from, to } = scope === undefined ? ENTRY_ROWS : entryRowsOf(scope);
  const isExact = scope !== undefined && place?.period !== undefined;
  if (isExact) from = entryKey(scope, place.period as number, place.index);
  if (startKey > from) from = startKey;
  for await (const rows of table.scan(from, to)) {
    const entries = entriesIn(table, rows);
    yield entries;
    if (isExact && entries.length > 0) return;
  }
}

async function* searchByKey(
  table: Table,
  key: string,
  only: string | undefined,
  startKey: string,
): AsyncGenerator<Entry[]> {
  const { from, to } = receiptRowsOf(key);
  const rowKeys: string[] = [];
  for await (const rows of only === undefined
    ? table.scan(from, to)
    : table.scan(from + only, justAfter(from + only))) {
    forEachRow(rows, (row, value) =>
      rowKeys.push(keyOfEntry({ ...parseReceipt(value), scope: scopeOfReceiptKey(row) })),
    );
  }
  for (const rowKey of rowKeys.filter((each) => each >= startKey).sort())
    for await (const rows of table.scan(rowKey, justAfter(rowKey))) yield entriesIn(table, rows);
}
