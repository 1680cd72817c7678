import type { Row } from './page';
import { rowText } from './rows';
import type { Summary } from './table-records';
import type { TableView } from './table-view';

export const NEEDS_PAGES = Symbol('needs pages');

/** The changes of one round, on top of a view, before they are written. A view has one draft at a time. */
export class Draft {
  /** Replace its arrays, and never change them: the view shares them. */
  readonly summary: Summary;
  /** An upper bound on the length of the rows. */
  length = 0;
  private readonly changes: Row[] = [];
  /** The last key that `get` found, and its row if known. Most steps then set that key, which saves a look-up. */
  private lastKey: string | undefined = undefined;
  private lastRow: Row | undefined = undefined;

  constructor(private readonly view: TableView) {
    this.summary = { ...view.head.record.summary };
  }

  /** Returns the step's result, or `NEEDS_PAGES`. It throws the step's refusal. */
  apply<T>(step: Step<T>): T | typeof NEEDS_PAGES {
    // A fold may have dropped the row since the last step.
    this.lastKey = undefined;
    const { keys } = step;
    const values = new Array<string>(keys.length);
    for (let i = 0; i < keys.length; i++) {
      const value = this.get(keys[i] as string);
      if (value === undefined) return NEEDS_PAGES;
      values[i] = value;
    }
    return step.apply(this, values);
  }

  /** Empty for a key without a value. Nothing if its page must be read first. */
  get(key: string): string | undefined {
    const row = this.view.known.find(key);
    const value = (row?.inDraft ? row.drafted : row?.value) ?? this.view.index.pageOf(key).get(key);
    if (value) {
      this.lastKey = key;
      this.lastRow = row;
    }
    return value;
  }

  /** An empty value deletes the key. */
  set(key: string, value: string): void {
    const { known } = this.view;
    const isLast = key === this.lastKey;
    const row = (isLast ? this.lastRow : known.find(key)) ?? known.add(key);
    this.lastKey = undefined;
    if (!row.inDraft) this.changes.push(row);
    row.inDraft = true;
    row.drafted = value;
    if (isLast && value !== '') known.cache(row);
    this.length += key.length + value.length + 2;
  }

  /** Whether there is anything to write. */
  get changed(): boolean {
    const before = this.view.head.record.summary;
    const differs = (field: string): boolean =>
      this.summary[field as keyof Summary] !== before[field as keyof Summary];
    return this.changes.length > 0 || Object.keys(this.summary).some(differs);
  }

  rows(): string {
    let rows = '';
    for (const { key, drafted } of this.changes) rows += rowText(key, drafted);
    return rows;
  }

  /** Call this once the write is confirmed. */
  confirm(): void {
    for (const row of this.changes) this.view.change(row, row.drafted);
  }

  /** Call this before the view is used again, whether or not the write succeeded. */
  close(): void {
    this.view.known.release(this.changes);
  }
}

/** A part of a round. It may run more than once, because a round that loses a race starts again. */
export interface Step<T> {
  /** The keys that it reads. */
  readonly keys: readonly string[];
  /**
   * If it refuses by throwing, it must not have changed the draft.
   * @param values one for each key; empty for a key without a value
   */
  apply(draft: Draft, values: readonly string[]): T;
}
