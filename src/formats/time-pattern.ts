import { type IdmintError, invalidDefinition, quote } from '../base/errors';
import { END_OF_TIME_MS } from '../base/limits';
import { evenTimeline, type Timeline, utcCalendar, ZonedCalendar } from './timeline';

/** Coarse to fine, in the order of the arguments of `Date.UTC`. */
const UNITS = ['year', 'month', 'day', 'hour', 'minute', 'second', 'millisecond'] as const;
const EVEN_UNIT_MS = { hour: 3_600_000, minute: 60_000, second: 1000, millisecond: 1 };

/** Each token's unit, and where `toISOString` has its digits. */
const TOKENS = new Map([
  ['yyyy', { unit: 0, at: 0 }],
  ['yy', { unit: 0, at: 2 }],
  ['MM', { unit: 1, at: 5 }],
  ['dd', { unit: 2, at: 8 }],
  ['HH', { unit: 3, at: 11 }],
  ['mm', { unit: 4, at: 14 }],
  ['ss', { unit: 5, at: 17 }],
  ['SSS', { unit: 6, at: 20 }],
]);

export const YEAR = 0;
export const MONTH = 1;
export const DAY = 2;
/** The unit of both `{fiscal:…}` and `{fiscal-end:…}`. */
export const FISCAL = -1;
/** Where a reading has the years in which the fiscal year begins and ends. */
const FISCAL_AT = { fiscal: 24, 'fiscal-end': 28 };

export interface TimeToken {
  readonly unit: number;
  readonly at: number;
  readonly width: number;
}

/** Splits the pattern of a `{time:…}` field into tokens and the literals between them. */
export function parseTimePattern(pattern: string): (TimeToken | string)[] {
  const unknown = (text: string): IdmintError =>
    invalidDefinition(`{time:…} takes ${[...TOKENS.keys()].join(', ')}, not ${quote(text)}`);
  if (!/[A-Za-z]/.test(pattern)) throw unknown(pattern);
  return Array.from(pattern.matchAll(/([A-Za-z])\1*|[^A-Za-z]+/g), ([piece, letter]) => {
    if (!letter) return piece;
    const token = TOKENS.get(piece);
    if (!token) throw unknown(piece);
    return { ...token, width: piece.length };
  });
}

export function parseFiscalPattern(field: keyof typeof FISCAL_AT, pattern: string | undefined): TimeToken {
  if (pattern === 'yy' || pattern === 'yyyy')
    return { unit: FISCAL, at: FISCAL_AT[field] + 4 - pattern.length, width: pattern.length };
  throw invalidDefinition(`{${field}:…} takes yyyy or yy, not ${quote(pattern ?? '')}`);
}

/** The ticks that a template's time tokens name, and how they read on the zone's wall clock. */
export interface TemplateClock {
  readonly timeline: Timeline;
  /**
   * The ticks from this one to `lastTick` may be printed. Outside them, a year of two digits would come round
   * again.
   */
  readonly firstTick: number;
  readonly lastTick: number;
  /** A text that has each token's digits at its `at`. */
  reading(tick: number): string;
  /** The tick that these digits name; nothing if they are not a valid time. */
  tickOf(digits: readonly (readonly [TimeToken, string])[]): number | undefined;
}

/** The coarsest unit that the tokens skip above their finest, if any. */
export function missingUnit(tokens: readonly TimeToken[]): string | undefined {
  const finest = Math.max(...tokens.map(({ unit }) => unit));
  return UNITS.find((_, unit) => unit < finest && !tokens.some((token) => token.unit === unit));
}

/** A pattern with every unit from the year down to this one. */
export const wholePattern = (finest: number): string =>
  ['yyyy', 'MM', 'dd', 'HH', 'mm', 'ss', 'SSS'].slice(0, finest + 1).join('');

/** The time fields of a template with a `{serial}`. Its ticks are the finest unit that it prints. */
export class TemplateTime implements TemplateClock {
  readonly timeline: Timeline;
  readonly firstTick: number;
  readonly lastTick: number;
  /** Whether it uses a fixed UTC offset in place of the zone. */
  readonly keepsOffset: boolean;
  /** Templates with the same key count the same ticks. */
  readonly key: string;
  private readonly wallClock: Timeline;
  private lastReading?: { readonly tick: number; readonly text: string };

  /** @param offsetMinutes replaces the zone for ticks shorter than a day, because summer time repeats an hour */
  constructor(tokens: readonly TimeToken[], zone: string, offsetMinutes: number) {
    const finest = Math.max(...tokens.map(({ unit }) => unit));
    this.keepsOffset = finest > DAY;
    const unit = UNITS[finest] as (typeof UNITS)[number];
    if (unit === 'year' || unit === 'month' || unit === 'day') {
      this.wallClock = utcCalendar(unit);
      this.timeline = new ZonedCalendar(unit, zone);
      this.key = `${unit}-${encodeURIComponent(zone)}`;
    } else {
      this.wallClock = evenTimeline(0, EVEN_UNIT_MS[unit]);
      this.timeline = evenTimeline(-offsetMinutes * 60_000, EVEN_UNIT_MS[unit]);
      this.key = `${unit}-utc${offsetMinutes < 0 ? '' : '+'}${offsetMinutes}`;
    }
    const hasCentury = tokens.some(({ width }) => width === 4);
    // Tick 0 is left out, because a clock that was never set shows that time.
    this.firstTick = hasCentury ? 1 : this.wallClock.tickAt(Date.UTC(2000, 0));
    this.lastTick = this.wallClock.tickAt(hasCentury ? END_OF_TIME_MS : Date.UTC(2100, 0) - 1);
  }

  reading(tick: number): string {
    if (this.lastReading?.tick !== tick)
      this.lastReading = { tick, text: new Date(this.wallClock.startMs(tick)).toISOString() };
    return this.lastReading.text;
  }

  tickOf(digits: readonly (readonly [TimeToken, string])[]): number | undefined {
    const reading = [...'2000-01-01T00:00:00.000Z'];
    for (const [{ at, width }, text] of digits) reading.splice(at, width, ...text);
    const wallMs = Date.parse(reading.join(''));
    const tick = wallMs >= 0 ? this.wallClock.tickAt(wallMs) : undefined;
    // Date.parse turns 30 February into a day of March.
    return tick !== undefined && digits.every(([{ at }, text]) => this.reading(tick).startsWith(text, at))
      ? tick
      : undefined;
  }
}
