import { DAY_MS } from './timeline';

/** A year counts as a leap year, so that a period that the law sets is never cut short. */
const UNIT_MS: Record<string, number> = {
  s: 1_000,
  m: 60_000,
  h: 3_600_000,
  d: DAY_MS,
  w: 7 * DAY_MS,
  y: 366 * DAY_MS,
};

/** How long receipts are kept, in milliseconds: Infinity for "forever", and NaN for a text that is no duration. */
export function parseRemember(text: string): number {
  if (text === 'forever') return Number.POSITIVE_INFINITY;
  const [, amount, unit = ''] = /^(\d{1,9})([a-z])$/.exec(text) ?? [];
  return Number(amount) * Number(UNIT_MS[unit]);
}
