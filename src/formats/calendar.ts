import { IdmintError, quote } from '../base/errors';
import { DAY_MS, type Timeline, utcCalendar, ZonedCalendar } from './timeline';

export const RESETS = ['day', 'month', 'year', 'never'] as const;
export type Reset = (typeof RESETS)[number];

export interface CalendarSettings {
  readonly zone?: string | undefined;
  /** MM-DD */
  readonly yearStarts?: string | undefined;
  /** HH:MM */
  readonly dayStarts?: string | undefined;
}

export const dayOf = (year: number, month: number, dayOfMonth: number): number =>
  Date.UTC(year, month - 1, dayOfMonth) / DAY_MS;
export const dateOf = (day: number): string => new Date(day * DAY_MS).toISOString().slice(0, 10);

/** Nothing if the text is no date of the form YYYY-MM-DD. */
export function dayOfDate(date: string): number | undefined {
  const day = /^\d{4}-\d\d-\d\d$/.test(date) ? Date.parse(date) / DAY_MS : Number.NaN;
  // Date.parse turns 30 February into a day of March.
  return Number.isInteger(day) && dateOf(day) === date ? day : undefined;
}

export function parseDate(date: string): number {
  const day = typeof date === 'string' ? dayOfDate(date) : undefined;
  if (day !== undefined) return day;
  throw new IdmintError('INVALID_DATE', `${quote(String(date))} is not a date; write it as 2027-03-31`);
}

const MONTHS = utcCalendar('month');

/**
 * A keyspace's business days, and the periods in which its counter runs.
 * Both are numbered from 1970. A counter that never restarts has the one period 0.
 */
export class Calendar {
  readonly days: Timeline;
  /** Absent if the counter never restarts. */
  readonly periods: Timeline | undefined;
  readonly yearStart: { readonly month: number; readonly dayOfMonth: number };

  constructor(
    readonly reset: Reset,
    { zone = 'UTC', yearStarts = '01-01', dayStarts = '00:00' }: CalendarSettings,
  ) {
    const [month = 1, dayOfMonth = 1] = yearStarts.split('-').map(Number);
    const [hours = 0, minutes = 0] = dayStarts.split(':').map(Number);
    const days = new ZonedCalendar('day', zone, (hours * 60 + minutes) * 60_000);
    this.yearStart = { month, dayOfMonth };
    this.days = days;
    this.periods =
      reset === 'never'
        ? undefined
        : {
            tickMs: utcCalendar(reset).tickMs,
            tickAt: (unixMs) => this.periodOf(days.tickAt(unixMs)),
            startMs: (period) => days.startMs(this.firstDayOf(period)),
          };
  }

  /** The calendar years in which the day's fiscal year begins and ends. */
  fiscalYearOf(day: number): [begins: number, ends: number] {
    const { month, dayOfMonth } = this.yearStart;
    const year = new Date(day * DAY_MS).getUTCFullYear();
    const begins = day < dayOf(year, month, dayOfMonth) ? year - 1 : year;
    return [begins, month === 1 && dayOfMonth === 1 ? begins : begins + 1];
  }

  periodOf(day: number): number {
    if (this.reset === 'year') return this.fiscalYearOf(day)[0] - 1970;
    return this.reset === 'month' ? MONTHS.tickAt(day * DAY_MS) : this.reset === 'day' ? day : 0;
  }

  firstDayOf(period: number): number {
    if (this.reset === 'year') return dayOf(1970 + period, this.yearStart.month, this.yearStart.dayOfMonth);
    return this.reset === 'month' ? MONTHS.startMs(period) / DAY_MS : period;
  }
}
