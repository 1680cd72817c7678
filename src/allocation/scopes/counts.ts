import { OPEN_PERIODS } from '../counters/periods';
import type { Draft } from '../tables/draft';
import type { Summary } from '../tables/table-records';

// A scope's row says how many indexes it has used: "17", or "20820:17,20819:5" for the periods of a counter that
// restarts. A counter that never restarts has the period 0, and a gapless keyspace without scopes has the scope "".

export const COUNT_ROWS = { from: 'c', to: 'd' };
export const COUNTS_PATTERN = /^(\d{1,20}|[1-9]\d{0,8}:\d{1,20}(,[1-9]\d{0,8}:\d{1,20})*)$/;

export const countsKey = (scope: string): string => COUNT_ROWS.from + scope;
export const scopeOfCountsKey = (key: string): string => key.slice(COUNT_ROWS.from.length);

export function periodsIn(row: string): [period: number, count: bigint][] {
  if (!row.includes(':')) return row === '' ? [] : [[0, BigInt(row)]];
  return row.split(',').map((pair) => [Number.parseInt(pair, 10), BigInt(pair.slice(pair.indexOf(':') + 1))]);
}

/** Nothing if the row has no count for the period. */
export function countIn(row: string, period: number): bigint | undefined {
  if (period === 0) return row === '' ? undefined : BigInt(row);
  const pair = row.split(',').find((each) => Number.parseInt(each, 10) === period);
  return pair === undefined ? undefined : BigInt(pair.slice(pair.indexOf(':') + 1));
}

/** Where a scope without a count starts. */
export function baseOf({ bases }: Pick<Summary, 'bases'>, period: number): bigint {
  return bases.find(({ lastPeriod }) => lastPeriod >= period)?.count ?? 0n;
}

/** Writes a scope's count for an open period, drops its closed periods, and returns its new row. */
export function setCount(draft: Draft, key: string, row: string, period: number, count: bigint): string {
  const { summary } = draft;
  let changed = `${count}`;
  if (period !== 0) {
    if (!summary.periods.includes(period)) openPeriod(summary, period);
    const stays = (other: number): boolean => other !== period && other >= summary.firstOpenPeriod;
    changed = [
      `${period}:${count}`,
      ...row.split(',').filter((pair) => stays(Number.parseInt(pair, 10))),
    ].join();
  }
  if (row === '') summary.scopes++;
  draft.set(key, changed);
  return changed;
}

/** Only the periods before the new one count, so a clock that is far ahead closes one period at most. */
function openPeriod(summary: Summary, period: number): void {
  const periods = [...summary.periods, period].sort((a, b) => a - b);
  const surplus = periods.indexOf(period) - OPEN_PERIODS;
  if (surplus > 0) summary.firstOpenPeriod = (periods[surplus - 1] as number) + 1;
  summary.periods = periods.slice(Math.max(0, surplus));
}
