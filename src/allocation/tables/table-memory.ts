import { MIB } from '../../base/limits';
import { Mutex } from '../../base/mutex';
import type { Page } from './page';

const PAGE_BYTES = 200;

/** A table that has a view in memory. */
export interface Loaded {
  /** Drops the view, unless callers or a fold are using it. */
  unloadIfIdle(): void;
}

/** The memory that all tables of a node share: caches of pages and of rows, and room for the changes in their logs. */
export class TableMemory {
  /** Each page with its size, oldest first. */
  private readonly cached = new Map<Page, number>();
  private cachedBytes = 0;
  /** What is left of the room for cached rows. */
  rowRoomBytes: number;
  /** The memory used by changes that are not yet folded into pages. */
  changeBytes = 0;
  /** The table that was used longest ago comes first. */
  readonly loaded = new Set<Loaded>();
  /** Held while a long log is read and replayed, so that many tables which load at once cannot overrun the room. */
  readonly loading = new Mutex();

  /** @param changeRoomBytes above this, tables fold early; above 1.5 times this, idle tables are unloaded */
  constructor(
    private readonly cacheBytes: number = 80 * MIB,
    private readonly changeRoomBytes: number = 64 * MIB,
  ) {
    this.rowRoomBytes = cacheBytes / 2;
  }

  /** A table with more changes than this should fold. */
  get changeShareBytes(): number {
    return this.changeBytes > this.changeRoomBytes
      ? this.changeRoomBytes / this.loaded.size
      : Number.POSITIVE_INFINITY;
  }

  touch(table: Loaded): void {
    this.loaded.delete(table);
    this.loaded.add(table);
  }

  /** Unloads idle tables as needed, and returns whether there is room for more changes. */
  makeRoom(spared?: Loaded): boolean {
    const hasRoom = (): boolean => this.changeBytes <= 1.5 * this.changeRoomBytes;
    for (const table of this.loaded) {
      if (hasRoom()) return true;
      if (table !== spared) table.unloadIfIdle();
    }
    return hasRoom();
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
