import fc from 'fast-check';
import { dateOf, parseDate } from '../../../src/formats/calendar';
import { CodeFormat } from '../../../src/formats/code-format';
import { Template } from '../../../src/formats/template';
import { code } from '../../../src/kinds/code';
import { holds, unlessRefused } from '../seeded';
import * as naive from './naive-codes';

const oneOf = fc.constantFrom;
const maybe = (...values) => fc.oneof(fc.constant(undefined), oneOf(...values));
const ALPHABETS = [
  ...Object.keys(naive.CHARACTERS),
  '01',
  '123',
  'AB',
  'aA-',
  '-_./:',
  '^]\\',
  '23456789BCDFGHJK',
];
const COUNTERS = ['{counter}', '{counter:1+}', '{counter:2+}', '{counter:2}', '{counter:6}'];
const CHECKS = ['{check}', ...Object.keys(naive.CHECKS).map((name) => `{check:${name}}`)];

/** Any fields in any order, with the settings that they can take. Many of the templates are ambiguous. */
const specsWith = (numbers, times) =>
  fc
    .record({
      fields: fc
        .tuple(
          oneOf(...numbers),
          maybe('{time:yy}', '{time:yyyy}', '{time:yy-MM}'),
          maybe('{time:MM}'),
          maybe(...times),
          maybe('{fiscal:yy}', '{fiscal:yyyy}', '{fiscal-end:yy}', '{fiscal-end:yyyy}'),
          maybe('{scope}'),
          maybe('{shard:1}'),
        )
        .chain((fields) => fc.shuffledSubarray(fields, { minLength: fields.length })),
      literals: fc.array(oneOf('', '', '', '', ...'-01Aa é'), { minLength: 7, maxLength: 7 }),
      ending: fc.oneof(fc.record({ check: maybe(...CHECKS) }), fc.record({ alphabet: oneOf(...ALPHABETS) })),
      reset: maybe('day', 'month', 'year', 'never'),
      yearStarts: maybe('01-01', '04-01', '04-06', '01-31', '03-01', '12-31'),
      dayStarts: maybe('00:00', '02:30'),
      zone: oneOf('UTC', 'Europe/Berlin', 'America/Santiago'),
      scramble: fc.boolean(),
    })
    .map(({ fields, literals, ending: { check = '', alphabet }, yearStarts, dayStarts, ...rest }) => {
      const template = (fields.map((field, i) => (field ? field + literals[i] : '')).join('') + check).trim();
      const scoped = template.includes('{scope}');
      return {
        ...rest,
        name: 'codes',
        kind: 'code',
        template,
        alphabet,
        scoped,
        scramble: rest.scramble && !scoped,
        yearStarts: template.includes('fiscal') || rest.reset === 'year' ? yearStarts : undefined,
        dayStarts: template.includes('yy') ? dayStarts : undefined,
      };
    });

const specs = specsWith(COUNTERS, ['{time:dd}']);
const accepted = specs.filter((spec) => unlessRefused(() => code.settle(spec)) !== undefined);

/** The days around each start of a month or a year that the settings name, and the same days of other years. */
const DATES = ['2027', '2028', '2098'].flatMap((year) =>
  ['01-01', '01-30', '01-31', '02-01', '03-01', '03-31', '04-01', '04-05', '04-06', '12-30', '12-31'].map(
    (day) => `${year}-${day}`,
  ),
);
DATES.push('2028-02-29');

function formatOf(spec) {
  const scrambleKey = spec.scramble ? '000102030405060708090a0b0c0d0e0f' : undefined;
  const format = new CodeFormat({ settings: code.settle(spec), scrambleKey, offsetMinutes: 0 });
  const print = ({ date, scope, shard, count }) => {
    const day = format.template.dates ? parseDate(date) : 0;
    const first = BigInt(day) * format.size + BigInt(count - 1);
    return format.print([{ first, count: 1, step: 1n }], shard, scope)[0];
  };
  return { format, print };
}

const calls = fc.record({
  date: oneOf(...DATES),
  scope: fc.string({ unit: oneOf(...'019-Aa é'), minLength: 1, maxLength: 4 }),
  shard: fc.nat(9),
  count: fc.oneof(fc.nat(120), fc.maxSafeNat()),
});
const fitting = (call, { size }) => ({ ...call, count: (call.count % Number(size)) + 1 });

test('every accepted template prints what its naive twin does, and decodes it again', () => {
  holds(
    fc.property(accepted, fc.array(calls, { minLength: 3, maxLength: 3 }), (spec, some) => {
      const { format, print } = formatOf(spec);
      for (const call of some.map((each) => fitting(each, format))) {
        const text = print(call);
        const { tick, number } = format.read(text);
        expect(text).toBe(naive.print(spec, { ...call, count: spec.scramble ? number : call.count }));
        expect(naive.periodOf(spec, dateOf(tick))).toBe(naive.periodOf(spec, call.date));
        const { counter, scope = call.scope, shard = call.shard } = format.decode(text);
        expect([counter, scope, shard]).toEqual([`${call.count}`, call.scope, call.shard]);
      }
    }),
    500,
  );
});

test('a template is accepted just if days of different periods never print the same', () => {
  const outcomes = new Set();
  holds(
    fc.property(specs, (given) => {
      const spec = { ...given, template: given.template.replace('{scope}', '') || '{counter}' };
      const periods = new Map();
      const repeats = DATES.some((date) => {
        const [text, period] = [naive.print(spec, { date, shard: 0, count: 1 }), naive.periodOf(spec, date)];
        return (periods.get(text) ?? periods.set(text, period).get(text)) !== period;
      });
      outcomes.add(repeats);
      expect(
        unlessRefused(() => new Template({ ...spec, template: `X${spec.template}X` })) === undefined,
      ).toBe(repeats);
    }),
    600,
  );
  expect(outcomes.size).toBe(2);
});

test('a period has the same days as in the naive twin, and one scrambled order for all of them', () => {
  holds(
    fc.property(accepted, (spec) => {
      const { format, print } = formatOf(spec);
      const numbers = new Map();
      for (const date of DATES) {
        const period = format.template.dates?.calendar.periodOf(parseDate(date)) ?? 0;
        const { number } = format.read(print({ date, scope: 's', shard: 0, count: 1 }));
        numbers.set(`${naive.periodOf(spec, date)} ${period} ${number}`, period);
      }
      const expected = new Set(DATES.map((date) => naive.periodOf(spec, date))).size;
      expect([numbers.size, new Set(numbers.values()).size]).toEqual([expected, expected]);
    }),
    60,
  );
});

test('no scope of digits and separators can pass for part of a growing counter', () => {
  let checked = 0;
  const middles = [
    '',
    '-',
    '0',
    '1',
    'A',
    'a',
    '0{shard:1}',
    '{shard:1}0',
    '-{shard:1}',
    '{shard:1}-',
    '0-0',
  ];
  const letters = [...'01A-'];
  const scopes = letters.flatMap((first) => [first, ...letters.map((second) => first + second)]);
  for (const alphabet of [undefined, 'hex', '01', '123', 'AB', 'aA-'])
    for (const template of middles.flatMap((middle) => [
      `{scope}${middle}{counter}`,
      `{counter}${middle}{scope}`,
    ])) {
      const made = unlessRefused(() => new Template({ template, alphabet }));
      if (!made) continue;
      checked++;
      const shards = template.includes('shard') ? [0, 1, 2] : [0];
      const texts = scopes.flatMap((scope) =>
        shards.flatMap((shard) => {
          const print = made.printer(0, shard, 0, scope);
          return Array.from({ length: 40 }, (_, i) => print(i + 1));
        }),
      );
      expect([template, alphabet, new Set(texts).size]).toEqual([template, alphabet, texts.length]);
    }
  expect(checked).toBeGreaterThan(40);
});

test('the template that a refusal suggests is accepted with the same settings', () => {
  let suggestions = 0;
  const numbers = [...COUNTERS, 'X', '{serial:3}', '{infix:1}{serial:3}'];
  holds(
    fc.property(specsWith(numbers, ['{time:dd}', '{time:ddHH}', '{time:ss}']), (spec) => {
      try {
        code.settle(spec);
      } catch (error) {
        const template = /this would work: (.*?)(; or .*)?$/.exec(error.message)?.[1];
        if (template === undefined)
          return expect(error.message).toMatch(/^only a template with a \{counter\}/);
        suggestions++;
        expect(() => code.settle({ ...spec, template })).not.toThrow();
      }
    }),
    1_500,
  );
  expect(suggestions).toBeGreaterThan(500);
});

test.each([
  ['012027{counter:4}{check:mod97}', 1, '012027000189'],
  ['{counter}{check:mod97}', 97, '9797'],
  ['2027{counter:6}{check:mod97-10}', 1, '202700000132'],
  ['5901234{counter:5}{check:gs1}', 12_345, '5901234123457'],
  ['{counter}{check:luhn}', 7_992_739_871, '79927398713'],
])('%s prints its published check for %d', (template, count, text) => {
  expect(new Template({ template }).printer(0, 0, 0)(count)).toBe(text);
  expect(naive.print({ template }, { date: '', count })).toBe(text);
});

test('every check refuses any one wrong digit', () => {
  const checked = accepted.filter(({ template }) => template.includes('check'));
  holds(
    fc.property(checked, calls, fc.integer({ min: 1, max: 9 }), (spec, call, error) => {
      const { format, print } = formatOf(spec);
      const text = print(fitting(call, format));
      const typos = [...text.matchAll(/\d/g)].map(
        ({ 0: digit, index }) =>
          text.slice(0, index) + ((Number(digit) + error) % 10) + text.slice(index + 1),
      );
      expect(typos.filter((typo) => unlessRefused(() => format.decode(typo)))).toEqual([]);
    }),
    60,
  );
});

test('a business day is the date on the wall clock, less the start of the day, and no day comes back', () => {
  const changes = [
    ['Europe/Berlin', '2027-03-28'],
    ['Europe/Berlin', '2027-10-31'],
    ['America/Santiago', '2024-04-07'],
    ['America/Santiago', '2024-09-08'],
    ['Australia/Lord_Howe', '2027-10-03'],
  ];
  for (const [zone, date] of changes) {
    const wall = new Intl.DateTimeFormat('sv', { timeZone: zone, dateStyle: 'short', timeStyle: 'short' });
    const moments = Array.from({ length: 144 }, (_, i) => Date.parse(date) + (i - 72) * 1_800_000);
    const readings = moments.map((unixMs) => wall.format(unixMs).split(' '));
    for (const dayStarts of ['00:00', '00:30', '02:00', '02:30', '04:00', '23:30']) {
      const template = '{time:yyyyMMdd}{counter}';
      const { timeline } = new Template({ template, zone, dayStarts }).dates;
      const days = moments.map((unixMs) => timeline.tickAt(unixMs));
      const naiveDays = readings.map(([day, time]) => parseDate(day) - (time < dayStarts ? 1 : 0));
      for (const day of new Set(days.filter((each) => each > days[0]))) {
        expect(moments[days.indexOf(day)]).toBe(timeline.startMs(day));
        // A start that summer time skips comes as much later as the clocks were put forward.
        const exists = readings.some((reading) => reading.join() === `${dateOf(day)},${dayStarts}`);
        const lateHalfHours = days.indexOf(day) - naiveDays.indexOf(day);
        expect(exists ? [0] : [0, 1]).toContain(lateHalfHours);
      }
      expect(days).toEqual(days.toSorted((a, b) => a - b));
      expect(new Set(days)).toEqual(new Set(naiveDays));
    }
  }
});

test('a serial is written in any alphabet, and decodes again', () => {
  holds(
    fc.property(oneOf(...ALPHABETS), fc.nat(), fc.boolean(), (alphabet, seed, scramble) => {
      const template = '{time:yyMMdd}{infix:1}{serial:4}';
      const { format } = formatOf({ name: 'codes', kind: 'code', template, alphabet, scramble });
      const sequence = seed % Number(format.size);
      const first = (BigInt(parseDate('2027-01-02')) * 10n + 3n) * format.size + BigInt(sequence);
      const [text] = format.print([{ first, count: 1, step: 1n }], 0, undefined);
      if (!scramble) expect(text).toBe(`2701023${naive.spell(BigInt(sequence), alphabet, 4)}`);
      expect(format.decode(text)).toMatchObject({ worker: 3, sequence });
    }),
  );
});
