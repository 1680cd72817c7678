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
  return `${perSecond.toLocaleString('en', { maximumSignificantDigits: 3, notation: 'compact' })}/s`;
}

export function runsOutText(isoTime: string | undefined, nowMs: number): string {
  if (isoTime === undefined) return 'never';
  const seconds = (Date.parse(isoTime) - nowMs) / 1000;
  return seconds <= 0 ? 'has run out' : `in ${durationText(seconds)}`;
}

/** The items with commas between, and the number of those that are left out. */
export function listText(items: readonly string[], most: number): string {
  return items.slice(0, most).join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
}
