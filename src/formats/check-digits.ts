/** A check that is a weighted sum of the digits before it. Other characters are skipped. */
export interface Check {
  readonly width: number;
  /** What a digit adds to the sum, if `place` digits stand between it and the check. */
  weigh(digit: number, place: number): number;
  digitsOf(sum: number): string;
}

const toNextTen = (sum: number): string => `${(10 - (sum % 10)) % 10}`;
const TWO_DIGITS = Array.from({ length: 99 }, (_, number) => `${number}`.padStart(2, '0'));
/** The powers of 10 modulo 97 repeat after 96 steps. */
const POWERS_MOD_97 = Array.from({ length: 96 }, (_, power) => Number(10n ** BigInt(power) % 97n));
const byPowerOfTen = (digit: number, place: number): number => digit * (POWERS_MOD_97[place % 96] as number);

export const CHECKS = new Map<string, Check>([
  [
    'luhn',
    {
      width: 1,
      weigh: (digit, place) => (place % 2 === 0 ? 2 * digit - (digit > 4 ? 9 : 0) : digit),
      digitsOf: toNextTen,
    },
  ],
  ['gs1', { width: 1, weigh: (digit, place) => (place % 2 === 0 ? 3 * digit : digit), digitsOf: toNextTen }],
  ['mod97', { width: 2, weigh: byPowerOfTen, digitsOf: (sum) => TWO_DIGITS[sum % 97 || 97] as string }],
  [
    'mod97-10',
    { width: 2, weigh: byPowerOfTen, digitsOf: (sum) => TWO_DIGITS[98 - ((sum * 100) % 97)] as string },
  ],
]);

/** The sum over the digits in `text`, the last of which has `place` digits between it and the check. */
export function checkSum({ weigh }: Check, text: string, place: number): number {
  let sum = 0;
  for (let i = text.length - 1, at = place; i >= 0; i--) {
    const digit = text.charCodeAt(i) - 48;
    if (digit >= 0 && digit <= 9) sum += weigh(digit, at++);
  }
  return sum;
}
