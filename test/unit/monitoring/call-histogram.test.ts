import fc from 'fast-check';
import { Histogram, Registry } from 'prom-client';
import { CallHistogram } from '../../../src/monitoring/call-histogram';

test("it is scraped as the library's own histogram is", async () => {
  const buckets = [0.001, 0.25, 1];
  const amount = fc.oneof(fc.constantFrom(0, ...buckets), fc.double({ min: 0, max: 3, noNaN: true }));
  const property = fc.asyncProperty(fc.array(fc.tuple(fc.constantFrom('a', 'b'), amount)), async (seen) => {
    const [ours, theirs] = [new Registry(), new Registry()];
    const fast = new CallHistogram('wait_seconds', 'Waits.', 'method', ['a', 'b'], buckets);
    ours.registerMetric(fast.metric);
    const usual = new Histogram({
      name: 'wait_seconds',
      help: 'Waits.',
      labelNames: ['method'],
      buckets,
      registers: [theirs],
    });
    for (const method of ['a', 'b']) usual.zero({ method });
    for (const [method, seconds] of seen) {
      fast.observe(method, seconds);
      usual.observe({ method }, seconds);
    }
    expect(await ours.metrics()).toBe(await theirs.metrics());
  });
  await fc.assert(property, { seed: 1 });
});
