import { FF1 } from '@noble/ciphers/ff1';
import fc from 'fast-check';
import { Scrambler } from '../../../src/formats/scramble';
import { holds } from '../seeded';

const keys = fc.uint8Array({ minLength: 16, maxLength: 16 }).map((key) => Buffer.from(key).toString('hex'));
const tweaks = fc.bigInt(0n, 2n ** 64n - 1n);
const upTo = (bound) => Array.from({ length: bound }, (_, i) => BigInt(i));

function scrambled(key, bound, values, tweak) {
  const array = BigInt64Array.from(values);
  new Scrambler(key, BigInt(bound)).scramble(array, tweak);
  return [...array];
}

/** A bound of any width up to 63 bits, and some values below it. */
const domains = fc
  .integer({ min: 1, max: 63 })
  .chain((bits) => fc.bigInt(2n ** BigInt(bits - 1), 2n ** BigInt(bits)))
  .chain((bound) =>
    fc.tuple(fc.constant(bound), fc.array(fc.bigInt(0n, bound - 1n), { minLength: 1, maxLength: 3 })),
  );

test('all values below a bound come out once each', () => {
  const bounds = fc.oneof(fc.constantFrom(1, 2, 9, 255, 256, 257, 9_999), fc.integer({ min: 1, max: 2_000 }));
  holds(
    fc.property(keys, bounds, tweaks, (key, bound, tweak) => {
      const values = scrambled(key, bound, upTo(bound), tweak);
      expect(BigInt64Array.from(values).sort().join()).toBe(upTo(bound).join());
    }),
    60,
  );
});

test('for any bound, a value stays below it and unscrambles back', () => {
  holds(
    fc.property(keys, domains, tweaks, (key, [bound, values], tweak) => {
      const results = scrambled(key, bound, values, tweak);
      expect(results.every((result) => result >= 0n && result < bound)).toBe(true);
      expect(results.map((result) => new Scrambler(key, bound).unscramble(result, tweak))).toEqual(values);
    }),
    300,
  );
});

test("it is another library's FF1, applied until the result is below the bound", () => {
  holds(
    fc.property(keys, domains, tweaks, (key, [bound, values], tweak) => {
      const bits = Math.max(8, (bound - 1n).toString(2).length);
      const ff1 = FF1(2, Buffer.from(key, 'hex'), Buffer.from(tweak.toString(16).padStart(16, '0'), 'hex'));
      const walk = (value) => {
        const result = BigInt(
          `0b${ff1.encrypt([...value.toString(2).padStart(bits, '0')].map(Number)).join('')}`,
        );
        return result < bound ? result : walk(result);
      };
      expect(scrambled(key, bound, values, tweak)).toEqual(values.map(walk));
    }),
    300,
  );
});
