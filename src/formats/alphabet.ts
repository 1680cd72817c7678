import { invalidDefinition, quote } from '../base/errors';

const DIGITS = '0123456789';
const CAPITALS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ';
const NAMED = new Map([
  ['crockford', DIGITS + CAPITALS.replace(/[ILOU]/g, '')],
  ['base36', DIGITS + CAPITALS],
  ['base62', DIGITS + CAPITALS + CAPITALS.toLowerCase()],
  ['hex', `${DIGITS}ABCDEF`],
]);
export const ALPHABET_NAMES = [...NAMED.keys()];
/** Crockford's alphabet leaves these letters out, and reads them as the digits that they look like. */
const CROCKFORD_LOOKALIKES = { I: 1, L: 1, O: 0 };

/** The characters in which numbers are written, lowest first. */
export class Alphabet {
  /** The setting in its standard spelling: a name, or the characters. */
  readonly text: string;
  readonly characters: string;
  readonly base: number;
  /** Whether letters are read in either case. They are, unless the alphabet has some letter in both. */
  readonly ignoresCase: boolean;
  /** What each character means when it is read. */
  private readonly values = new Map<string, number>();
  /** The most characters whose value a plain number holds exactly. */
  readonly exactWidth: number;
  private readonly chunk: bigint;
  /** Every pair of characters in order, which halves the divisions in `write`. */
  private pairs?: string[];

  constructor(setting: string = DIGITS) {
    const named = NAMED.get(setting.toLowerCase());
    this.text = named ? setting.toLowerCase() : checkedCharacters(setting);
    this.characters = named ?? setting;
    this.base = this.characters.length;
    this.ignoresCase = new Set(this.characters.toUpperCase()).size === this.base;
    this.exactWidth = Math.ceil(53 / Math.log2(this.base)) - 1;
    this.chunk = BigInt(this.sizeOf(this.exactWidth));
    const lookalikes = this.text === 'crockford' ? Object.entries(CROCKFORD_LOOKALIKES) : [];
    for (const [character, value] of [
      ...Array.from(this.characters, (each, i) => [each, i] as const),
      ...lookalikes,
    ]) {
      for (const spelling of this.ignoresCase
        ? [character.toUpperCase(), character.toLowerCase()]
        : [character])
        this.values.set(spelling, value);
    }
  }

  get isDecimal(): boolean {
    return this.characters === DIGITS;
  }

  /** Whether text order is the order of the numbers, at a fixed width. */
  get isAscending(): boolean {
    return [...this.characters].sort().join('') === this.characters;
  }

  /** A character class that matches whatever is read as one of its characters. */
  get pattern(): string {
    return `[${[...this.values.keys()].join('').replace(/[\\\]^-]/g, '\\$&')}]`;
  }

  reads(character: string): boolean {
    return this.values.has(character);
  }

  /** Writes at least `width` characters. */
  write(number: number, width: number): string {
    const { characters, base } = this;
    if (characters === DIGITS) return String(number).padStart(width, '0');
    this.pairs ??= [...characters].flatMap((high) => [...characters].map((low) => high + low));
    const square = base * base;
    let text = '';
    let rest = number;
    for (; rest >= base; rest = (rest - (rest % square)) / square) text = this.pairs[rest % square] + text;
    return (rest > 0 ? characters[rest] + text : text).padStart(width, characters[0]);
  }

  /** Writes a number of any size in exactly `width` characters, which must be enough. */
  writeBig(number: bigint, width: number): string {
    const { exactWidth } = this;
    if (width <= exactWidth) return this.write(Number(number), width);
    return (
      this.writeBig(number / this.chunk, width - exactWidth) +
      this.write(Number(number % this.chunk), exactWidth)
    );
  }

  /** Nothing if a character is not in the alphabet. */
  read(text: string): bigint | undefined {
    let number = 0n;
    for (const character of text) {
      const value = this.values.get(character);
      if (value === undefined) return undefined;
      number = number * BigInt(this.base) + BigInt(value);
    }
    return number;
  }

  /** How many numbers `width` characters can hold. It must not be above `exactWidth`. */
  sizeOf(width: number): number {
    return Number(BigInt(this.base) ** BigInt(width));
  }

  /** The width that every number up to `highest` fits in. */
  widthOf(highest: bigint): number {
    let width = 1;
    while (BigInt(this.base) ** BigInt(width) <= highest) width++;
    return width;
  }
}

export const DECIMAL = new Alphabet();

const MAX_SHARED = 100;
const shared = new Map<string, Alphabet>();

/** Keyspaces share their alphabets, since one takes up to 130 KB. */
export function alphabetOf(setting: string | undefined): Alphabet {
  if (setting === undefined) return DECIMAL;
  if (shared.size >= MAX_SHARED) shared.clear();
  const alphabet = shared.get(setting) ?? new Alphabet(setting);
  shared.set(setting, alphabet);
  return alphabet;
}

function checkedCharacters(text: string): string {
  const refuse = (why: string): Error =>
    invalidDefinition(
      `${quote(text)} is not an alphabet: ${why}; use ${ALPHABET_NAMES.join(', ')}, or the characters themselves`,
    );
  // A name that idmint does not know would otherwise be taken for its letters.
  const isWord = /^([A-Za-z][a-z]{2,11}|[A-Z]{3,12})$/.test(text) && [...text].sort().join('') !== text;
  if (isWord || /^(base|hex)[-_]?\d/i.test(text)) throw refuse('there is no such name');
  if (/^\[?(\w-\w)+\]?$/.test(text)) throw refuse('it takes no ranges, so spell each character out');
  if (!/^[!-~]{2,}$/.test(text)) throw refuse('it needs two or more ASCII characters, and no space');
  const repeated = [...text].find((character, i) => text.indexOf(character) !== i);
  if (repeated) throw refuse(`it has ${quote(repeated)} twice`);
  return text;
}
