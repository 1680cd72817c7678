import { getEventListeners } from 'node:events';
import { setImmediate as settle } from 'node:timers/promises';
import fc from 'fast-check';
import { type Batch, type BatchCursor, batchOf } from '../../src/core/batch';
import { Coalescer, type CoalescerOptions } from '../../src/core/coalescer';
import { IdmintError } from '../../src/core/errors';

const asIds = (cursor: BatchCursor, count: number) =>
  Array.from({ length: count }, () => Number(cursor.nextId()));
const down = new IdmintError('STORE_UNAVAILABLE', 'the store is down');
const exhausted = new IdmintError('KEYSPACE_EXHAUSTED', 'too few are left');

/** A coalescer over a counter from 1, whose fetches and clock the test drives. */
function setUp(options: Partial<CoalescerOptions> = {}) {
  let nowMs = 0;
  let issued = 0;
  const timers = new Set<{ atMs: number; action: () => void }>();
  const counts: number[] = [];
  const open: { resolve: (batch: Batch) => void; reject: (error: unknown) => void }[] = [];
  const coalescer = new Coalescer({
    clock: {
      monotonicMs: () => nowMs,
      wallMs: () => nowMs,
      soon: (action) => process.nextTick(action),
      after(delayMs, action) {
        const timer = { atMs: nowMs + delayMs, action };
        timers.add(timer);
        return () => timers.delete(timer);
      },
    },
    fetch: (count) => {
      counts.push(count);
      return new Promise((resolve, reject) => open.push({ resolve, reject }));
    },
    mergeCount: 100,
    maxWaiters: 10_000,
    timedOut: (last) => new IdmintError('DEADLINE_EXCEEDED', last?.message ?? 'too late'),
    ...options,
  });
  return {
    coalescer,
    counts,
    timers,
    open,
    /** Resolves with the IDs, or with the error. */
    take: (count = 1, timeoutMs = 1_000, signal?: AbortSignal) =>
      coalescer.take(count, asIds, timeoutMs, signal).catch((error) => error),
    async answer(max = Number.POSITIVE_INFINITY) {
      await settle();
      const count = counts.at(-1) as number;
      if (issued + count > max) return open.shift()?.reject(exhausted);
      if (open.length === 0) return;
      open.shift()?.resolve(batchOf([{ first: BigInt(issued + 1), count, step: 1n }]));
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

test('callers who wait together share one fetch and one timer, and are served in order', async () => {
  const { take, answer, counts, timers } = setUp();
  const calls = [take(), take(3), take(2)];
  await answer();
  expect(await Promise.all(calls)).toEqual([[1], [2, 3, 4], [5, 6]]);
  expect(counts).toEqual([6]);
  expect(timers.size).toBe(1);
});

test('a caller who comes during a fetch gets nothing of it, not even what another has left', async () => {
  const { take, answer } = setUp();
  const abort = new AbortController();
  const early = take(1, 1_000, abort.signal);
  await settle();
  const late = take();
  abort.abort();
  await answer();
  await answer();
  expect(await early).toMatchObject({ code: 'CANCELLED' });
  expect(await late).toEqual([2]);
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

test('a failed fetch is tried again after the delay, together with those who came meanwhile', async () => {
  const { take, answer, refuse, pass, counts } = setUp({ retryDelayMs: (_, attempt) => 10 * (attempt + 1) });
  const first = take();
  await refuse(down);
  await pass(10);
  await refuse(down);
  const second = take();
  await pass(19);
  expect(counts).toEqual([1, 1]);
  await pass(1);
  await answer();
  expect([await first, await second]).toEqual([[1], [2]]);
  expect(counts).toEqual([1, 1, 2]);
});

test('each caller times out at its own deadline, with the last failure of this outage', async () => {
  const { take, refuse, pass } = setUp({ retryDelayMs: () => 500 });
  const ended: number[] = [];
  const calls = [300, 100].map((ms) => take(1, ms).finally(() => ended.push(ms)));
  await refuse(down);
  await pass(100);
  await settle();
  expect(ended).toEqual([100]);
  await pass(200);
  await pass(200);
  expect(await calls[0]).toMatchObject({ code: 'DEADLINE_EXCEEDED', message: down.message });
  const later = take(1, 50);
  await pass(50);
  expect(await later).toMatchObject({ message: 'too late' });
});

test('a caller that is aborted before the fetch uses up no ID', async () => {
  const { take, counts, coalescer } = setUp();
  const abort = new AbortController();
  const calls = [take(1, 1_000, abort.signal), take(1, 1_000, AbortSignal.abort('why'))];
  abort.abort('why');
  for (const call of calls) expect(await call).toMatchObject({ code: 'CANCELLED', cause: 'why' });
  await settle();
  expect([counts, coalescer.idle]).toEqual([[], true]);
});

test('callers share one listener on a signal, and leave none behind', async () => {
  const { take, answer, pass } = setUp();
  const { signal } = new AbortController();
  const calls = Array.from({ length: 50 }, (_, i) => take(1, i % 2 ? 10 : 1_000, signal));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await pass(10);
  await answer();
  await Promise.all(calls);
  expect(getEventListeners(signal, 'abort')).toHaveLength(0);
});

test('callers past the limit are refused, and the others are served', async () => {
  const { take, answer } = setUp({ maxWaiters: 2 });
  const calls = [take(), take(), take()];
  await answer();
  expect(await Promise.all(calls)).toMatchObject([[1], [2], { reason: 'BUSY' }]);
});

test('failAll reaches those in flight and those behind them', async () => {
  const { take, coalescer } = setUp();
  const inFlight = take();
  await settle();
  const behind = take();
  coalescer.failAll(down);
  expect([await inFlight, await behind]).toEqual([down, down]);
});

test('a fetch that throws at once fails its callers, not the process', async () => {
  const { take } = setUp({
    fetch() {
      throw new TypeError('broken');
    },
  });
  expect(await take()).toMatchObject({ code: 'INTERNAL', message: 'broken' });
});

test('an extraction that throws fails that caller alone', async () => {
  const { coalescer, take, answer } = setUp();
  const refuse = (cursor: BatchCursor) => {
    throw new IdmintError('WRONG_KIND', `not ${cursor.nextId()}`);
  };
  const calls = [coalescer.take(1, refuse, 1_000).catch((error) => error), take()];
  await answer();
  expect(await Promise.all(calls)).toMatchObject([{ message: 'not 1' }, [2]]);
});

test('in any interleaving every caller is answered, and IDs rise in the order of the calls', async () => {
  const step = fc.oneof(
    fc.integer({ min: 1, max: 120 }),
    fc.constantFrom('answer', 'refuse', 'pass', 'abort'),
  );
  const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
    const { coalescer, take, answer, refuse, pass, open } = setUp({
      retryDelayMs: ({ code }) => (code === 'UNAVAILABLE' ? 30 : undefined),
    });
    const calls: { count: number; outcome: Promise<unknown>; abort: AbortController }[] = [];
    for (const each of steps) {
      if (each === 'answer') await answer(400);
      else if (each === 'refuse') await refuse(down);
      else if (each === 'pass') await pass(40);
      else if (each === 'abort') calls.at(-2)?.abort.abort();
      else {
        const abort = new AbortController();
        calls.push({ count: each, outcome: take(each, 100, abort.signal), abort });
      }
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
    expect(ids).toEqual([...new Set(ids)].sort((a, b) => a - b));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
