import { IdmintError, quote } from '../../base/errors';
import type { Upgrade } from '../../cluster/upgrade';
import { markRecord } from '../../marks/mark-record';
import { PATHS } from '../../store/paths';
import { put, requireRecord } from '../../store/records';
import type { Operation, Store } from '../../store/store';

/** This many used periods before the current one stay open. Time does not count, so a wrong clock closes nothing. */
export const OPEN_PERIODS = 64;
/** Keeps a transaction small. Any further periods are closed with the next one that opens. */
const MAX_CLOSED_AT_ONCE = 500;

export function closedPeriod(keyspace: string): IdmintError {
  return new IdmintError(
    'CLOCK_BEHIND',
    `the clocks show a period that keyspace ${quote(keyspace)} has closed for good`,
  );
}

/**
 * The operations that go with making a period's mark. They close the oldest periods, and remove their marks.
 * They are conditional on the keyspace's own mark, or else a slow node could start a removed period afresh.
 */
export async function periodOpening(
  store: Store,
  upgrade: Pick<Upgrade, 'allows'>,
  keyspace: string,
  period: number,
): Promise<Operation[]> {
  const path = PATHS.counter(keyspace);
  const [{ record, version }, children] = await Promise.all([
    requireRecord(store, markRecord, path),
    store.list(path),
  ]);
  if (period < (record.firstOpenPeriod ?? 0)) throw closedPeriod(keyspace);
  const earlier = children.map(Number).filter((other) => other < period);
  const closing = earlier
    .sort((a, b) => a - b)
    .slice(0, -OPEN_PERIODS)
    .slice(0, MAX_CLOSED_AT_ONCE);
  const lastClosed = closing.at(-1);
  // A 0.1.0 node would take a removed period for an unused one.
  if (lastClosed === undefined || !(await upgrade.allows())) return [{ type: 'check', path, version }];
  const firstOpenPeriod = Math.max(lastClosed + 1, record.firstOpenPeriod ?? 0);
  return [
    put(markRecord, path, { ...record, revision: record.revision + 1, firstOpenPeriod }, version),
    ...closing.map((other): Operation => ({ type: 'remove', path: PATHS.counter(keyspace, other) })),
  ];
}
