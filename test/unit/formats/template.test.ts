import fc from 'fast-check';
import { Template } from '../../../src/formats/template';
import { passesLuhn } from '../../support/luhn';
import { holds, mutated, unlessRefused } from '../seeded';

const inUtc = (template) => new Template({ template });
const field = (name, max) => fc.integer({ min: 1, max }).map((width) => `{${name}:${width}}`);
const maybe = (piece) => fc.option(piece, { nil: '', freq: 2 });
const literal = fc.string({ unit: fc.constantFrom(...'A-/09é単😀'), maxLength: 1 });
const times = (least, most) =>
  fc
    .tuple(fc.constantFrom('yy', 'yyyy'), fc.integer({ min: least, max: most }))
    .map(([year, units]) => [year, 'MM', 'dd', 'HH', 'mm', 'ss', 'SSS'].slice(0, units))
    .map((tokens) => tokens.map((token) => `{time:${token}}`));

/** Every shape of template, with its fields in any order. */
const templateTexts = fc
  .oneof(
    fc.tuple(times(0, 3), field('counter', 15), maybe(field('shard', 6))),
    fc.tuple(times(1, 7), field('infix', 6), field('serial', 9), maybe(field('shard', 6))),
  )
  .map((fields) => fields.flat())
  .chain((fields) =>
    fc.tuple(
      fc.shuffledSubarray(fields, { minLength: fields.length }),
      fc.array(literal, { minLength: 12, maxLength: 12 }),
      maybe(fc.constant('{check}')),
    ),
  )
  .map(([fields, literals, check]) => [...fields, check, ''].map((each, i) => each + literals[i]).join(''));

const moments = fc.integer({ min: Date.UTC(2000, 0, 2), max: Date.UTC(2099, 11, 30) });
const values = fc.record({ unixMs: moments, shard: fc.nat(), infix: fc.nat(), number: fc.maxSafeNat() });

function print(template, { unixMs, shard, infix, number }) {
  const tick = template.clock?.timeline.tickAt(unixMs) ?? 0;
  const calendar = template.dates?.calendar;
  const fields = {
    tick: calendar?.firstDayOf(calendar.periodOf(tick)) ?? tick,
    scope: '',
    shard: shard % template.sizeOf('shard'),
    infix: infix % template.sizeOf('infix'),
    number: number % template.sizeOf(template.counted ? 'counter' : 'serial'),
  };
  return { fields, code: template.printer(fields.tick, fields.shard, fields.infix)(fields.number) };
}

const SAMPLE = { unixMs: Date.parse('2026-03-31T22:05:09.042Z'), shard: 7, infix: 3, number: 42 };

test.each([
  ['ORD{time:yyMMddHHmmss}{shard:2}{infix:2}{serial:4}', 'UTC', 0, 'ORD26033122050907030042'],
  ['{time:yyyy-MM-dd}T{time:HH:mm:ss.SSS}/{infix:1}{serial:2}', 'UTC', 345, '2026-04-01T03:50:09.042/342'],
  ['INV-{time:yyyyMMdd}-{counter:6}', 'Europe/Berlin', 0, 'INV-20260401-000042'],
  ['{COUNTER:3}/{Time:MM/yy}', 'America/New_York', 0, '042/03/26'],
  ['79927398{counter:2}{check}', 'UTC', 0, '79927398424'],
])('%s in %s at offset %d prints %s', (text, zone, offsetMinutes, code) => {
  expect(print(new Template({ template: text, zone }, offsetMinutes), SAMPLE).code).toBe(code);
});

test('every template reads back the fields it printed, so no two share a code', () => {
  const zones = fc.constantFrom('UTC', 'Europe/Berlin', 'America/Santiago', 'Pacific/Kiritimati');
  holds(
    fc.property(
      templateTexts,
      zones,
      fc.integer({ min: -720, max: 840 }),
      values,
      (text, zone, offset, given) => {
        const template = new Template({ template: text, zone }, offset);
        const { fields, code } = print(template, given);
        expect(template.read(code)).toEqual(fields);
      },
    ),
    1_000,
  );
});

test.each([
  ['{time:yyMMdd}{counter:2}', '2000-01-01', '2099-12-31'],
  ['{time:yyMMdd}{infix:1}{serial:2}', '2000-01-01', '2099-12-31'],
  ['{fiscal:yy}{counter:2}', '2001-01-01', '2098-12-31'],
])('%s covers at most one century, so that no text comes round again', (text, ...ends) => {
  const { clock } = inUtc(text);
  expect([clock.firstTick, clock.lastTick].map((tick) => clock.reading(tick).slice(0, 10))).toEqual(ends);
});

describe('the check digit', () => {
  const checked = templateTexts.filter((text) => text.endsWith('{check}')).map(inUtc);

  test("is Luhn's, over all digits before it", () => {
    expect(passesLuhn('79927398713')).toBe(true);
    expect(passesLuhn('79927398714')).toBe(false);
    holds(fc.property(checked, values, (template, given) => passesLuhn(print(template, given).code)));
  });

  test('catches any wrong digit, and any swap of neighbours but 0 and 9', () => {
    holds(
      fc.property(checked, values, fc.integer({ min: 1, max: 9 }), (template, given, error) => {
        const { code } = print(template, given);
        const typos = [...code.matchAll(/\d/g)].flatMap(({ 0: digit, index }) => {
          const pair = code.slice(index, index + 2);
          const wrong = code.slice(0, index) + ((Number(digit) + error) % 10) + code.slice(index + 1);
          const swapped = code.slice(0, index) + pair[1] + pair[0] + code.slice(index + 2);
          return /^(?!09|90)(\d)(?!\1)\d$/.test(pair) ? [wrong, swapped] : [wrong];
        });
        expect(typos.filter((typo) => unlessRefused(() => template.read(typo)))).toEqual([]);
      }),
      50,
    );
  });
});

test.each([
  ['INV-20260230-001', 'there is no such time'],
  ['INV-20261301-001', 'there is no such time'],
  ['INV-20260101-01', 'does not fit'],
  ['INV-20260101-0011', 'does not fit'],
  ['inv-20260101-001', 'does not fit'],
  ['INV-20260101-1e2', 'does not fit'],
])('%s is not read as a code', (code, cause) => {
  expect(() => inUtc('INV-{time:yyyyMMdd}-{counter:3}').read(code)).toThrow(cause);
});

test.each([
  ['', 'could print one text twice'],
  ['{time:yyyyMMddHHmmss}{serial:4}', 'could print one text twice'],
  ['{infix:2}{serial:4}', 'could print one text twice'],
  ['{time:MMdd}{counter:4}', 'has no year'],
  ['{time:yyyydd}{counter:4}', 'has no month'],
  ['{time:yyyymmdd}{counter:4}', 'has no month'],
  ['{time:yyyyMMddhh}{infix:2}{serial:4}', 'not "hh"'],
  ['{time:yyyyMMddHH}{counter:4}', 'no smaller unit of time'],
  ['{time:2026}{counter:4}', 'not "2026"'],
  ['{time:yy}{counter:4}{serial:4}', 'not both'],
  ['{counter:4}{counter:4}', 'two {counter} fields'],
  ['{serial}', 'needs a width'],
  ['{shard:2+}{counter}', 'needs a width'],
  ['{counter}{check:crc}', 'takes luhn, gs1, mod97, mod97-10'],
  ['{fiscal:MM}{counter}', 'takes yyyy or yy'],
  ['{fiscal:yy}{infix:1}{serial:2}', 'need a {counter}'],
  ['{scope}{counter}', 'where the scope meets the counter'],
  ['{counter:16}', 'needs a width from 1 to 15'],
  ['{check}{counter:4}', 'must be the last field'],
  ['{random:4}{counter:4}', 'is not a field'],
  ['{counter:4}}', 'is not a field'],
  [Buffer.from('FÄ-{counter:4}', 'latin1').toString(), 'write it in UTF-8'],
  ['{counter:4}\n', 'control characters'],
  ['{counter:4}{time:yy }', 'end with a space'],
  [`${'é'.repeat(49)}{counter:3}`, '100 bytes at most'],
])('the template %j is refused', (text, cause) => {
  expect(() => inUtc(text)).toThrow(cause);
});

test('a garbled template is refused in one line, or still prints codes that read back', () => {
  let accepted = 0;
  const pieces = ['{', '}', ':', ' ', '0', 'y', 'MM', '{check}', '{serial:1}', '{time: }', '{constructor:1}'];
  holds(
    fc.property(mutated(templateTexts, pieces), values, (text, given) => {
      const template = unlessRefused(() => inUtc(text));
      if (!template) return;
      accepted++;
      const { fields, code } = print(template, given);
      expect(code).not.toMatch(/[{}\p{C}]/u);
      expect(template.clock !== undefined).toBe(/\{time/i.test(text));
      expect(template.read(code.trim())).toEqual(fields);
    }),
    3_000,
  );
  expect(accepted).toBeGreaterThan(300);
});

test('a garbled code is refused in one line, or is just what its fields print', () => {
  const samples = fc.tuple(templateTexts.map(inUtc), values).chain(([template, given]) => {
    const codes = mutated(fc.constant(print(template, given).code), [...'0139 -+.٣', '24', '99']);
    return fc.tuple(fc.constant(template), codes);
  });
  holds(
    fc.property(samples, ([template, code]) => {
      const fields = unlessRefused(() => template.read(code));
      if (fields) expect(template.printer(fields.tick, fields.shard, fields.infix)(fields.number)).toBe(code);
    }),
    2_000,
  );
});
