import fc from 'fast-check';
import { cleanUp } from '../support/process';
import { Audit } from './audit';
import { IdLog } from './id-log';

afterEach(cleanUp);

test('the log finds a repeat exactly when a plain set does', () => {
  // Close around the end of a page, high in the range of IDs.
  const range = fc.record({
    first: fc.bigInt(2n ** 62n - 60n, 2n ** 62n + 60n),
    count: fc.integer({ min: 1, max: 20 }),
    step: fc.constantFrom(1n, 1n, 3n),
  });
  const agrees = fc.property(fc.array(range, { maxLength: 5 }), (ranges) => {
    const log = new IdLog();
    for (const each of ranges) log.add(each);
    const ids = ranges.flatMap(({ first, count, step }) =>
      Array.from({ length: count }, (_, i) => first + BigInt(i) * step),
    );
    const twice = ids.filter((id, i) => ids.indexOf(id) < i);
    const found = [...log.repeats()];
    return found.length > 0 === twice.length > 0 && found.every((id) => twice.includes(id));
  });
  fc.assert(agrees, { seed: 1, numRuns: 60 });
});

test('one repeat is found among runs that have left memory', () => {
  const log = new IdLog();
  log.addEach(Array.from({ length: 20_000 }, (_, i) => BigInt(2 * i + 1)));
  log.add({ first: 100_000n, count: 10_000_000, step: 1n });
  log.addEach([2n, 7n, 5_000_000n]);
  expect([...log.repeats()].map(Number).sort((a, b) => a - b)).toEqual([7, 5_000_000]);
});

test('strict order binds a call only to those that returned before it began', async () => {
  const audit = new Audit('ledger', true);
  const call = (id: string) => audit.check('client', 1, async () => ({ ids: [id] }));
  await Promise.all([call('R05'), call('R04')]);
  expect(audit.findings()).toEqual([]);
  await call('R03');
  expect(audit.findings()).toEqual(['ledger: 3 came out of order, after 5']);
});
