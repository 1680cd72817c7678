import { countText, percentText, rateText } from '../../../src/base/wording';

test.each([
  [999_999, '999,999'],
  [1_000_000, '1 million'],
  [999_600_000, '1 billion'],
  [2_139_070_668, '2.14 billion'],
  [`${2n ** 63n - 1n}`, '9.22 quintillion'],
])('the count %s reads %s', (count, text) => {
  expect(countText(count)).toBe(text);
});

test('a rate that has faded reads 0', () => {
  expect([3e-20, 0.002, 8_700].map(rateText)).toEqual(['0/s', '0.002/s', '8.7K/s']);
});

test('a share is rounded down, so that only what is full reads 100%', () => {
  expect([0.29, 0.799, 1 - 1e-13, 1].map(percentText)).toEqual(['29%', '79%', '99%', '100%']);
});
