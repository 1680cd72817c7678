import { Page } from './page';
import { END_OF_KEYS } from './rows';

/** A table's pages in the order of their keys. The first one starts at the empty key. */
export class PageIndex {
  /** Rises whenever a key gets another page. */
  revision = 0;
  private readonly starts: string[];
  private readonly list: Page[];

  constructor(starts: readonly string[]) {
    this.starts = [...new Set(['', ...starts])].sort();
    this.list = this.starts.map((start) => new Page(start));
  }

  get pages(): readonly Page[] {
    return this.list;
  }

  positionOf(key: string): number {
    const { starts } = this;
    let low = 0;
    for (let high = starts.length - 1; low < high; ) {
      const middle = (low + high + 1) >>> 1;
      if ((starts[middle] as string) <= key) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  pageOf(key: string): Page {
    return this.list[this.positionOf(key)] as Page;
  }

  endOf(page: Page): string {
    return this.starts[this.positionOf(page.start) + 1] ?? END_OF_KEYS;
  }

  /** Splits a page at these keys, which must be sorted and lie within it. Returns the new pages. */
  split(page: Page, starts: readonly string[]): Page[] {
    if (starts.length === 0) return [];
    const at = this.positionOf(page.start) + 1;
    // A slice would keep the whole text that it came from in memory, and is slower to compare.
    const added = starts.map((start) => new Page(Buffer.from(start).toString()));
    this.starts.splice(at, 0, ...added.map(({ start }) => start));
    this.list.splice(at, 0, ...added);
    this.dealOut(page);
    return added;
  }

  /** Gives a page's keys to the page before it. */
  remove(page: Page): void {
    const at = this.positionOf(page.start);
    this.starts.splice(at, 1);
    this.list.splice(at, 1);
    this.dealOut(page);
  }

  private dealOut(page: Page): void {
    const { changes } = page;
    this.revision++;
    page.changes = [];
    for (const change of changes) this.pageOf(change.key).changes.push(change);
  }
}
