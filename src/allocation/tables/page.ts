import type { IdmintError } from '../../base/errors';
import { findValue } from './rows';

/** A span of a table's keys, as this node knows it. */
export class Page {
  /** What the log has changed since this node last wrote the page. */
  changes = new Map<string, string>();
  /** Absent until it is read, and again once the cache has dropped it. */
  rows: string | undefined = undefined;
  /** Absent for a page that the store does not have yet. */
  version: number | undefined = undefined;
  reading: Promise<void> | undefined = undefined;
  damage: IdmintError | undefined = undefined;
  /** Whether it was used since the cache last considered dropping it. */
  used = true;

  constructor(readonly start: string) {}

  /** Empty for a key without a value. Nothing if the page must be read first. */
  get(key: string): string | undefined {
    const changed = this.changes.get(key);
    if (changed !== undefined) return changed;
    if (this.damage) throw this.damage;
    this.used = true;
    return this.rows === undefined ? undefined : findValue(this.rows, key);
  }
}
