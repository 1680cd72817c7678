import { systemClock } from '../../../src/base/environment';
import { RateMeter } from '../../../src/base/rate-meter';

function newMeter() {
  let nowMs = 123_456;
  const meter = new RateMeter({ ...systemClock, monotonicMs: () => nowMs });
  /** Counts `perSecond` for that long, reads the rate every `readEvery` seconds, and returns the last. */
  return (perSecond: number, seconds: number, readEvery = 1) => {
    for (let passed = 0; passed < seconds; passed += readEvery) {
      nowMs += readEvery * 1000;
      meter.total += perSecond * readEvery;
      meter.perSecond();
    }
    return meter.perSecond();
  };
}

test('a new meter reads 0', () => {
  expect(newMeter()(0, 0)).toBe(0);
});

test.each([
  [10, 1],
  [60, 60],
  [7_200, 1],
  [7_200, 7_200],
])('a steady rate reads true after %i s, when read every %i s', (seconds, readEvery) => {
  expect(newMeter()(50, seconds, readEvery)).toBeCloseTo(50, 6);
});

test('a burst in the first second counts as spread over ten', () => {
  expect(newMeter()(1_000, 1)).toBeCloseTo(100, -1);
});

test('after ten idle minutes about a third of the rate is left, and after two hours none', () => {
  const run = newMeter();
  run(100, 7_200);
  expect(run(0, 600, 600)).toBeCloseTo(100 / Math.E, 2);
  expect(run(0, 7_200, 60)).toBeCloseTo(0, 2);
});
