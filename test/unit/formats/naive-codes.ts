// Codes as docs/codes.md describes them, written the slow and obvious way. It shares nothing with src/.

export const CHARACTERS = {
  crockford: '0123456789ABCDEFGHJKMNPQRSTVWXYZ',
  base36: '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ',
  base62: '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz',
  hex: '0123456789ABCDEF',
};

export const charactersOf = (alphabet = '0123456789'): string => CHARACTERS[alphabet] ?? alphabet;

export function spell(number: bigint, alphabet: string | undefined, width: number) {
  const characters = charactersOf(alphabet);
  const base = BigInt(characters.length);
  let text = '';
  for (let rest = number; rest > 0n; rest /= base) text = characters[Number(rest % base)] + text;
  return text.padStart(width, characters[0]);
}

const fromTheRight = (digits: string) => [...digits].reverse().map(Number);
const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);
const completingTens = (total: number) => `${Math.ceil(total / 10) * 10 - total}`;

export const CHECKS = {
  luhn: (digits) =>
    completingTens(
      sum(fromTheRight(digits).flatMap((digit, i) => fromTheRight(`${i % 2 ? digit : 2 * digit}`))),
    ),
  gs1: (digits) => completingTens(sum(fromTheRight(digits).map((digit, i) => (i % 2 ? digit : 3 * digit)))),
  mod97: (digits) => `${BigInt(digits) % 97n || 97n}`.padStart(2, '0'),
  'mod97-10': (digits) => `${98n - (BigInt(`${digits}00`) % 97n)}`.padStart(2, '0'),
};

function fiscalYears(date: string, yearStarts = '01-01') {
  const begins = Number(date.slice(0, 4)) - (date.slice(5) < yearStarts ? 1 : 0);
  return { fiscal: `${begins}`, 'fiscal-end': `${yearStarts === '01-01' ? begins : begins + 1}` };
}

/** A name for the period in which a date counts. */
export function periodOf({ template, reset, yearStarts }, date: string) {
  const printed = [
    [/dd/, 'day'],
    [/MM/, 'month'],
    [/yy/, 'year'],
    [/^/, 'never'],
  ].find(([token]) => token.test(template));
  const names = { day: date, month: date.slice(0, 7), year: fiscalYears(date, yearStarts).fiscal, never: '' };
  return names[reset ?? printed[1]];
}

export function print({ template, alphabet, yearStarts }, { date, scope, shard, count }) {
  const units = { yyyy: date.slice(0, 4), yy: date.slice(2, 4), MM: date.slice(5, 7), dd: date.slice(8) };
  let text = '';
  for (const [piece, field, argument] of template.matchAll(/\{([a-z-]+):?([^}]*)\}|[^{]+/g)) {
    if (!field) text += piece;
    else if (field === 'scope') text += scope;
    else if (field === 'time') text += argument.replace(/yyyy|yy|MM|dd/g, (token) => units[token]);
    else if (field === 'shard') text += `${shard}`.padStart(Number(argument), '0');
    else if (field === 'counter')
      text += spell(BigInt(count), alphabet, Number.parseInt(argument || '1', 10));
    else if (field === 'check') text += CHECKS[argument || 'luhn'](text.replace(/\D/g, ''));
    else text += fiscalYears(date, yearStarts)[field].slice(-argument.length);
  }
  return text;
}
