import { MIB } from '../../base/limits';
import type { Page } from './page';

const PAGE_BYTES = 200;

/** The memory that all tables of a node share: caches of pages and of rows, and room for logs. */
export class TableMemory {
  /** Each page with its size, oldest first. */
  private readonly cached = new Map<Page, number>();
  private cachedBytes = 0;
  /** How many tables are loaded, and the length of their logs together. */
  tables = 0;
  logLength = 0;

  /** What is left of the room for cached rows. */
  rowRoomBytes: number;

  constructor(private readonly cacheBytes: number = 80 * MIB) {
    this.rowRoomBytes = cacheBytes / 2;
  }

  /** From now on the page's rows may be dropped, so the store must have them. */
  cache(page: Page): void {
    const { rows = '' } = page;
    // An empty page takes no room, and a fold must still see that it is empty in order to remove it.
    if (rows === '') return;
    const bytes = PAGE_BYTES + rows.length * (/[\u0100-\uffff]/.test(rows) ? 2 : 1);
    this.uncache(page);
    for (const [oldest, itsBytes] of this.cachedBytes + bytes > this.cacheBytes ? this.cached : []) {
      this.uncache(oldest);
      if (oldest.used) this.add(oldest, itsBytes);
      else oldest.rows = undefined;
      oldest.used = false;
      if (this.cachedBytes + bytes <= this.cacheBytes) break;
    }
    this.add(page, bytes);
  }

  /** The page keeps its rows. */
  uncache(page: Page): void {
    this.cachedBytes -= this.cached.get(page) ?? 0;
    this.cached.delete(page);
  }

  private add(page: Page, bytes: number): void {
    this.cached.set(page, bytes);
    this.cachedBytes += bytes;
  }
}
