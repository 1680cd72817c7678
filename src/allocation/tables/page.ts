import type { IdmintError } from '../../base/errors';
import { findValue } from './rows';

/** A span of a table's keys, as this node knows it. */
export class Page {
  /** What the log has changed since this node last wrote the page. */
  changes: Row[] = [];
  /** Absent until it is read, and again once the cache has dropped it. */
  rows: string | undefined = undefined;
  /** Absent for a page that the store does not have yet. */
  version: number | undefined = undefined;
  reading: Promise<void> | undefined = undefined;
  damage: IdmintError | undefined = undefined;
  /** Whether it was used since the cache last considered dropping it. */
  used = true;

  constructor(readonly start: string) {}

  /**
   * The value that the store has, without the changes. Empty if there is none, and nothing if it must be read
   * first.
   */
  get(key: string): string | undefined {
    if (this.damage) throw this.damage;
    this.used = true;
    return this.rows === undefined ? undefined : findValue(this.rows, key);
  }
}

/** A row that is in memory by itself, and not only as text in a page. */
export class Row {
  /** Absent until a write of it is confirmed. */
  value: string | undefined = undefined;
  /** The memory that it uses in its page's list of changes, or 0 if it is not in that list. */
  changeBytes = 0;
  /** The memory that it uses in the cache. With 0, it is dropped once it is folded into its page. */
  cachedBytes = 0;
  /** The value that the round under way has given it, if `inDraft`. */
  drafted = '';
  inDraft = false;
  /** Its page, if the index has not changed since. */
  page: Page | undefined = undefined;
  indexRevision = -1;

  constructor(readonly key: string) {}
}
