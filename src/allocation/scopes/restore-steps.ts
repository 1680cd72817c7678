import { max, min } from '../../base/spans';
import { baseOf, higherBases, raisedBases } from '../../formats/bases';
import type { Draft, Step } from '../tables/draft';
import type { Table } from '../tables/table';
import type { Summary } from '../tables/table-records';
import { countsKey, type Position, positionIn, positionsIn, scopeOfCountsKey, setCount } from './counts';
import {
  addEntry,
  type Entry,
  keyOfEntry,
  parseEntry,
  parseReceipt,
  receiptKey,
  removeEntry,
} from './entries';
import { searchLedger } from './ledger';
import { recordJump, type Series } from './series';

// The steps by which a restore brings a backup into a table. Each only moves counts forward, so it may run twice.

/** Takes over the later of the first open periods, and the higher of the bases. */
export function mergeSummary(summary: Summary, saved: Summary): void {
  const firstOpenPeriod = Math.max(summary.firstOpenPeriod, saved.firstOpenPeriod);
  const periods = [...new Set([...summary.periods, ...saved.periods])].filter(
    (period) => period >= firstOpenPeriod,
  );
  summary.bases = higherBases(summary.bases, saved.bases);
  summary.firstOpenPeriod = firstOpenPeriod;
  summary.periods = periods.sort((a, b) => a - b);
}

export function summaryStep(saved: Summary): Step<void> {
  return { keys: [], apply: ({ summary }) => mergeSummary(summary, saved) };
}

export function countsStep(key: string, savedRow: string): Step<void> {
  return {
    keys: [key],
    apply(draft, [stored = '']) {
      let row = stored;
      for (const position of positionsIn(savedRow)) row = raise(draft, key, row, position);
      // A scope whose periods are all closed is still a scope.
      if (row !== '') return;
      draft.set(key, savedRow);
      draft.summary.scopes++;
    },
  };
}

/** The ledger was saved after the counts, so an entry may lie above its scope's count. */
export function entryStep(entry: Entry): Step<void> {
  const { scope, period, day, from, count } = entry;
  return {
    keys: [keyOfEntry(entry), receiptKey(entry.key, scope), countsKey(scope)],
    apply(draft, [present, receipt, row = '']) {
      // A key that was forgotten may have been used again since.
      const isLatest = !receipt || keyOfEntry({ ...parseReceipt(receipt), scope }) < keyOfEntry(entry);
      const stored = present ? parseEntry(keyOfEntry(entry), present) : undefined;
      // A receipt counts before a jump that ends at the same index. `trimJumps` mends any other overlap.
      const displaces = stored?.jump !== undefined && !entry.jump;
      if (displaces) removeEntry(draft, stored, '');
      if (displaces || !stored) addEntry(draft, entry, isLatest);
      raise(draft, countsKey(scope), row, { period, day, used: from + count });
    },
  };
}

/** Takes the indexes out of each jump that the entries beside it explain. */
export async function trimJumps(table: Table): Promise<void> {
  let before: Entry | undefined;
  let entry: Entry | undefined;
  const visit = async (after: Entry | undefined): Promise<void> => {
    const kept = entry?.jump ? trimmed(entry, before, after) : entry;
    if (entry && kept !== entry) await table.run(replacement(entry, kept));
    [before, entry] = [kept ?? before, after];
  };
  for await (const page of searchLedger(table, {})) for (const next of page) await visit(next);
  await visit(undefined);
}

/** A lost node may have issued numbers below those that are known. The ledger gets a jump for each such hole. */
export async function explainHoles(table: Table, series: Pick<Series, 'definition' | 'time'>): Promise<void> {
  const { settings, starts, forebears } = series.definition;
  // Otherwise the first entries may have expired, or an earlier keyspace may have kept none.
  const hasAllEntries = settings.remember === 'forever' && !forebears;
  let before: Entry | undefined;
  for await (const page of searchLedger(table, {})) {
    for (const entry of page) {
      const { scope, period, day, from: to } = entry;
      const start = hasAllEntries ? baseOf(starts, period) : to;
      const from = before?.scope === scope && before.period === period ? before.from + before.count : start;
      const hole = { scope, period, day, from, to, jump: 'restore' } as const;
      if (from < to) await table.run({ keys: [], apply: (draft) => recordJump(draft, series, hole) });
      before = entry;
    }
  }
}

/** The same object if it overlaps neither neighbour, and nothing if they cover it. */
function trimmed(jump: Entry, before: Entry | undefined, after: Entry | undefined): Entry | undefined {
  const isBeside = (other: Entry | undefined): other is Entry =>
    other?.scope === jump.scope && other.period === jump.period;
  const from = isBeside(before) ? max(jump.from, before.from + before.count) : jump.from;
  const end = jump.from + jump.count;
  // A later jump is trimmed in its own turn.
  const to = isBeside(after) && !after.jump ? min(end, after.from) : end;
  if (to <= from) return undefined;
  return to - from === jump.count ? jump : { ...jump, from, count: to - from };
}

function replacement(old: Entry, entry: Entry | undefined): Step<void> {
  return {
    keys: [],
    apply(draft) {
      removeEntry(draft, old, '');
      if (entry) addEntry(draft, entry);
    },
  };
}

/**
 * Moves each open period of a scope on by the margin. It must run before `baseStep`.
 * @param end a count that no scope can have passed
 */
export function marginStep(
  series: Pick<Series, 'definition' | 'time'>,
  key: string,
  margin: bigint,
  end: bigint | undefined,
): Step<void> {
  return {
    keys: [key],
    apply(draft, [stored = '']) {
      let row = stored;
      for (const { period, day, used: from } of positionsIn(stored)) {
        if (period < draft.summary.firstOpenPeriod) continue;
        // A copy that did not know this scope may have had it counting from its base.
        const moved = max(from, baseOf(draft.summary.bases, period)) + margin;
        const to = min(moved, end ?? moved);
        recordJump(draft, series, { scope: scopeOfCountsKey(key), period, day, from, to, jump: 'restore' });
        row = raise(draft, key, row, { period, day, used: to });
      }
    },
  };
}

/** A scope or a period that no copy knows may have been used all the same, up to `lastPeriod`. */
export function baseStep(lastPeriod: number, margin: bigint): Step<void> {
  return {
    keys: [],
    apply({ summary }) {
      summary.bases = raisedBases(summary.bases, lastPeriod, margin);
    },
  };
}

function raise(draft: Draft, key: string, row: string, { period, day, used }: Position): string {
  const isHigher = period >= draft.summary.firstOpenPeriod && used > (positionIn(row, period)?.used ?? 0n);
  // No period counts as past, so a restore closes none.
  return isHigher
    ? setCount(draft, key, row, { period, day, currentPeriod: 0, keepsDay: day !== 0 }, used)
    : row;
}
