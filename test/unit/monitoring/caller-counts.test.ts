import { systemClock } from '../../../src/base/environment';
import { CallerCounts, LISTED_CALLERS, sumCallers } from '../../../src/monitoring/caller-counts';

test('a caller that has drawn many IDs stays listed when the rates start afresh', () => {
  const counts = new CallerCounts(systemClock);
  for (let i = 0; i < LISTED_CALLERS; i++) counts.meterOf(`small-${i}`).total = 1;
  counts.meterOf('bulk').total = 50_000_000;
  counts.restartRates();
  const bulk = { name: 'bulk', rate: 0, issued: '50000000' };
  expect(counts.busiest(LISTED_CALLERS)[0]).toEqual(bulk);
  expect(sumCallers(counts.busiest(LISTED_CALLERS + 1).reverse())[0]).toEqual(bulk);
});
