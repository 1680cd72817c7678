import { type Dating, type Opening, periodsToClose } from '../counters/periods';
import type { Draft } from '../tables/draft';
import type { Summary } from '../tables/table-records';

// A scope's row says how many indexes it has used: "17", or "20820:17,20819:5" for the periods of a counter that
// restarts. A counter that never restarts has the period 0, and a gapless keyspace without scopes has the scope "".
// If the days of a period print differently, a count has the day of its last code: "57:17@20820".

export const COUNT_ROWS = { from: 'c', to: 'd' };
export const COUNTS_PATTERN = /^(\d{1,20}(@\d{1,7})?|(?=.*\d$)([1-9]\d{0,8}:\d{1,20}(@\d{1,7})?(,|$))+)$/;

export const countsKey = (scope: string): string => COUNT_ROWS.from + scope;
export const scopeOfCountsKey = (key: string): string => key.slice(COUNT_ROWS.from.length);

/** How many indexes a scope has used in one period. */
export interface Position {
  readonly period: number;
  /** The day of the last one, or 0 if that is not kept. */
  readonly day: number;
  readonly used: bigint;
}

function parsePosition(text: string): Position {
  const colon = text.indexOf(':');
  const at = text.indexOf('@');
  return {
    period: colon < 0 ? 0 : Number(text.slice(0, colon)),
    day: at < 0 ? 0 : Number(text.slice(at + 1)),
    used: BigInt(text.slice(colon + 1, at < 0 ? undefined : at)),
  };
}

export const positionsIn = (row: string): Position[] => (row === '' ? [] : row.split(',').map(parsePosition));

/** Nothing if the row has no count for the period. */
export function positionIn(row: string, period: number): Position | undefined {
  const text = period === 0 ? row : row.split(',').find((each) => Number.parseInt(each, 10) === period);
  return text ? parsePosition(text) : undefined;
}

/** Writes a scope's count for an open period, drops its closed periods, and returns its new row. */
export function setCount(draft: Draft, key: string, row: string, dating: Dating, used: bigint): string {
  const { summary } = draft;
  const { period } = dating;
  let changed = dating.keepsDay ? `${used}@${dating.day}` : `${used}`;
  if (period !== 0) {
    if (!summary.periods.includes(period)) openPeriod(summary, dating);
    const stays = (other: number): boolean => other !== period && other >= summary.firstOpenPeriod;
    changed = [
      `${period}:${changed}`,
      ...row.split(',').filter((each) => stays(Number.parseInt(each, 10))),
    ].join();
  }
  if (row === '') summary.scopes++;
  draft.set(key, changed);
  return changed;
}

export function isOpen({ periods, firstOpenPeriod }: Summary, opening: Opening): boolean {
  const { period, currentPeriod } = opening;
  if (period < firstOpenPeriod) return false;
  return (
    period >= currentPeriod || periods.includes(period) || !periodsToClose(periods, opening).includes(period)
  );
}

function openPeriod(summary: Summary, opening: Opening): void {
  const firstOpenPeriod = (periodsToClose(summary.periods, opening).at(-1) ?? -1) + 1;
  summary.firstOpenPeriod = Math.max(summary.firstOpenPeriod, firstOpenPeriod);
  summary.periods = [...summary.periods, opening.period]
    .filter((period) => period >= firstOpenPeriod)
    .sort((a, b) => a - b);
}

/** For each period, the highest count of any scope. */
export type HighestCounts = Map<number, bigint>;

/** Raises `highest` to the counts in a row. It ignores rows that hold no counts. */
export function noteHighest(highest: HighestCounts, key: string, row: string): void {
  for (const { period, used } of key < COUNT_ROWS.to ? positionsIn(row) : [])
    if (used > (highest.get(period) ?? 0n)) highest.set(period, used);
}
