import { Calendar, type CalendarSettings, dayOf, type Reset } from './calendar';
import type { Part } from './template-parts';
import { DAY, FISCAL, MONTH, type TemplateClock, type TimeToken, YEAR } from './time-pattern';
import { DAY_MS, type Timeline } from './timeline';

export interface DateSettings extends CalendarSettings {
  readonly reset?: Reset | undefined;
}

/** Nothing unless the template has a `{counter}`, and prints a date or restarts. */
export function datesOf(parts: readonly Part[], settings: DateSettings): TemplateDates | undefined {
  const tokens = parts.filter((part) => part.field === 'time');
  const isDated = tokens.length > 0 || (settings.reset ?? 'never') !== 'never';
  return isDated && parts.some(({ field }) => field === 'counter')
    ? new TemplateDates(tokens, settings)
    : undefined;
}

/** The date fields of a template with a `{counter}`. Its ticks are business days. */
export class TemplateDates implements TemplateClock {
  readonly calendar: Calendar;
  readonly timeline: Timeline;
  readonly firstTick: number;
  readonly lastTick: number;
  /** How often the counter restarts unless `reset` says otherwise: with the finest unit that is printed. */
  readonly defaultReset: Reset;
  readonly printsYear: boolean;
  private lastReading?: { readonly day: number; readonly text: string };

  constructor(
    private readonly tokens: readonly TimeToken[],
    settings: DateSettings,
  ) {
    this.defaultReset = this.prints(DAY) ? 'day' : this.prints(MONTH) ? 'month' : 'year';
    this.calendar = new Calendar(settings.reset ?? this.defaultReset, settings);
    this.timeline = this.calendar.days;
    this.printsYear = this.prints(YEAR) || this.prints(FISCAL);
    const hasCentury = tokens.some(({ width }) => width === 4);
    // A fiscal year reaches into the calendar years beside it.
    const margin = this.prints(FISCAL) ? 1 : 0;
    // The first years are left out, because a clock that was never set shows them.
    this.firstTick = dayOf(hasCentury ? 1972 : 2000 + margin, 1, 1);
    this.lastTick = dayOf((hasCentury ? 9999 : 2099) - margin, 12, 31);
  }

  prints(unit: number): boolean {
    return this.tokens.some((token) => token.unit === unit);
  }

  /** Whether days of different periods always print different texts. */
  get tellsPeriodsApart(): boolean {
    const { reset, yearStart } = this.calendar;
    const tellsDay = this.printsYear && this.prints(MONTH) && this.prints(DAY);
    // A year that starts on 6 April has two Aprils, and an April has days of two such years.
    const monthsFitYears = yearStart.dayOfMonth === 1;
    if (reset === 'never' || tellsDay) return true;
    if (reset === 'day') return false;
    if (reset === 'month')
      return this.prints(MONTH) && (this.prints(YEAR) || (this.prints(FISCAL) && monthsFitYears));
    return (
      this.prints(FISCAL) ||
      (this.prints(YEAR) && monthsFitYears && (yearStart.month === 1 || this.prints(MONTH)))
    );
  }

  /** Whether the days of one period may print different texts. */
  get variesWithinPeriod(): boolean {
    const { reset, yearStart } = this.calendar;
    const splitsMonths = this.prints(FISCAL) && yearStart.dayOfMonth !== 1;
    const splitsYears = this.prints(YEAR) && yearStart.month + yearStart.dayOfMonth > 2;
    return (
      reset !== this.defaultReset || (reset === 'month' && splitsMonths) || (reset === 'year' && splitsYears)
    );
  }

  reading(day: number): string {
    if (this.lastReading?.day !== day)
      this.lastReading = {
        day,
        text: new Date(day * DAY_MS).toISOString() + this.calendar.fiscalYearOf(day).join(''),
      };
    return this.lastReading.text;
  }

  /** The first day that prints these digits. */
  tickOf(digits: readonly (readonly [TimeToken, string])[]): number | undefined {
    const widest = (...units: number[]): string | undefined =>
      digits.filter(([{ unit }]) => units.includes(unit)).sort((a, b) => b[1].length - a[1].length)[0]?.[1];
    // Without a year, any leap year will do.
    const year = Number((widest(YEAR, FISCAL) ?? '04').padStart(4, '20'));
    const months = this.prints(MONTH) ? [Number(widest(MONTH))] : Array.from({ length: 12 }, (_, i) => i + 1);
    const days = this.prints(DAY) ? [Number(widest(DAY))] : [1, this.calendar.yearStart.dayOfMonth];
    return [year - 1, year, year + 1]
      .flatMap((each) => months.flatMap((month) => days.map((day) => dayOf(each, month, day))))
      .find(
        (day) =>
          day >= 0 &&
          day <= this.lastTick &&
          digits.every(([{ at }, text]) => this.reading(day).startsWith(text, at)),
      );
  }
}
