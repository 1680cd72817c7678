import fc from 'fast-check';
import { cleanUp } from '../support/process';
import { eventually } from '../support/wait';
import { Audit } from './audit';
import { ExactLoad } from './exact-load';
import { GaplessAudit } from './gapless-audit';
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

test('each scope has its own order and its own repeats', async () => {
  const audit = new Audit('chats', true);
  const call = (scope: number, id: bigint) => audit.check('client', 1, async () => ({ ids: [id] }), scope);
  for (const id of [1n, 5n]) for (const scope of [1, 2]) await call(scope, id);
  await call(3, 1n);
  expect(audit.findings()).toEqual([]);
  await Promise.all([call(1, 6n), call(1, 6n)]);
  await call(2, 4n);
  expect(audit.findings()).toEqual([
    'chats: 6 in scope 1 was issued twice',
    'chats: 4 in scope 2 came out of order, after 5',
  ]);
});

/** "a1 b2" says that the key a got 1, and b got 2. */
function gaplessFindings(answers: string, current: number, ledger: string) {
  const linesOf = (text: string) => text.split(' ').map(([idempotencyKey, id]) => ({ id, idempotencyKey }));
  const audit = new GaplessAudit('acme');
  for (const { id, idempotencyKey } of linesOf(answers)) audit.record(idempotencyKey, 1, [Number(id)]);
  audit.close(current, linesOf(ledger));
  return audit.findings();
}

test('a series from 1 to n that agrees with the ledger passes, however often a key was answered', () => {
  expect(gaplessFindings('b2 a1 b2 c3', 3, 'a1 b2 c3')).toEqual([]);
});

test.each([
  ['a retry that got a new number', 'a1 a2', 2, 'a1 a2', 'the key a got 1, and then 2'],
  ['a number with two keys', 'a1 b1', 1, 'a1', '1 went to both a and b'],
  ['a gap', 'a1 b3', 3, 'a1 x2 b3', 'no caller got 2'],
  ['a last number that nobody got', 'a1', 2, 'a1 x2', 'no caller got 2'],
  ['a counter below an issued number', 'a1 b2', 1, 'a1', 'callers hold 2 numbers, but the last is 1'],
  ['a wrong key in the ledger', 'a1', 1, 'x1', '1 went to a, but the ledger has 1 for x'],
  ['a line too many in the ledger', 'a1', 1, 'a1 x2', 'the ledger has 2 lines for 1 numbers'],
])('the gapless audit finds %s', (_, answers, current, ledger, finding) => {
  expect(gaplessFindings(answers, current, ledger)).toContain(`gapless, acme: ${finding}`);
});

test('a skipped or repeated number is found, and a failed call is asked again with its key', async () => {
  const answers = [1n, undefined, 2n, 4n, 4n];
  const keys: string[] = [];
  const next = async (_, { scope, idempotencyKey }) => {
    const answer = scope === '0' && keys.push(idempotencyKey) && answers.shift();
    return answer || Promise.reject(new Error('unavailable'));
  };
  const load = new ExactLoad({ next }, () => {});
  await load.start({ call: async () => {} });
  await eventually(() => answers.length === 0);
  await load.stop();
  expect(keys.slice(0, 5).map((key) => keys.indexOf(key))).toEqual([0, 1, 1, 3, 4]);
  expect(load.findings()).toEqual(['exact: 4 came after 2 in scope 0', 'exact: 4 came after 4 in scope 0']);
});
