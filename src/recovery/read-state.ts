import { COUNT_ROWS } from '../allocation/scopes/counts';
import { ENTRY_ROWS } from '../allocation/scopes/entries';
import type { Table } from '../allocation/tables/table';
import type { Summary } from '../allocation/tables/table-records';
import { chunks, inBatches } from '../base/async';
import { IdmintError, isDamage, quote } from '../base/errors';
import type { Catalogue } from '../cluster/catalogue';
import { type Definition, storedNameOf } from '../formats/definition';
import { DEFINITION_RULES } from '../kinds/definitions';
import { closingOf, examineMark, type MarkRecord } from '../marks/mark-record';
import type { WriteFence } from '../marks/write-fence';
import { isCounter, keyspaceNameOf, nameIn, PATHS } from '../store/paths';
import type { Examined } from '../store/records';
import type { Store } from '../store/store';
import { isAbandoned } from './abandoned';
import { nameOf } from './backup';
import { type OfflineParts, tableToRead } from './offline-tables';

// Reads all marks and tables, for a backup or for a journal's full copy. Nodes go on meanwhile.
// So each value is at least what it was when the reading began.

const TABLES_AT_ONCE = 32;
const PIECES_READ_AHEAD = 8;

/** By path. A mark that is gone counts as damaged. */
export async function readMarks(
  store: Store,
  definitions: readonly Definition[],
): Promise<Map<string, Omit<Examined<MarkRecord>, 'version'>>> {
  const marks = new Map<string, Omit<Examined<MarkRecord>, 'version'>>();
  const closedMeanwhile = new Map<string, number>();
  const expected = definitions
    .filter(DEFINITION_RULES.hasCounter)
    .map((each) => PATHS.counter(storedNameOf(each)));
  // Nothing reads the counters of an abandoned keyspace again, and no restore repairs them.
  const abandoned = new Set(definitions.filter(isAbandoned).map(nameOf));
  const found = (await markPaths(store)).filter(
    (path) => !(isCounter(path) && abandoned.has(keyspaceNameOf(nameIn(path)))),
  );
  await inBatches([...new Set([...found, ...expected])], async (path) => {
    const examined = (await examineMark(store, path)) ?? { record: undefined, damaged: true };
    const firstOpenPeriod = examined.record ? undefined : await closingOf(store, path);
    if (firstOpenPeriod === undefined) marks.set(path, examined);
    else closedMeanwhile.set(PATHS.counter(nameIn(path)), firstOpenPeriod);
  });
  for (const [path, firstOpenPeriod] of closedMeanwhile) {
    const record = marks.get(path)?.record;
    if (record) record.firstOpenPeriod = Math.max(firstOpenPeriod, record.firstOpenPeriod ?? 0);
  }
  return marks;
}

/**
 * Call this before reading, and call its result if a record was missing. That rejects if a keyspace was deleted
 * meanwhile, because the missing record may then be no damage at all.
 */
export function watchDeletions(catalogue: Catalogue, fence: WriteFence): () => Promise<void> {
  const { deletions } = catalogue;
  return async () => {
    await catalogue.sync();
    // A frozen node reads no keyspaces, so it would not hear of the delete.
    fence.refuseIfFrozen();
    if (catalogue.deletions !== deletions)
      throw new IdmintError('BUSY', 'a keyspace was deleted while the store was being read; try again');
  };
}

/** Some rows of a table, or else its end: its summary, or why it could not be read that far. */
export type TablePiece = { readonly keyspace: string } & (
  | { readonly rows: string }
  | { readonly summary: Summary }
  | { readonly warning: string }
);

/**
 * The counts are read before the ledger, so the ledger explains every count.
 * The rows that find a receipt by its key are left out, because they can be made again.
 */
export async function* readTable(table: Table): AsyncGenerator<TablePiece> {
  const keyspace = table.name;
  try {
    // Each scan catches up by itself, because a page of counts may be newer than the log that this node has read.
    for (const { from, to } of [COUNT_ROWS, ENTRY_ROWS])
      for await (const rows of table.scan(from, to)) if (rows !== '') yield { keyspace, rows };
    yield { keyspace, summary: await table.summary() };
  } catch (error) {
    if (!isDamage(error)) throw error;
    yield { keyspace, warning: `some scopes or receipts of keyspace ${quote(keyspace)}: ${error.message}` };
  }
}

/** `readTable` for each. Many are begun at once, because a small table takes more round trips than it has pages. */
export async function* readTables(parts: OfflineParts, names: readonly string[]): AsyncGenerator<TablePiece> {
  const begin = async (table: Table): Promise<[Table, TablePiece[], AsyncGenerator<TablePiece>]> => {
    const reading = readTable(table);
    const first: TablePiece[] = [];
    while (first.length < PIECES_READ_AHEAD) {
      const { done, value } = await reading.next();
      if (done) break;
      first.push(value);
    }
    return [table, first, reading];
  };
  for (const some of chunks(names, TABLES_AT_ONCE)) {
    const tables = some.map((name) => tableToRead(parts, name));
    try {
      for (const [table, first, rest] of await Promise.all(tables.map(begin))) {
        yield* first;
        yield* rest;
        await table.close();
      }
    } finally {
      await Promise.all(tables.map((table) => table.close()));
    }
  }
}

/** The names of all keyspaces, including those of which only the counter is left. A name may come twice. */
export async function keyspaceNames(store: Store): Promise<string[]> {
  return [...(await store.list(PATHS.keyspaces)), ...(await store.list(PATHS.counters)).map(keyspaceNameOf)];
}

export async function markPaths(store: Store): Promise<string[]> {
  const childrenOf = async (path: string): Promise<string[]> =>
    (await store.list(path)).map((name) => `${path}/${name}`);
  const counters = await childrenOf(PATHS.counters);
  const below = await inBatches([...counters, ...(await childrenOf(PATHS.pools))], childrenOf);
  return [...counters, ...below.flat()];
}
