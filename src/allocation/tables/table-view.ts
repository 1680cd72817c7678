import { inBatches } from '../../base/async';
import { sleep } from '../../base/environment';
import { isDamage } from '../../base/errors';
import type { Permit } from '../../marks/fence-state';
import type { JournalEntry } from '../../marks/journal/entries';
import { PATHS } from '../../store/paths';
import { encode, missingRecord, readRecord, requireRecord, type Stored } from '../../store/records';
import { KnownRows } from './known-rows';
import type { Page, Row } from './page';
import { PageIndex } from './page-index';
import { forEachRow } from './rows';
import type { TableParts } from './table-parts';
import {
  entryRecord,
  foldRecord,
  type Head,
  headRecord,
  pagePath,
  pageRecord,
  startOfPage,
} from './table-records';

/** Replaying this much of a log takes a few milliseconds. */
const REPLAY_SLICE = 128 * 1024;
const LONG_LOG_ENTRIES = 32;
const ROOM_POLL_MS = 20;
const MAX_ROOM_WAIT_MS = 2_000;

/** How many of a table's log entries this node has journalled, or has found folded. It outlasts the views. */
export interface Journalled {
  entries: number;
}

/** Another node has folded the log, so the view must be loaded again. */
export class OutdatedView extends Error {}

/**
 * A table as this node has read it: all changes of the log in memory, and the pages below them on demand.
 *
 * 1. The fold record is read before the head, so this view knows of every change that the pages held then.
 * 2. A page may be newer than the view. A write based on it then fails, because the head's version has changed.
 * 3. A page or an entry that is missing means "load again" or damage, and never "empty".
 * 4. What it reads of the log goes into the journal first. The writer may have died before it could journal it.
 */
export class TableView {
  /** The length of the entries that are not folded yet. */
  logLength = 0;
  /** The pages that have so many changes that they should be written before the next fold. */
  readonly crowded = new Set<Page>();
  /** Whether this node is folding, so that a change of the fold record may be its own. */
  folding = false;
  discarded = false;
  readonly known: KnownRows;

  private constructor(
    private readonly parts: TableParts,
    readonly name: string,
    readonly permit: Permit,
    public fold: Stored<{ first: number }>,
    public head: Stored<Head>,
    readonly index: PageIndex,
    private readonly journalled: Journalled,
  ) {
    this.known = new KnownRows(index, parts.memory);
  }

  static async load(
    parts: TableParts,
    name: string,
    permit: Permit,
    journalled: Journalled,
  ): Promise<TableView> {
    const { store, memory } = parts;
    const written = parts.fence.journal?.state.revisions.get(name) ?? 0;
    const fold = await requireRecord(store, foldRecord, PATHS.pages(name));
    const head = await requireRecord(store, headRecord, PATHS.table(name));
    refuseIfSetBack(parts, permit, name, written, head.record);
    const index = new PageIndex((await store.list(PATHS.pages(name))).map(startOfPage));
    const view = new TableView(parts, name, permit, fold, head, index, journalled);
    const replay = (): Promise<void> => view.replay(fold.record.first, head, true);
    await (Number(head.record.value) - fold.record.first > LONG_LOG_ENTRIES
      ? memory.loading.run(replay)
      : replay());
    return view;
  }

  /** Reads the log to its end. */
  async catchUp(): Promise<void> {
    const { store } = this.parts;
    const [{ record }, head] = await Promise.all([
      requireRecord(store, foldRecord, PATHS.pages(this.name)),
      requireRecord(store, headRecord, PATHS.table(this.name)),
    ]);
    refuseIfSetBack(this.parts, this.permit, this.name, this.head.record.revision, head.record);
    // Only loading again frees the changes that another node has folded.
    if (record.first !== this.fold.record.first && !this.folding) throw this.outdated();
    if (head.record.token !== this.head.record.token) await this.replay(Number(this.head.record.value), head);
    else this.head = head;
  }

  /** Records a change that the log holds. */
  change(row: Row, value: string): void {
    const page = this.known.change(row, value);
    // Sorting and writing many more than this at once would stall the callers.
    if (page && page.changes.length * 4 > this.parts.sizes.page) this.crowded.add(page);
  }

  /** Reads those of the pages that are not in memory. The cache may drop them again at any later await. */
  async read(pages: Iterable<Page>): Promise<void> {
    const unread = [...pages].filter(({ rows, damage }) => rows === undefined && !damage);
    await Promise.all(
      unread.map((page) => {
        page.reading ??= this.readPage(page).finally(() => {
          page.reading = undefined;
        });
        return page.reading;
      }),
    );
  }

  discard(): void {
    if (this.discarded) return;
    const { memory } = this.parts;
    this.discarded = true;
    this.known.close();
    for (const page of this.index.pages) memory.uncache(page);
  }

  outdated(): OutdatedView {
    this.discard();
    return new OutdatedView(`another node has folded the log of ${this.name}`);
  }

  private async replay(first: number, head: Stored<Head>, waitsForRoom = false): Promise<void> {
    const { env, store, memory } = this.parts;
    const { name: table, journalled } = this;
    try {
      const numbers = Array.from({ length: Number(head.record.value) - first }, (_, i) => first + i);
      const entries = await inBatches(numbers, async (number) => {
        const path = PATHS.logEntry(this.name, number);
        return (await readRecord(store, entryRecord, path)) ?? this.explainMissing(path);
      });
      // Busy tables soon fold or become idle. The wait is limited, so that they cannot keep this one out.
      for (
        let waited = 0;
        waitsForRoom && !memory.makeRoom() && waited < MAX_ROOM_WAIT_MS;
        waited += ROOM_POLL_MS
      )
        await sleep(env.clock, ROOM_POLL_MS);
      let sincePause = 0;
      for (const [i, { record }] of entries.entries()) {
        if (sincePause > REPLAY_SLICE) {
          await sleep(env.clock, 0);
          sincePause = 0;
        }
        if (first + i >= journalled.entries) this.journal([{ type: 'rows', table, rows: record.rows }]);
        forEachRow(record.rows, this.apply);
        this.logLength += record.rows.length;
        sincePause += record.rows.length;
      }
      this.journal([{ type: 'head', table, data: encode(headRecord, table, head.record) }]);
      journalled.entries = Number(head.record.value);
      forEachRow(head.record.tail, this.apply);
      this.head = head;
    } catch (error) {
      this.discard();
      throw error;
    }
  }

  private journal(entries: readonly JournalEntry[]): void {
    this.parts.fence.journal?.append(entries);
  }

  private readonly apply = (key: string, value: string): void => {
    const row = this.known.find(key) ?? this.known.add(key);
    this.change(row, value);
    // Its text is a slice, which keeps the whole entry in memory.
    this.known.uncache(row);
  };

  private async readPage(page: Page): Promise<void> {
    const { store, memory } = this.parts;
    const path = pagePath(this.name, page.start);
    try {
      const { record, version } =
        (await readRecord(store, pageRecord, path)) ?? (await this.explainMissing(path));
      // The page has taken over the keys of the next one, or has been split.
      const end = this.index.endOf(page);
      if (record.end > end) throw this.outdated();
      if (record.end < end) this.index.split(page, [record.end]);
      page.rows = record.rows;
      page.version = version;
      page.used = true;
      if (!this.discarded) memory.cache(page);
    } catch (error) {
      // A damaged page fails only the calls that need it.
      if (!isDamage(error)) throw error;
      page.damage = error;
    }
  }

  private async explainMissing(path: string): Promise<never> {
    const { version } = await requireRecord(this.parts.store, foldRecord, PATHS.pages(this.name));
    if (version !== this.fold.version || this.folding) throw this.outdated();
    return missingRecord(path);
  }
}

function refuseIfSetBack(
  { fence }: TableParts,
  permit: Permit,
  name: string,
  known: number,
  head: Head,
): void {
  if (head.revision < known) fence.reportLoss(permit, `revision ${known} of ${PATHS.table(name)} is gone`);
}
