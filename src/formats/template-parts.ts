import { invalidDefinition, quote } from '../base/errors';
import type { Alphabet } from './alphabet';
import { CHECKS, type Check } from './check-digits';
import { parseFiscalPattern, parseTimePattern, type TimeToken } from './time-pattern';

/** A `{serial}` may have this many values in a tick. */
const MAX_SERIALS = 2 ** 30;
const MAX_DECIMAL_WIDTH = 6;

export type NumberField = 'shard' | 'infix' | 'serial' | 'counter';
export type Part =
  | { readonly field: 'literal'; readonly text: string }
  | ({ readonly field: 'time' } & TimeToken)
  | { readonly field: 'scope' }
  | { readonly field: 'check'; readonly check: Check }
  /** A counter that grows has from `width` to `maxWidth` characters. */
  | { readonly field: NumberField; readonly width: number; readonly maxWidth: number };

/** The fields and the texts between them, as they are written. */
export const piecesOf = (template: string): string[] => template.match(/\{[^{}]*\}|[^{}]+|[{}]/g) ?? [];

export const hasVariableWidth = (part: Part): boolean =>
  part.field === 'scope' || ('maxWidth' in part && part.maxWidth > part.width);

/** @param alphabet that of the counter or the serial */
export function parseParts(template: string, alphabet: Alphabet): Part[] {
  if (/[\p{C}\p{Zl}\p{Zp}]/u.test(template))
    throw invalidDefinition('a template may not hold control characters');
  // A byte that is not UTF-8 turns into this character, which would then be in every code for ever.
  if (template.includes('\uFFFD'))
    throw invalidDefinition('the template has a garbled character; write it in UTF-8');
  const parts = piecesOf(template).flatMap((piece) => parsePiece(piece, alphabet));
  const single = parts.map(({ field }) => field).filter((field) => field !== 'literal' && field !== 'time');
  const repeated = single.find((field, i) => single.indexOf(field) !== i);
  if (repeated) throw invalidDefinition(`the template has two {${repeated}} fields`);
  return parts;
}

function parsePiece(piece: string, alphabet: Alphabet): Part[] {
  if (!/[{}]/.test(piece)) return [{ field: 'literal', text: piece }];
  const [, name = '', argument] = /^\{([a-z-]+)(?::(.*))?\}$/i.exec(piece) ?? [];
  const field = name.toLowerCase();
  if (field === 'time' && argument !== undefined)
    return parseTimePattern(argument).map((token) =>
      typeof token === 'string' ? { field: 'literal', text: token } : { field, ...token },
    );
  if (field === 'fiscal' || field === 'fiscal-end')
    return [{ field: 'time', ...parseFiscalPattern(field, argument) }];
  if (field === 'scope' && argument === undefined) return [{ field }];
  if (field === 'check') {
    const check = CHECKS.get(argument?.toLowerCase() ?? 'luhn');
    if (check) return [{ field, check }];
    throw invalidDefinition(`{check:…} takes ${[...CHECKS.keys()].join(', ')}, not ${quote(argument ?? '')}`);
  }
  if (field === 'shard' || field === 'infix' || field === 'serial' || field === 'counter') {
    const most = widestOf(field, alphabet);
    const [, width, grows] = /^([1-9]\d?)(\+)?$/.exec(argument ?? '1+') ?? [];
    if (Number(width) <= most && (!grows || field === 'counter'))
      return [{ field, width: Number(width), maxWidth: grows ? most : Number(width) }];
    throw invalidDefinition(
      `${quote(piece)} needs a width from 1 to ${most} ${alphabet.isDecimal ? 'digits' : 'characters'}`,
    );
  }
  throw invalidDefinition(
    `${quote(piece)} is not a field; use {counter}, {counter:N}, {counter:N+}, {time:PATTERN}, {fiscal:yyyy}, {fiscal-end:yyyy}, {scope}, {infix:N}, {serial:N}, {shard:N} or {check:NAME}`,
  );
}

function widestOf(field: NumberField, alphabet: Alphabet): number {
  if (field === 'counter') return alphabet.exactWidth;
  return field === 'serial' ? alphabet.widthOf(BigInt(MAX_SERIALS)) - 1 : MAX_DECIMAL_WIDTH;
}
