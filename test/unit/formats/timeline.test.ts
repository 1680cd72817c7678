import fc from 'fast-check';
import { utcCalendar, ZonedCalendar } from '../../../src/formats/timeline';
import { utcOffsetMs } from '../../../src/formats/zone';
import { holds } from '../seeded';

const HOUR_MS = 3_600_000;
const dayOf = (date) => utcCalendar('day').tickAt(Date.parse(date));

test.each([
  ['Europe/Berlin', '2026-03-29', 'loses an hour', '2026-03-28T23:00Z', 23],
  ['Europe/Berlin', '2026-10-25', 'gains an hour', '2026-10-24T22:00Z', 25],
  ['Australia/Lord_Howe', '2024-10-06', 'loses half an hour', '2024-10-05T13:30Z', 23.5],
  ['America/Santiago', '2024-09-08', 'has no midnight', '2024-09-08T04:00Z', 23],
  ['America/Santiago', '2024-04-06', 'has its last hour twice', '2024-04-06T03:00Z', 25],
  ['America/Havana', '2024-11-03', 'has two midnights', '2024-11-03T04:00Z', 25],
  ['America/St_Johns', '2010-11-07', 'goes back to the day before', '2010-11-07T02:30Z', 25],
  ['Pacific/Apia', '2011-12-31', 'follows a skipped day', '2011-12-30T10:00Z', 24],
  ['Asia/Kathmandu', '2026-01-01', 'is ordinary', '2025-12-31T18:15Z', 24],
])('in %s, %s %s and is one period', (zone, date, _, start, hours) => {
  const day = dayOf(date);
  const startMs = Date.parse(start);
  const endMs = startMs + hours * HOUR_MS;
  // A new calendar for each moment, so that no answer comes from its cache.
  const tickAt = (unixMs) => new ZonedCalendar('day', zone).tickAt(unixMs);
  expect(new ZonedCalendar('day', zone).startMs(day)).toBe(startMs);
  expect(tickAt(startMs - 1)).toBeLessThan(day);
  for (let unixMs = startMs; unixMs < endMs; unixMs += HOUR_MS / 2) expect(tickAt(unixMs)).toBe(day);
  expect([tickAt(endMs - 1), tickAt(endMs)]).toEqual([day, day + 1]);
});

test("in every zone, a moment's period is the one on the wall calendar, and holds that moment", () => {
  const periods = fc.constantFrom(['day', 10], ['month', 7], ['year', 4]);
  const moments = fc.array(fc.integer({ min: Date.UTC(2020, 0), max: Date.UTC(2060, 0) }), { maxLength: 4 });
  const zones = fc.constantFrom(...Intl.supportedValuesOf('timeZone'));
  holds(
    fc.property(zones, periods, moments, (timeZone, [period, length], unixTimes) => {
      const calendar = new ZonedCalendar(period, timeZone);
      const wall = new Intl.DateTimeFormat('sv', { timeZone });
      const nameAt = (unixMs) => wall.format(unixMs).slice(0, length);
      for (const unixMs of unixTimes) {
        const tick = calendar.tickAt(unixMs);
        const name = new Date(utcCalendar(period).startMs(tick)).toISOString().slice(0, length);
        const [startMs, endMs] = [calendar.startMs(tick), calendar.startMs(tick + 1)];
        const edges = [startMs - 1, startMs, unixMs, endMs - 1, endMs];
        expect(edges.map((edge) => nameAt(edge) === name)).toEqual([false, true, true, true, false]);
        expect(edges.map((edge) => calendar.tickAt(edge) - tick)).toEqual([-1, 0, 0, 0, 1]);
      }
    }),
    500,
  );
});

test.each([
  ['+05:30', 5.5],
  ['+0530', 5.5],
  ['-08', -8],
  ['\u221203:30', -3.5],
])('the zone %s, which a newer Node.js may have stored, is %d hours from UTC', (zone, hours) => {
  expect(utcOffsetMs(zone, 0)).toBe(hours * HOUR_MS);
});

test('a stored zone that this Node.js does not know is named in the error', () => {
  expect(() => utcOffsetMs('America/Newtown', 0)).toThrow(/"America\/Newtown".*upgrade Node\.js/);
});
