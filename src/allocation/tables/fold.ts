import { PATHS } from '../../store/paths';
import { put } from '../../store/records';
import { OPERATION_BYTES, type Operation } from '../../store/store';
import type { Page } from './page';
import { cutRows, END_OF_KEYS, keyAt, mergeRows, seek } from './rows';
import type { TableParts } from './table-parts';
import { foldRecord, pagePath, pageRecord } from './table-records';
import type { TableView } from './table-view';

export const PAGES_READ_AHEAD = 16;
const REMOVALS_PER_WRITE = 100;

interface PageWrite {
  readonly page: Page;
  readonly rows: string;
  readonly end: string;
}

/**
 * Writes the log's changes into the pages, in small transactions, and then removes the entries that it has covered.
 *
 * 1. Each transaction is conditional on the fold record, so a slow node cannot put older rows over newer ones.
 * 2. Each leaves a whole table, because the log keeps every change until all pages have it.
 * 3. The view changes before the store does. So after any failure the view must be discarded.
 */
export class Fold {
  private readonly startLength: number;
  /** The pages below this key have been written. */
  private cursor: string;
  private writes: PageWrite[] = [];
  private length = 0;
  private batches = 0;
  private readonly emptied: Page[] = [];

  /**
   * @param whole false to write only the crowded pages, and leave the log as it is
   * @param stepped is called after each transaction
   */
  constructor(
    private readonly parts: TableParts,
    private readonly view: TableView,
    private readonly whole: boolean,
    private readonly stepped: () => void,
  ) {
    this.startLength = view.logLength;
    this.cursor = whole ? '' : END_OF_KEYS;
  }

  /** Whether the log has grown faster than the fold has advanced. Callers then wait a step, which bounds the log. */
  get isBehind(): boolean {
    const { index, logLength } = this.view;
    const progress = (index.positionOf(this.cursor) + 1) / index.pages.length;
    return logLength - this.startLength > this.parts.sizes.longestLog * (0.25 + progress);
  }

  async run(): Promise<void> {
    const { view } = this;
    const upTo = Number(view.head.record.value);
    for (let pages = this.nextPages(); pages.length > 0; pages = this.nextPages()) {
      await view.read(pages);
      for (const page of pages) await this.rewrite(page);
    }
    await this.flush();
    for (const page of this.emptied) await this.removeIfEmpty(page);
    if (!this.whole) return;
    for (let { first } = view.fold.record; first < upTo; ) {
      const removals: Operation[] = [];
      while (first < upTo && removals.length < REMOVALS_PER_WRITE)
        removals.push({ type: 'remove', path: PATHS.logEntry(view.name, first++) });
      await this.commit(removals, first);
    }
    view.logLength -= this.startLength;
    view.known.trimCache();
  }

  private nextPages(): Page[] {
    const { index, crowded } = this.view;
    // Crowded pages go along with each batch. They never make a batch of their own, or a fold might not end.
    const pages = new Set(this.batches++ === 0 || this.cursor !== END_OF_KEYS ? crowded : []);
    for (
      let at = index.positionOf(this.cursor), taken = 0;
      this.cursor !== END_OF_KEYS && taken < PAGES_READ_AHEAD;
    ) {
      const page = index.pages[at++] as Page;
      this.cursor = index.pages[at]?.start ?? END_OF_KEYS;
      if (page.changes.length === 0) continue;
      pages.add(page);
      taken++;
    }
    return [...pages];
  }

  private async rewrite(page: Page): Promise<void> {
    const { index, crowded } = this.view;
    const { memory, sizes } = this.parts;
    if (this.writes.some((write) => write.page === page)) await this.flush();
    while (page.rows === undefined) await this.read(page);
    const oldRows = page.rows;
    const end = index.endOf(page);
    const pieces = cutRows(mergeRows(oldRows, page.changes), sizes.page);
    memory.uncache(page);
    crowded.delete(page);
    this.view.known.folded(page.changes);
    page.changes = [];
    const pages = [
      page,
      ...index.split(
        page,
        pieces.slice(1).map((rows) => keyAt(rows, 0)),
      ),
    ];
    // A piece is copied, because as a slice it would keep all the others in memory.
    for (const [i, each] of pages.entries())
      each.rows = pieces.length > 1 ? structuredClone(pieces[i]) : pieces[i];
    if (page.rows === '' && page.start !== '') this.emptied.push(page);
    for (const [i, each] of pages.entries()) {
      const next = pages[i + 1];
      this.writes.push({ page: each, rows: each.rows as string, end: next?.start ?? end });
      this.length += OPERATION_BYTES + (each.rows as string).length;
      if (this.length + sizes.page <= sizes.write) continue;
      // Until the next transaction, one page stands for the rest of the split, with the rows that it had before.
      await this.flush(next && { page: next, rows: oldRows.slice(seek(oldRows, next.start)), end });
    }
  }

  private async removeIfEmpty(page: Page): Promise<void> {
    const { view } = this;
    const { index } = view;
    if (index.pageOf(page.start) !== page) return;
    const before = index.pages[index.positionOf(page.start) - 1] as Page;
    while (before.rows === undefined) await this.read(before);
    if (page.rows !== '' || index.endOf(before) !== page.start) return;
    this.parts.memory.uncache(page);
    this.parts.memory.uncache(before);
    view.crowded.delete(page);
    index.remove(page);
    this.writes.push({ page: before, rows: before.rows, end: index.endOf(before) });
    await this.flush(undefined, [{ type: 'remove', path: pagePath(view.name, page.start) }]);
  }

  private async read(page: Page): Promise<void> {
    await this.view.read([page]);
    if (page.damage) throw page.damage;
  }

  /** @param placeholder a write whose page is not finished, and so must stay in memory */
  private async flush(placeholder?: PageWrite, alongside: readonly Operation[] = []): Promise<void> {
    const { view, writes: finished } = this;
    if (finished.length === 0) return;
    const writes = placeholder ? [...finished, placeholder] : finished;
    this.writes = [];
    this.length = 0;
    const operations = writes.map(({ page, rows, end }) =>
      put(pageRecord, pagePath(view.name, page.start), { rows, end }, page.version),
    );
    const versions = await this.commit([...operations, ...alongside], view.fold.record.first);
    for (const [i, { page }] of writes.entries()) page.version = versions[i];
    if (!view.discarded) for (const { page } of finished) this.parts.memory.cache(page);
  }

  /** Resolves with the version that each operation left. */
  private async commit(operations: readonly Operation[], first: number): Promise<(number | undefined)[]> {
    const { view } = this;
    const condition = put(foldRecord, PATHS.pages(view.name), { first }, view.fold.version);
    const outcomes = view.discarded
      ? undefined
      : await this.parts.fence.commit(view.permit, [condition, ...operations]);
    if (!outcomes) throw view.outdated();
    const [version, ...versions] = outcomes.map((outcome) => outcome.version);
    view.fold = { record: { first }, version: version as number };
    this.stepped();
    return versions;
  }
}
