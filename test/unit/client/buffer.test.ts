import { setImmediate as turn } from 'node:timers/promises';
import { IdBuffer } from '../../../src/client/buffer';
import type { KeyspaceFacts } from '../../../src/client/router';

test('a buffer at rest can serve a burst of half its minSize, however many IDs were taken before', async () => {
  let next = 1n;
  const source = {
    keyspace: 'users',
    // This limit keeps the buffer from growing with the test's rate, as if the IDs were taken slowly.
    facts: { timed: false, maxCount: 1_000 } as KeyspaceFacts,
    timeoutMs: 1_000,
    async reserve(count: number) {
      next += BigInt(count);
      return [{ first: next - BigInt(count), count, step: 1n }];
    },
    closed() {},
  };
  const buffer = new IdBuffer(source, { minSize: 1_000 });
  await buffer.fill();
  let lowest = buffer.available;
  for (let i = 0; i < 3_000; i++) {
    buffer.take();
    await turn();
    lowest = Math.min(lowest, buffer.available);
  }
  expect(lowest).toBeGreaterThanOrEqual(500);
});
