import { type Dating, UNDATED } from '../allocation/counters/periods';
import { IdmintError, quote } from '../base/errors';
import type { Timekeeper } from '../cluster/timekeeper';
import { dateOf, parseDate } from '../formats/calendar';
import type { CodeFormat } from '../formats/code-format';

/** Decides which day a counted code prints, and so in which period it counts. */
export class CodeDating {
  private today: Dating | undefined;

  constructor(
    private readonly name: string,
    private readonly format: CodeFormat,
    private readonly time: Timekeeper,
  ) {}

  /** @param date a document's own date, in place of today */
  of(date?: string): Dating {
    return date === undefined ? this.ofToday() : this.ofDay(parseDate(date));
  }

  /** The day must lie in the next period at the latest. Whether its period is still open shows only in the store. */
  ofDay(day: number): Dating {
    const { dates } = this.format.template;
    if (!dates) return UNDATED;
    const { calendar, firstTick, lastTick } = dates;
    const { currentPeriod } = this.ofToday();
    const refusal = (why: string): IdmintError =>
      new IdmintError('INVALID_DATE', `keyspace ${quote(this.name)} ${why}, not ${dateOf(day)}`);
    if (day < firstTick || day > lastTick)
      throw refusal(`prints dates from ${dateOf(firstTick)} to ${dateOf(lastTick)}`);
    const period = calendar.periodOf(day);
    if (period > currentPeriod + 1)
      throw refusal(
        `takes dates up to the end of the next ${calendar.reset}, which is ${dateOf(calendar.firstDayOf(currentPeriod + 2) - 1)}`,
      );
    return { period, day, currentPeriod, keepsDay: dates.variesWithinPeriod };
  }

  private ofToday(): Dating {
    const { time, today, format } = this;
    const { dates } = format.template;
    if (!dates) return UNDATED;
    const day = dates.timeline.tickAt(time.safeMs());
    // The estimate of the store's clock varies by milliseconds. After midnight, that must not bring back yesterday.
    if (today && (day === today.day || (day + 1 === today.day && time.trusted))) return today;
    if (day > dates.lastTick)
      throw new IdmintError(
        'KEYSPACE_EXHAUSTED',
        `keyspace ${quote(this.name)} has passed the last year that its template can print`,
      );
    format.refuseIfTooEarly(day);
    const period = dates.calendar.periodOf(day);
    this.today = { period, day, currentPeriod: period, keepsDay: dates.variesWithinPeriod };
    return this.today;
  }
}
