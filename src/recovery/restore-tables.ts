import { COUNT_ROWS, type HighestCounts, noteHighest } from '../allocation/scopes/counts';
import { type Entry, parseEntry } from '../allocation/scopes/entries';
import {
  baseStep,
  countsStep,
  entryStep,
  explainHoles,
  marginStep,
  summaryStep,
  trimJumps,
} from '../allocation/scopes/restore-steps';
import type { Step } from '../allocation/tables/draft';
import { END_OF_KEYS, forEachRow } from '../allocation/tables/rows';
import type { Table } from '../allocation/tables/table';
import { TableMemory } from '../allocation/tables/table-memory';
import { tableCreation } from '../allocation/tables/table-records';
import { chunks, inBatches } from '../base/async';
import type { Environment } from '../base/environment';
import { isDamage, quote } from '../base/errors';
import { type Definition, tableNameOf } from '../formats/definition';
import { isKind, kindOf } from '../kinds/table';
import { PATHS } from '../store/paths';
import type { Operation, Store } from '../store/store';
import type { SavedTables, TableEnd } from './backup';
import type { MarginChoice } from './margins';
import { type OfflineParts, tableToRead, tableToWrite } from './offline-tables';

/** Enough steps to fill a round. */
const STEPS_AT_ONCE = 2_000;
const REMOVALS_PER_COMMIT = 100;

export interface TablePlan {
  readonly name: string;
  /** The latest of the keyspaces that have had the table. */
  readonly definition: Definition;
  readonly margin: bigint;
  /** The latest period in which IDs may have been issued. */
  readonly lastPeriod: number;
  readonly found: 'whole' | 'absent' | 'damaged' | 'outdated';
}

/** Reads a table to its end, and writes nothing. If part of it is lost, the general margin may be too small. */
export async function examineTable(
  parts: OfflineParts,
  definition: Definition,
  saved: TableEnd | undefined,
  margins: MarginChoice,
): Promise<Pick<TablePlan, 'found'> & { highest: HighestCounts }> {
  const { name } = definition.settings;
  const table = tableToRead(parts, tableNameOf(definition));
  const highest = new Map(saved?.highest);
  const found = (await parts.store.read(PATHS.table(table.name))) ? await verify(table, highest) : 'absent';
  if (found === 'damaged' || (saved ? !saved.summary : found === 'absent')) {
    const outcome =
      found === 'damaged'
        ? 'the store, and are made again from the backup alone'
        : 'the store or in the backup';
    margins.require(
      name,
      `the scopes or receipts of keyspace ${quote(name)} are damaged or gone in ${outcome}; give --margin ${name}=N, where N is more than any one scope has used since the last undamaged copy`,
    );
  }
  return { found, highest };
}

async function verify(table: Table, highest: HighestCounts): Promise<'whole' | 'damaged'> {
  try {
    for await (const rows of table.scan('', END_OF_KEYS))
      forEachRow(rows, (key, row) => noteHighest(highest, key, row));
    return 'whole';
  } catch (error) {
    if (isDamage(error)) return 'damaged';
    throw error;
  } finally {
    await table.close();
  }
}

/** Merges the backup's tables into those of a frozen store, and moves every scope on by its margin. */
export async function restoreTables(
  given: OfflineParts,
  plans: readonly TablePlan[],
  saved: SavedTables | undefined,
): Promise<void> {
  const { env, store } = given;
  const parts = { ...given, memory: given.memory ?? new TableMemory() };
  const tables = new Map(plans.map(({ name }) => [name, tableToWrite(parts, name)]));
  const tableOf = (name: string): Table => tables.get(name) as Table;
  try {
    await inBatches(plans, async ({ name, definition, found }) => {
      if (found === 'damaged' || found === 'outdated') await removeTable(store, name);
      if (found !== 'whole') await store.commit(tableCreation(name, definition));
      const summary = saved?.ends.get(name)?.summary;
      if (summary && tables.has(name)) await tableOf(name).run(summaryStep(summary));
    });
    const steps = new StepQueue();
    for await (const { keyspace, rows } of saved?.rows() ?? []) {
      // The backup may have the rows of a keyspace that has been abandoned since.
      if (!tables.has(keyspace)) continue;
      await steps.add(tableOf(keyspace), rows, (key, value) =>
        key < COUNT_ROWS.to ? countsStep(key, value) : entryStep(parseEntry(key, value) as Entry),
      );
    }
    await steps.finish();
    for (const plan of plans) {
      const table = tableOf(plan.name);
      // An earlier restore may have skipped numbers that this backup has receipts for.
      if (plan.definition.settings.gapless && saved?.ends.has(plan.name)) await trimJumps(table);
      await addMargin(env, table, plan);
    }
  } finally {
    await Promise.all(Array.from(tables.values(), (table) => table.settled().then(() => table.close())));
  }
}

async function addMargin(
  { clock }: Environment,
  table: Table,
  { definition, margin, lastPeriod }: TablePlan,
): Promise<void> {
  if (margin === 0n && (await table.summary()).bases.length === 0) return;
  const nowMs = (): number => clock.wallMs();
  const series = { definition, time: { safeMs: nowMs, latestMs: nowMs } };
  // A sequence has no such end, since its max may have been raised.
  const end = isKind(definition, 'code') ? kindOf(definition).counter(definition)?.size : undefined;
  const steps = new StepQueue();
  for await (const rows of table.scan(COUNT_ROWS.from, COUNT_ROWS.to))
    await steps.add(table, rows, (key) => marginStep(series, key, margin, end));
  await steps.finish();
  if (margin === 0n) return;
  if (definition.settings.gapless) await explainHoles(table, series);
  await table.run(baseStep(lastPeriod, margin));
}

/** Runs a step for each row, many at a time. */
export class StepQueue {
  private waiting: [Table, Step<void>][] = [];

  async add(table: Table, rows: string, stepOf: (key: string, value: string) => Step<void>): Promise<void> {
    forEachRow(rows, (key, value) => this.waiting.push([table, stepOf(key, value)]));
    if (this.waiting.length >= STEPS_AT_ONCE) await this.finish();
  }

  async finish(): Promise<void> {
    await Promise.all(this.waiting.splice(0).map(([table, step]) => table.run(step)));
  }
}

async function removeTable(store: Store, name: string): Promise<void> {
  const paths: string[] = [];
  for (const parent of [PATHS.pages(name), PATHS.log(name)]) {
    for (const child of await store.list(parent)) paths.push(`${parent}/${child}`);
    if (await store.read(parent)) paths.push(parent);
  }
  for (const chunk of chunks([...paths, PATHS.table(name)], REMOVALS_PER_COMMIT))
    await store.commit(chunk.map((path): Operation => ({ type: 'remove', path })));
}
