import { BackgroundTask } from '../../base/background-task';
import type { Environment } from '../../base/environment';
import type { Catalogue } from '../../cluster/catalogue';
import type { Timekeeper } from '../../cluster/timekeeper';
import { parseRemember } from '../../formats/remember';
import type { Step } from '../tables/draft';
import type { Table } from '../tables/table';
import { ENTRY_ROWS, type Entry, keyOfEntry, receiptKey, removeEntry } from './entries';
import { entriesIn } from './ledger';

/** The ledger is swept this many times in each `remember` duration. The next two constants limit the pause. */
const SWEEPS = 8;
const MIN_PAUSE_MS = 250;
const MAX_PAUSE_MS = 3_600_000;
const REMOVALS_AT_ONCE = 500;

export interface ExpiryParts {
  readonly env: Environment;
  readonly time: Timekeeper;
  readonly catalogue: Catalogue;
}

/**
 * Removes the entries that are older than the keyspace's `remember` setting. A receipt is valid until it is removed.
 * Both the node's clock and the store's are used: an entry's age starts at the later of the two, and ends at the
 * earlier. So one wrong clock cannot make an entry expire early.
 */
export class Expiry {
  readonly sweeping: BackgroundTask;
  /** The time of the oldest entry that the last sweep left. No sweep is needed until that entry expires. */
  private oldestMs = Number.NEGATIVE_INFINITY;

  /** @param isOwner whether this node owns the keyspace; other nodes do not sweep */
  constructor(
    private readonly parts: ExpiryParts,
    private readonly table: Table,
    private readonly keyspace: string,
    private readonly isOwner: () => boolean,
  ) {
    this.sweeping = new BackgroundTask(parts.env, 'forget old receipts', () => this.work());
  }

  private rememberMs(): number {
    const { catalogue } = this.parts;
    const { settings, retired } = catalogue.require(this.keyspace);
    // The receipts then belong to the keyspace that continues this one.
    const isContinued =
      retired && catalogue.all().some((other) => other.settings.continues === settings.name);
    return isContinued ? Number.POSITIVE_INFINITY : parseRemember(settings.remember as string);
  }

  private async work(): Promise<number> {
    const { time, catalogue } = this.parts;
    if (!this.isOwner() || this.rememberMs() === Number.POSITIVE_INFINITY) return Number.POSITIVE_INFINITY;
    const nowMs = time.safeMs();
    if (nowMs - this.rememberMs() > this.oldestMs && (await this.table.summary()).receiptBytes > 0) {
      // An update that this node has not heard of may have made the time longer.
      await catalogue.sync();
      await this.sweep(nowMs - this.rememberMs(), nowMs);
    }
    return Math.min(MAX_PAUSE_MS, Math.max(MIN_PAUSE_MS, this.rememberMs() / SWEEPS));
  }

  private async sweep(beforeMs: number, nowMs: number): Promise<void> {
    const { table } = this;
    let oldestMs = nowMs;
    const expired: Entry[] = [];
    const remove = (): Promise<unknown> =>
      Promise.all(expired.splice(0).map((entry) => table.run(removal(entry))));
    for await (const rows of table.scan(ENTRY_ROWS.from, ENTRY_ROWS.to)) {
      for (const entry of entriesIn(table, rows)) {
        const sinceMs = entry.timeMs + entry.skewMs;
        if (sinceMs < beforeMs) expired.push(entry);
        else oldestMs = Math.min(oldestMs, sinceMs);
      }
      if (expired.length >= REMOVALS_AT_ONCE) await remove();
    }
    await remove();
    this.oldestMs = oldestMs;
  }
}

function removal(entry: Entry): Step<void> {
  return {
    keys: [keyOfEntry(entry), receiptKey(entry.key, entry.scope)],
    apply(draft, [row, receipt = '']) {
      // Another node may have removed it first.
      if (row) removeEntry(draft, entry, receipt);
    },
  };
}
