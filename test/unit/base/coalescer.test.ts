import { setImmediate as settle } from 'node:timers/promises';
import fc from 'fast-check';
import type { Range } from '../../../src/base/batch';
import { Coalescer } from '../../../src/base/coalescer';
import { IdmintError } from '../../../src/base/errors';

const idsOf = (ranges: Range[]) =>
  ranges.flatMap(({ first, count }) => Array.from({ length: count }, (_, i) => Number(first) + i));
const down = new IdmintError('STORE_UNAVAILABLE', 'the store is down');
const exhausted = new IdmintError('KEYSPACE_EXHAUSTED', 'too few are left');

/** A coalescer over a counter from 1, whose fetches and clock the test drives. */
function setUp({ mergeCount = 100 } = {}) {
  let nowMs = 0;
  let issued = 0;
  const timers = new Set<{ atMs: number; action: () => void }>();
  const counts: number[] = [];
  const open: { resolve: (ranges: Range[]) => void; reject: (error: unknown) => void }[] = [];
  const clock = {
    monotonicMs: () => nowMs,
    wallMs: () => nowMs,
    soon: (action) => process.nextTick(action),
    after(delayMs, action) {
      const timer = { atMs: nowMs + delayMs, action };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const coalescer = new Coalescer(clock, mergeCount, (count) => {
    counts.push(count);
    return new Promise((resolve, reject) => open.push({ resolve, reject }));
  });
  return {
    coalescer,
    counts,
    open,
    /** Resolves with the IDs, or with the error. */
    take: (count = 1) => coalescer.take(count).then(idsOf, (error) => error),
    async answer(max = Number.POSITIVE_INFINITY) {
      await settle();
      const count = counts.at(-1) as number;
      if (issued + count > max) return open.shift()?.reject(exhausted);
      if (open.length === 0) return;
      open.shift()?.resolve([{ first: BigInt(issued + 1), count, step: 1n }]);
      issued += count;
    },
    async refuse(error: unknown) {
      await settle();
      open.shift()?.reject(error);
    },
    async pass(ms: number) {
      await settle();
      nowMs += ms;
      for (const timer of [...timers]) if (timer.atMs <= nowMs && timers.delete(timer)) timer.action();
    },
  };
}

test('callers who wait together share one fetch, and are served in order', async () => {
  const { take, answer, counts } = setUp();
  const calls = [take(), take(3), take(2)];
  await answer();
  expect(await Promise.all(calls)).toEqual([[1], [2, 3, 4], [5, 6]]);
  expect(counts).toEqual([6]);
});

test('a caller who comes during a fetch gets nothing of it', async () => {
  const { take, answer, counts } = setUp();
  const early = take(2);
  await settle();
  const late = take();
  await answer();
  await answer();
  expect([await early, await late, counts]).toEqual([[1, 2], [3], [2, 1]]);
});

test('callers who come straight back share the next fetch', async () => {
  const { take, answer, counts } = setUp();
  const twice = Array.from({ length: 5 }, () => take().then(() => take()));
  await answer();
  await answer();
  await Promise.all(twice);
  expect(counts).toEqual([5, 5]);
});

test('merging stops at the limit, and a larger caller goes alone', async () => {
  const { take, answer, counts } = setUp();
  const calls = [take(60), take(40), take(1), take(500), take(1)];
  for (let i = 0; i < 4; i++) await answer();
  await Promise.all(calls);
  expect(counts).toEqual([100, 1, 500, 1]);
});

test('the last IDs go to whoever they suffice for, in few fetches', async () => {
  const { coalescer, take, answer, counts } = setUp({ mergeCount: 100_000 });
  const calls = [take(50), ...Array.from({ length: 5_000 }, () => take())];
  while (!coalescer.idle) await answer(7);
  const outcomes = await Promise.all(calls);
  expect(outcomes.slice(0, 8)).toEqual([exhausted, [1], [2], [3], [4], [5], [6], [7]]);
  expect(new Set(outcomes.slice(8))).toEqual(new Set([exhausted]));
  expect(counts.length).toBeLessThan(40);
});

test('a refusal does not reach a caller who came after its fetch began', async () => {
  const { take, answer, refuse } = setUp();
  const early = take();
  await settle();
  const late = take();
  await refuse(exhausted);
  await answer();
  expect([await early, await late]).toEqual([exhausted, [1]]);
});

test('a caller whose fetch has begun outwaits the deadline, and one whose fetch has not uses up nothing', async () => {
  const { take, answer, pass, counts } = setUp();
  const inFlight = take();
  await settle();
  const behind = take();
  await pass(3_000);
  const later = take();
  await pass(2_000);
  expect(await behind).toMatchObject({ reason: 'BUSY' });
  await answer();
  await answer();
  expect([await inFlight, await later, counts]).toEqual([[1], [2], [1, 1]]);
});

test('callers past the limit are refused, and the others are served', async () => {
  const { take, answer } = setUp({ mergeCount: 100_000 });
  const calls = Array.from({ length: 10_001 }, () => take());
  await answer();
  expect((await Promise.all(calls)).slice(-2)).toMatchObject([[10_000], { reason: 'BUSY' }]);
});

test('in any interleaving every caller is answered, and IDs rise without a gap in the order of the calls', async () => {
  const step = fc.oneof(fc.integer({ min: 1, max: 120 }), fc.constantFrom('answer', 'refuse', 'pass'));
  const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
    const { coalescer, take, answer, refuse, pass, open } = setUp();
    const calls: { count: number; outcome: Promise<unknown> }[] = [];
    for (const each of steps) {
      if (each === 'answer') await answer(400);
      else if (each === 'refuse') await refuse(down);
      else if (each === 'pass') await pass(2_000);
      else calls.push({ count: each, outcome: take(each) });
      expect(open.length).toBeLessThan(2);
    }
    while (!coalescer.idle) await answer(400).then(() => pass(10));
    const ids: number[] = [];
    for (const { count, outcome } of calls) {
      const got = await outcome;
      if (got instanceof IdmintError) continue;
      expect(got).toHaveLength(count);
      ids.push(...(got as number[]));
    }
    expect(ids).toEqual(ids.map((_, i) => i + 1));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
