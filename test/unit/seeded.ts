import fc from 'fast-check';
import { IdmintError } from '../../src/base/errors';

export const holds = <Inputs>(property: fc.IProperty<Inputs>, numRuns = 200) =>
  fc.assert(property, { seed: 2026, numRuns });

/** What `parse` makes of its input, or nothing if it refuses in one line. Any other error is a crash. */
export function unlessRefused<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (error instanceof IdmintError && !error.message.includes('\n')) return undefined;
    throw error;
  }
}

/** Valid texts with a few pieces put in or cut out: random text alone would never get past the first check. */
export function mutated(valid: fc.Arbitrary<string>, pieces: string[]) {
  const piece = fc.oneof(
    { weight: 4, arbitrary: fc.constantFrom('', ...pieces) },
    fc.string({ unit: 'binary', maxLength: 2 }),
  );
  const edit = fc.record({ at: fc.nat(), cut: fc.nat(3), piece });
  return fc.tuple(valid, fc.array(edit, { maxLength: 3 })).map(([start, edits]) =>
    edits.reduce((text, { at, cut, piece }) => {
      const from = at % (text.length + 1);
      return text.slice(0, from) + piece + text.slice(from + cut);
    }, start),
  );
}
