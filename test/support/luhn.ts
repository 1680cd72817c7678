const DOUBLED = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];

/** The textbook check of the digits in a text, which shares nothing with the code that makes check digits. */
export function passesLuhn(text: string) {
  const digits = [...text.replace(/\D/g, '')].reverse().map(Number);
  return digits.reduce((sum, digit, i) => sum + (i % 2 ? DOUBLED[digit] : digit), 0) % 10 === 0;
}
