import { invalidDefinition } from '../base/errors';
import { utcOffsetMs } from './zone';

/** Cuts time into numbered ticks. */
export interface Timeline {
  /** The length of a tick. It is approximate for calendar periods. */
  readonly tickMs: number;
  tickAt(unixMs: number): number;
  startMs(tick: number): number;
}

export function evenTimeline(epochMs: number, tickMs: number): Timeline {
  return {
    tickMs,
    tickAt: (unixMs) => Math.floor((unixMs - epochMs) / tickMs),
    startMs: (tick) => epochMs + tick * tickMs,
  };
}

export type Period = 'day' | 'month' | 'year';

export const DAY_MS = 86_400_000;
const PERIOD_MS: Record<Period, number> = { day: DAY_MS, month: 30 * DAY_MS, year: 365 * DAY_MS };

/** The calendar as UTC has it, which is also how a zone's wall clock reads. */
export function utcCalendar(period: Period): Timeline {
  if (period === 'day') return evenTimeline(0, DAY_MS);
  const months = period === 'month' ? 1 : 12;
  return {
    tickMs: PERIOD_MS[period],
    tickAt(unixMs) {
      const date = new Date(unixMs);
      return Math.floor(((date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth()) / months);
    },
    startMs: (tick) => Date.UTC(1970, tick * months),
  };
}

/** Days, months or years in a named zone, numbered as `utcCalendar` numbers them. */
export class ZonedCalendar implements Timeline {
  readonly tickMs: number;
  private readonly local: Timeline;
  /** The last period that was looked up. Asking `Intl` takes microseconds, which is too long for every call. */
  private cached = { tick: 0, startMs: 0, endMs: 0 };

  /** @param dayStartsMs how long after midnight each period begins, on the zone's wall clock */
  constructor(
    period: Period,
    private readonly zone: string,
    dayStartsMs = 0,
  ) {
    const { tickMs, tickAt, startMs } = utcCalendar(period);
    this.local = {
      tickMs,
      tickAt: (wallMs) => tickAt(wallMs - dayStartsMs),
      startMs: (tick) => startMs(tick) + dayStartsMs,
    };
    this.tickMs = this.local.tickMs;
  }

  tickAt(unixMs: number): number {
    if (unixMs < this.cached.startMs || unixMs >= this.cached.endMs) {
      let tick = this.local.tickAt(unixMs + utcOffsetMs(this.zone, unixMs));
      // A wall clock that is put back across midnight does not reopen the period before.
      if (unixMs >= this.startMs(tick + 1)) tick++;
      // A start that summer time skips comes as much later as the clocks were put forward.
      else if (unixMs < this.startMs(tick)) tick--;
      this.cached = { tick, startMs: this.startMs(tick), endMs: this.startMs(tick + 1) };
    }
    return this.cached.tick;
  }

  startMs(tick: number): number {
    const midnightMs = this.local.startMs(tick);
    // Summer time may begin or end that night, so that midnight comes twice or never.
    const candidates = [-DAY_MS, DAY_MS].map(
      (shiftMs) => midnightMs - utcOffsetMs(this.zone, midnightMs + shiftMs),
    );
    const reached = candidates.filter((unixMs) => unixMs + utcOffsetMs(this.zone, unixMs) >= midnightMs);
    return Math.min(...reached, Math.max(...candidates));
  }
}

/** Refuses a time field that has not begun, or has run out. */
export function checkTimeLeft(
  time: { timeline: Timeline; lastTick: number } | undefined,
  nowMs: number,
): void {
  if (!time) return;
  const iso = (tick: number): string => new Date(time.timeline.startMs(tick)).toISOString();
  const tick = time.timeline.tickAt(nowMs);
  if (tick < 0) throw invalidDefinition(`the epoch ${iso(0)} is in the future`);
  if (tick > time.lastTick) {
    throw invalidDefinition(
      `the time field ran out on ${iso(time.lastTick + 1)}; use a later epoch, a longer tick or a wider field`,
    );
  }
}
