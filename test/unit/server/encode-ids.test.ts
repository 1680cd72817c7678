import { join } from 'node:path';
import fc from 'fast-check';
import { loadSync } from 'protobufjs';
import type { Range } from '../../../src/base/batch';
import { encodeIds } from '../../../src/server/grpc/encode-ids';
import { ROOT } from '../../support/process';

const MAX_ID = 2n ** 63n - 1n;
const protos = loadSync(join(ROOT, 'proto/idmint/v1/id_service.proto'));

function expectLibraryEncoding(bytes: Buffer, ids: bigint[]) {
  for (const name of ['NextResponse', 'StreamResponse']) {
    const expected = protos
      .lookupType(name)
      .encode({ ids: ids.map(String) })
      .finish();
    expect(bytes.toString('hex')).toBe(Buffer.from(expected).toString('hex'));
  }
}

function expectRangesEncoded(ranges: Range[]) {
  const ids = ranges.flatMap(({ first, count, step }) =>
    Array.from({ length: count }, (_, i) => first + BigInt(i) * step),
  );
  expectLibraryEncoding(encodeIds({ shape: 'ranges', ranges }), ids);
}

const anyId = fc.bigInt({ min: 1n, max: MAX_ID });
const nearCarry = fc
  .tuple(fc.bigInt({ min: 1n, max: 2n ** 31n }), fc.bigInt({ min: 1n, max: 40n }))
  .map(([high, below]) => (high << 32n) - below);
const step = fc.oneof(
  fc.constantFrom(1n, 2n ** 16n, 2n ** 32n - 1n, 2n ** 32n),
  fc.bigInt(1n, 2n ** 58n),
  anyId,
);
const range = fc
  .record({ first: fc.oneof(anyId, nearCarry), count: fc.integer({ min: 1, max: 50 }), step })
  .map((drawn) => ({
    ...drawn,
    count: Math.min(drawn.count, Number((MAX_ID - drawn.first) / drawn.step) + 1),
  }));

test('ranges are encoded as the library encodes their IDs', () => {
  fc.assert(fc.property(fc.array(range, { minLength: 1, maxLength: 5 }), expectRangesEncoded), {
    seed: 1,
    numRuns: 300,
  });
});

test('a part of a list of numbers is encoded as the library encodes it', () => {
  fc.assert(
    fc.property(fc.array(anyId, { minLength: 1, maxLength: 40 }), (ids) => {
      const part = BigInt64Array.from([7n, ...ids, 7n]).subarray(1, -1);
      expectLibraryEncoding(encodeIds({ shape: 'numbers', ids: part }), ids);
    }),
    { seed: 1 },
  );
});

test.each([15, 16, 2_047, 2_048, 100_000])('the length is right for %i IDs', (count) => {
  expectRangesEncoded([{ first: 2n ** 32n - 9n, count, step: 3n }]);
});

test('texts of one length are encoded as the library encodes them', () => {
  const literal = fc
    .string({ unit: 'grapheme', maxLength: 20 })
    .filter((text) => Buffer.byteLength(text) <= 94);
  const numbers = fc.array(fc.integer({ min: 100_000, max: 999_999 }), { minLength: 1, maxLength: 20 });
  fc.assert(
    fc.property(literal, numbers, (prefix, serials) => {
      const textIds = serials.map((serial) => prefix + serial);
      for (const name of ['NextResponse', 'StreamResponse']) {
        const expected = protos.lookupType(name).encode({ textIds }).finish();
        expect(encodeIds({ shape: 'texts', ids: textIds })).toEqual(Buffer.from(expected));
      }
    }),
    { seed: 1 },
  );
});
