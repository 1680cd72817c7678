const UNITS = [
  ['year', 365.25 * 86_400],
  ['day', 86_400],
  ['hour', 3_600],
  ['minute', 60],
] as const;

/** Prints a duration in the largest unit that fits into it at least twice. */
export function durationText(seconds: number): string {
  const [unit, size] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ['second', 1];
  return plural(Math.max(0, Math.round(seconds / size)), unit);
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

export function rateText(perSecond: number): string {
  // The rate of an idle keyspace fades, but never reaches 0.
  if (perSecond < 0.001) return '0/s';
  return `${perSecond.toLocaleString('en', { maximumSignificantDigits: 3, notation: 'compact' })}/s`;
}

export function runsOutText(isoTime: string | undefined, nowMs: number): string {
  if (isoTime === undefined) return 'never';
  const seconds = (Date.parse(isoTime) - nowMs) / 1000;
  return seconds <= 0 ? 'has run out' : `in ${durationText(seconds)}`;
}

/** The items with commas between, and the number of those that are left out. */
export function listText(items: readonly string[], most: number): string {
  return (
    items.slice(0, most).join(', ') +
    (items.length > most ? ` and ${countText(items.length - most)} more` : '')
  );
}

/** A text such as " and 2 others", to put after the name of the first item. */
export const andOthers = ({ length }: readonly unknown[]): string =>
  length > 1 ? ` and ${plural(length - 1, 'other')}` : '';

const LARGE_NUMBERS = ['million', 'billion', 'trillion', 'quadrillion', 'quintillion'];

/** Exact below a million, and otherwise rounded, such as "2.14 billion". */
export function countText(count: number | bigint | string): string {
  if (Number(count) < 1e6) return Number(count).toLocaleString('en');
  const rounded = Number(Number(count).toPrecision(3));
  const thousands = Math.min(Math.floor(Math.log10(rounded) / 3), LARGE_NUMBERS.length + 1);
  return `${(rounded / 1000 ** thousands).toLocaleString('en')} ${LARGE_NUMBERS[thousands - 2]}`;
}

/** It rounds down, so that only what is full shows 100%. The small addend makes up for 0.29 * 100 being below 29. */
export const percentText = (share: number): string =>
  `${Math.min(share < 1 ? 99 : Number.POSITIVE_INFINITY, Math.floor(share * 100 + 1e-9))}%`;

/** Such as "2027-01-24 09:30 UTC". */
export const timeText = (unixMs: number): string =>
  `${new Date(unixMs).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
