import { IdmintError, quote } from '../../base/errors';
import type { Upgrade } from '../../cluster/upgrade';
import { baseOf } from '../../formats/bases';
import { type MarkBirth, sealedCounter } from '../../marks/mark';
import { type MarkRecord, markRecord } from '../../marks/mark-record';
import { keyspaceNameOf, PATHS } from '../../store/paths';
import { put, requireRecord, type Stored } from '../../store/records';
import type { Operation, Store } from '../../store/store';

/** This many used periods before the current one stay open. Time does not count, so a wrong clock closes nothing. */
export const OPEN_PERIODS = 64;
/** Keeps a transaction small. Any further periods are closed with the next one that opens. */
const MAX_CLOSED_AT_ONCE = 500;

/** The day that a call prints, and the period in which it counts. All are 0 without a date in the template. */
export interface Dating {
  readonly period: number;
  readonly day: number;
  /** The period of today, which differs if the call names a date. */
  readonly currentPeriod: number;
  /** Whether the days of a period print differently, so that a count must be kept together with its day. */
  readonly keepsDay: boolean;
}

export const UNDATED: Dating = { period: 0, day: 0, currentPeriod: 0, keepsDay: false };

export type Opening = Pick<Dating, 'period' | 'currentPeriod'>;

/** The periods to close, oldest first, when one more is used. It may be among them itself. */
export function periodsToClose(used: readonly number[], { period, currentPeriod }: Opening): number[] {
  const past = [...new Set([...used, period])].filter((other) => other < currentPeriod);
  return past.sort((a, b) => a - b).slice(0, -OPEN_PERIODS);
}

export function closedPeriod(keyspace: string, { period, currentPeriod }: Opening): IdmintError {
  const name = quote(keyspaceNameOf(keyspace));
  return period === currentPeriod
    ? new IdmintError(
        'CLOCK_BEHIND',
        `the clocks show a period that keyspace ${name} has closed for good; check the clocks of this node and of the store`,
      )
    : new IdmintError(
        'PERIOD_CLOSED',
        `keyspace ${name} has closed the period of that date, because it has used ${OPEN_PERIODS} later ones; give a later date`,
      );
}

/**
 * The write that makes a period's mark also closes the oldest periods, and removes their marks.
 * It is conditional on the keyspace's own mark, or else a slow node could start a removed or sealed period afresh.
 */
export class PeriodBirth implements MarkBirth {
  constructor(
    private readonly parts: { readonly store: Store; readonly upgrade: Pick<Upgrade, 'allows'> },
    private readonly keyspace: string,
    private readonly opening: () => Opening,
  ) {}

  async firstValue(): Promise<bigint> {
    return baseOf((await this.readOwnMark()).record.bases, this.opening().period);
  }

  async conditions(): Promise<Operation[]> {
    const { keyspace } = this;
    const { store, upgrade } = this.parts;
    const path = PATHS.counter(keyspace);
    const [{ record, version }, children] = await Promise.all([this.readOwnMark(), store.list(path)]);
    if (record.sealed) throw sealedCounter(keyspace);
    const opening = this.opening();
    const surplus = periodsToClose(children.map(Number), opening);
    if (surplus.includes(opening.period)) throw closedPeriod(keyspace, opening);
    const closing = surplus.slice(0, MAX_CLOSED_AT_ONCE);
    const lastClosed = closing.at(-1);
    // A 0.1.0 node would take a removed period for an unused one.
    if (lastClosed === undefined || !(await upgrade.allows())) return [{ type: 'check', path, version }];
    const firstOpenPeriod = Math.max(lastClosed + 1, record.firstOpenPeriod ?? 0);
    return [
      put(markRecord, path, { ...record, revision: record.revision + 1, firstOpenPeriod }, version),
      ...closing.map((other): Operation => ({ type: 'remove', path: PATHS.counter(keyspace, other) })),
    ];
  }

  private async readOwnMark(): Promise<Stored<MarkRecord>> {
    const own = await requireRecord(this.parts.store, markRecord, PATHS.counter(this.keyspace));
    const opening = this.opening();
    if (opening.period < (own.record.firstOpenPeriod ?? 0)) throw closedPeriod(this.keyspace, opening);
    return own;
  }
}
