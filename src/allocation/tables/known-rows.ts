import { type Page, Row } from './page';
import type { PageIndex } from './page-index';
import type { TableMemory } from './table-memory';

/** The memory that a row uses, apart from its text. */
const ROW_BYTES = 160;
const bytesOf = (key: string, value: string): number => ROW_BYTES + key.length + value.length;
/** A Map copies all its entries when it grows. With one Map for a million rows, every caller waits over 100 ms. */
const SHARDS = 16;

function shardOf(key: string): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = (Math.imul(hash, 31) + key.charCodeAt(at)) | 0;
  return (hash >>> 0) % SHARDS;
}

/**
 * The rows that the log has changed, and a cache of rows that are written again and again.
 * One look-up here takes a fraction of a search through the index and a page.
 */
export class KnownRows {
  /** A shard is made when it gets its first row, since a node can hold thousands of small tables. */
  private readonly shards: (Map<string, Row> | undefined)[] = [];
  private nextShardToTrim = 0;
  /** The memory used by the rows that the log has changed. */
  changeBytes = 0;
  private cachedBytes = 0;
  private closed = false;

  constructor(
    private readonly index: PageIndex,
    private readonly memory: TableMemory,
  ) {}

  find(key: string): Row | undefined {
    return this.shards[shardOf(key)]?.get(key);
  }

  add(key: string): Row {
    const row = new Row(key);
    const shard = shardOf(key);
    this.shards[shard] ??= new Map();
    this.shards[shard].set(key, row);
    return row;
  }

  /** Records a change that is in the log. Returns the row's page, unless that already lists the row as changed. */
  change(row: Row, value: string): Page | undefined {
    const { index } = this;
    row.value = value;
    if (row.changeBytes > 0) return undefined;
    row.changeBytes = bytesOf(row.key, value);
    this.countChanges(row.changeBytes);
    if (row.indexRevision !== index.revision) {
      row.page = index.pageOf(row.key);
      row.indexRevision = index.revision;
    }
    row.page?.changes.push(row);
    return row.page;
  }

  /** Keeps the row beyond the next fold, if there is room. */
  cache(row: Row): void {
    if (row.cachedBytes > 0 || this.memory.rowRoomBytes <= 0) return;
    row.cachedBytes = bytesOf(row.key, row.drafted);
    this.countCached(row.cachedBytes);
  }

  /** Drops the row as soon as neither its page nor a draft needs it. */
  uncache(row: Row): void {
    this.countCached(-row.cachedBytes);
    row.cachedBytes = 0;
    this.dropIfUnused(row);
  }

  /** Call this once the rows' values have been merged into their page. */
  folded(rows: readonly Row[]): void {
    for (const row of rows) {
      this.countChanges(-row.changeBytes);
      row.changeBytes = 0;
      this.dropIfUnused(row);
    }
  }

  /** Call this when the rows' draft is over, whether or not it was written. */
  release(rows: readonly Row[]): void {
    for (const row of rows) {
      row.inDraft = false;
      this.dropIfUnused(row);
    }
  }

  /** A full cache drops one shard's rows after each fold, so that it follows the scopes that are in use. */
  trimCache(): void {
    if (this.memory.rowRoomBytes > 0) return;
    for (const row of this.shards[this.nextShardToTrim]?.values() ?? []) this.uncache(row);
    this.nextShardToTrim = (this.nextShardToTrim + 1) % SHARDS;
  }

  /** Gives back all its room. */
  close(): void {
    this.countCached(-this.cachedBytes);
    this.countChanges(-this.changeBytes);
    this.closed = true;
  }

  private dropIfUnused(row: Row): void {
    if (row.changeBytes > 0 || row.inDraft || row.cachedBytes > 0) return;
    this.shards[shardOf(row.key)]?.delete(row.key);
  }

  private countChanges(bytes: number): void {
    if (this.closed) return;
    this.changeBytes += bytes;
    this.memory.changeBytes += bytes;
  }

  private countCached(bytes: number): void {
    if (this.closed) return;
    this.cachedBytes += bytes;
    this.memory.rowRoomBytes -= bytes;
  }
}
