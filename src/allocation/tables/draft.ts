import { rowText } from './rows';
import type { Summary } from './table-records';
import type { TableView } from './table-view';

/** The changes of one round, on top of a view, before they are written. */
export class Draft {
  readonly changes = new Map<string, string>();
  /** Replace its arrays, and never change them: the view shares them. */
  readonly summary: Summary;
  /** An upper bound on the length of the rows. */
  length = 0;

  constructor(private readonly view: TableView) {
    this.summary = { ...view.head.record.summary };
  }

  /** Empty for a key without a value. Nothing if its page must be read first. */
  get(key: string): string | undefined {
    return this.changes.get(key) ?? this.view.index.pageOf(key).get(key);
  }

  /** An empty value deletes the key. */
  set(key: string, value: string): void {
    this.changes.set(key, value);
    this.length += key.length + value.length + 2;
  }

  /** Whether there is anything to write. */
  get changed(): boolean {
    const before = this.view.head.record.summary;
    const differs = (field: string): boolean =>
      this.summary[field as keyof Summary] !== before[field as keyof Summary];
    return this.changes.size > 0 || Object.keys(before).some(differs);
  }

  rows(): string {
    let rows = '';
    for (const [key, value] of this.changes) rows += rowText(key, value);
    return rows;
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
