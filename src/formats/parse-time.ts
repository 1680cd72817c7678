import { IdmintError, quote } from '../base/errors';
import { utcCalendar, ZonedCalendar } from './timeline';

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d))?$/i;

/**
 * Reads Unix milliseconds, a date (at midnight UTC), or a time with its UTC offset.
 * A time without an offset is refused, because it would depend on the machine.
 */
export function parseTime(text: string): number {
  // Fewer digits are far more likely seconds, or a date without dashes, than a day in early 1970.
  if (/^(0|\d{11,14})$/.test(text)) return Number(text);
  const date = ISO_TIME.exec(text)?.[1];
  // With a space, Date.parse would guess at the order of the date's parts.
  const unixMs = Date.parse(text.toUpperCase().replace(' ', 'T'));
  // Date.parse turns 30 February into a day of March.
  if (date && unixMs >= 0 && new Date(date).toISOString().startsWith(date)) return unixMs;
  throw new IdmintError(
    'INVALID_REQUEST',
    `${quote(text)} is not a time since 1970; write 2026-01-01, 2026-01-01T08:00:00+08:00, or Unix milliseconds`,
  );
}

/** A day or a month, such as 2027-03-31 or 2027-03, on the zone's calendar. Any other time is a single moment. */
export function parseTimeSpan(text: string, zone: string): { firstMs: number; lastMs: number } {
  const period = /^\d{4}-\d\d-\d\d$/.test(text)
    ? 'day'
    : /^\d{4}-(0[1-9]|1[0-2])$/.test(text)
      ? 'month'
      : undefined;
  const unixMs = parseTime(period === 'month' ? `${text}-01` : text);
  if (!period) return { firstMs: unixMs, lastMs: unixMs };
  const tick = utcCalendar(period).tickAt(unixMs);
  const calendar = new ZonedCalendar(period, zone);
  return { firstMs: calendar.startMs(tick), lastMs: calendar.startMs(tick + 1) - 1 };
}
