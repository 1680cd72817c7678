import fc from 'fast-check';
import { Alphabet } from '../../../src/formats/alphabet';
import { NumberText } from '../../../src/formats/number-text';
import { followClock, uuidTextOf } from '../../../src/formats/uuid-text';
import { holds } from '../seeded';
import { CHARACTERS, charactersOf, spell } from './naive-codes';

const MAX_ID = 2n ** 63n - 1n;
const alphabets = fc.constantFrom(undefined, ...Object.keys(CHARACTERS), '012', '-AZaz', '23456789BCDFGHJK');
const uuids = (settings) => uuidTextOf({ version: 7, ...settings });
const fromBase32 = (text) =>
  [...text.toUpperCase()].reduce((sum, each) => sum * 32n + BigInt(CHARACTERS.crockford.indexOf(each)), 0n);

/** Makes IDs while the clock stands still or rises. */
function make(text, startMs, stepsMs) {
  followClock(Number.MAX_SAFE_INTEGER, 0);
  followClock(startMs, 0);
  let nowMs = startMs;
  return stepsMs.map((stepMs) => {
    nowMs += stepMs;
    return { nowMs, id: text.make(nowMs) };
  });
}

const starts = fc.integer({ min: 1, max: Date.UTC(9000, 0) });
const steps = fc.array(fc.constantFrom(0, 0, 1, 31, 2 ** 32), { minLength: 8, maxLength: 8 });

test('a range of Snowflake IDs is written as each is alone, at one width and in order, and is read again', () => {
  const ranges = fc.record({
    first: fc.bigInt(0n, 2n ** 62n),
    count: fc.integer({ min: 1, max: 70 }),
    step: fc.constantFrom(1n, 2n ** 16n, 2n ** 55n),
  });
  holds(
    fc.property(alphabets, ranges, (alphabet, range) => {
      const text = new NumberText({ prefix: 'cus_', alphabet }, MAX_ID);
      const numbers = Array.from({ length: range.count }, (_, i) => range.first + BigInt(i) * range.step);
      const width = spell(MAX_ID, alphabet, 1).length;
      const ids = [];
      text.writeRange(range, ids);
      expect(ids).toEqual(numbers.map((number) => `cus_${spell(number, alphabet, width)}`));
      expect(ids.toSorted()).toEqual(ids);
      expect(ids.map((id) => text.read(id))).toEqual(numbers);
    }),
  );
});

test('UUIDs in every form rise as text, at one width, and decode to their time', () => {
  const forms = fc.oneof(
    fc.record({ alphabet: alphabets, prefix: fc.constantFrom(undefined, 'cus_') }),
    fc.record({ format: fc.constantFrom('ulid', 'typeid'), prefix: fc.constantFrom(undefined, 'a_b') }),
  );
  holds(
    fc.property(forms, starts, steps, (settings, startMs, stepsMs) => {
      const text = uuids(settings);
      const made = make(text, startMs, stepsMs);
      const ids = made.map(({ id }) => id);
      expect([...new Set(ids)].sort()).toEqual(ids);
      expect(new Set(ids.map(({ length }) => length)).size).toBe(1);
      for (const { id, nowMs } of made) expect(Date.parse(text.decode(id).time)).toBe(nowMs);
    }),
  );
});

test('a ULID is 48 bits of time and 80 more in base 32, and rises by one within a millisecond', () => {
  const text = uuids({ format: 'ulid' });
  holds(
    fc.property(starts, (startMs) => {
      const [first, second] = make(text, startMs, [0, 0]).map(({ id }) => id);
      expect(first).toMatch(/^[0-7][0-9A-HJKMNP-TV-Z]{25}$/);
      expect(fromBase32(first) >> 80n).toBe(BigInt(startMs));
      expect(fromBase32(second)).toBe(fromBase32(first) + 1n);
      expect(text.decode(first.toLowerCase())).toEqual(text.decode(first));
    }),
  );
  expect(() => text.decode(`8${'0'.repeat(25)}`)).toThrow('is not a ULID');
});

test('a TypeID is its type, "_" and a UUID of version 7 in lower-case base 32', () => {
  holds(
    fc.property(fc.constantFrom(undefined, 'a', 'api_key', 'z'.repeat(63)), starts, (prefix, startMs) => {
      const [{ id }] = make(uuids({ format: 'typeid', prefix }), startMs, [0]);
      expect(id).toMatch(new RegExp(`^${prefix ? `${prefix}_` : ''}[0-7][0-9a-hjkmnp-tv-z]{25}$`));
      const bits = fromBase32(id.slice(-26));
      expect([bits >> 80n, (bits >> 76n) & 15n, (bits >> 62n) & 3n]).toEqual([BigInt(startMs), 7n, 2n]);
    }),
  );
});

test("the specification's TypeID decodes, and its misspellings do not", () => {
  const text = uuids({ format: 'typeid', prefix: 'prefix' });
  const suffix = '01h455vb4pex5vsknk084sn02q';
  expect(Date.parse(text.decode(`prefix_${suffix}`).time)).toBe(0x01890a5dac96);
  for (const id of [
    suffix,
    `other_${suffix}`,
    `prefix_${suffix.toUpperCase()}`,
    `prefix_8${suffix.slice(1)}`,
  ])
    expect(() => text.decode(id)).toThrow('is not a UUID');
});

test.each([
  [{ format: 'typeid', prefix: 'user_' }, 'only the letters a to z'],
  [{ format: 'typeid', prefix: 'User' }, 'only the letters a to z'],
  [{ format: 'ulid', version: 4 }, '--version 4 or --alphabet'],
  [{ format: 'ulid', alphabet: 'hex' }, '--version 4 or --alphabet'],
  [{ alphabet: 'BA9' }, 'in ASCII order'],
  [{ alphabet: '01' }, '100 bytes at most'],
  [{ alphabet: 'base58' }, 'no such name'],
  [{ alphabet: '0120' }, '"0" twice'],
  [{ alphabet: '0 1' }, 'no space'],
])('%j is refused', (settings, cause) => {
  expect(() => uuids(settings)).toThrow(cause);
});

test('an alphabet is read in the other case, unless it has some letter in both', () => {
  for (const name of ['crockford', 'base36', 'hex', 'base62', 'ABa'])
    expect(new Alphabet(name).read('A') === new Alphabet(name).read('a')).toBe(
      !charactersOf(name).includes('a'),
    );
  expect(new Alphabet('crockford').read('iLoO')).toBe(new Alphabet('crockford').read('1100'));
  expect(new Alphabet('crockford').read('U')).toBeUndefined();
});

test.each(['A-Z', '0-9a-f', '[A-Z]', 'DECIMAL'])(
  '%s is not taken for the characters of an alphabet',
  (text) => {
    expect(() => new Alphabet(text)).toThrow('is not an alphabet');
  },
);
