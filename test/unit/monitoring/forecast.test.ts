import type { Definition } from '../../../src/formats/definition';
import type { Outlook } from '../../../src/kinds/issuer';
import { forecastOf, roomUsed } from '../../../src/monitoring/forecast';
import { nearLimit, shortages } from '../../../src/monitoring/keyspace-problems';
import { NO_TRAFFIC, type Traffic } from '../../../src/monitoring/traffic';

const NOW_MS = Date.UTC(2027, 0, 2, 12);
const HOUR = 3_600;
const DAY = 24 * HOUR;

const keyspace = (settings: object = {}) =>
  ({ settings: { name: 'orders', kind: 'sequence', spread: '1', max: '1000', ...settings } }) as Definition;

/** So many IDs in so many seconds, of which `recentIds` came in the last ten minutes. */
const history = (ids: number, seconds: number, recentIds = ids * Math.min(1, 600 / seconds)): Traffic => ({
  ...NO_TRAFFIC,
  long: { ids, seconds },
  recent: { ids: recentIds, seconds: Math.min(seconds, 600) },
});

const forecast = (left: number, size: number, traffic = NO_TRAFFIC, more: Outlook = {}, settings = {}) =>
  forecastOf(keyspace(settings), { left: BigInt(left), size: BigInt(size), ...more }, traffic, NOW_MS);
const problems = (...args: Parameters<typeof forecast>) => shortages([forecast(...args)], NOW_MS);

test.each([
  ['two invoices in ten seconds', 997, 999, history(2, 10)],
  ['two invoices in an hour, of very few', 18, 20, history(2, HOUR)],
  ['a burst in the first minute', 900, 1_000, history(100, 60)],
  ['one batch of a hundredth of the IDs', 99_000, 100_000, history(1_000, 900, 1_000)],
  ['no use at all', 1_000, 1_000, history(0, 5 * DAY)],
])('%s give no forecast and no warning', (_, left, size, traffic) => {
  expect(forecast(left, size, traffic)).toMatchObject({ tooEarly: true, runsOutMs: Infinity });
  expect(problems(left, size, traffic)).toEqual([]);
});

test('a steady rate gives a warning as soon as its history reaches far enough', () => {
  expect(problems(20_000, 30_000, history(900, 0.9 * DAY))).toEqual([]);
  expect(problems(20_000, 30_000, history(1_000, DAY))).toEqual([
    expect.stringMatching(/^keyspace "orders" runs out in 20 days, at about 2027-01-22 12:00 UTC; /),
  ]);
});

test('a forecast that alarms nobody needs only ten minutes', () => {
  expect(forecast(400 * DAY, 500 * DAY, history(600, 600)).runsOutMs).toBe(NOW_MS + 400 * DAY * 1000);
});

test('a caller that runs away is not hidden by a quiet week', () => {
  expect(problems(600_000, 1_000_000, history(107_000, 7 * DAY, 100_000))).toEqual([
    expect.stringContaining('runs out in 60 minutes'),
  ]);
});

test.each([
  [201, []],
  [200, [expect.stringContaining('has used 80% of its IDs, and has 200 left')]],
  [10, [expect.stringContaining('has used 99% of its IDs, and has 10 left')]],
  [0, [expect.stringContaining('has run out')]],
])('an idle keyspace with %i of 1,000 IDs left is judged by its share', (left, expected) => {
  expect(problems(left, 1_000)).toEqual(expected);
});

describe('a counter that restarts', () => {
  const at = (hour: number): Outlook => ({
    period: { startMs: NOW_MS - hour * HOUR * 1000, endMs: NOW_MS + (24 - hour) * HOUR * 1000 },
    endsMs: Date.UTC(2100, 0),
  });

  test('may be 85% full late in its day, but not at noon', () => {
    expect(roomUsed(forecast(150, 1_000, NO_TRAFFIC, at(23))).ids).toBeUndefined();
    expect(problems(150, 1_000, NO_TRAFFIC, at(23))).toEqual([]);
    expect(problems(150, 1_000, NO_TRAFFIC, at(12))).toEqual([
      expect.stringContaining('85% of its IDs, and has 150 left until its next period begins at 2027-01-03'),
    ]);
  });

  test('runs out only if that comes before its next period', () => {
    expect(problems(500, 1_000, history(500, 6 * HOUR), at(20))).toEqual([]);
    expect(problems(500, 1_000, history(500, 6 * HOUR), at(6))).toEqual([
      expect.stringContaining('in 6 hours'),
    ]);
  });

  test('says when a full period ends', () => {
    expect(problems(0, 1_000, NO_TRAFFIC, at(23))).toEqual([
      expect.stringContaining('has run out until its next period begins at 2027-01-02 13:00 UTC'),
    ]);
  });
});

test.each([
  [{}, 'idmint keyspace update orders --max N'],
  [{ scramble: true }, 'starts above its max'],
  [{ kind: 'code' }, 'a wider {counter}'],
  [{ counter: 'db/orders' }, 'column in its database'],
  [{ max: `${2n ** 63n - 1n}` }, 'make a new keyspace'],
])('the advice for a full keyspace fits the settings %j', (settings, advice) => {
  expect(problems(0, 1_000, NO_TRAFFIC, {}, settings)).toEqual([expect.stringContaining(advice)]);
});

test('of many shortages, the worst twenty are told and the rest are counted', () => {
  const many = Array.from({ length: 100 }, (_, i) =>
    forecast(99 - i, 1_000, NO_TRAFFIC, {}, { name: `k${i}` }),
  );
  const told = shortages(many, NOW_MS);
  expect(told).toHaveLength(21);
  expect(told[0]).toContain('"k99" has run out');
  expect(told[20]).toContain('k79, k78, k77, k76, k75 and 75 more');
});

test('the limit on keyspaces is warned of from 80%', () => {
  expect(nearLimit(15_999, 20_000)).toEqual([]);
  expect(nearLimit(16_000, 20_000)).toEqual([
    expect.stringMatching(/16,000 keyspaces, and the limit is 20,000; .*--scoped/),
  ]);
});
