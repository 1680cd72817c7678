import { IdmintError, invalidDefinition, quote } from '../base/errors';
import { MAX_SCOPE_BYTES } from '../base/limits';
import { parseTimePattern, TemplateTime, type TimeToken } from './time-pattern';

const MAX_DIGITS = { shard: 6, infix: 6, serial: 9, counter: 15 };
const MAX_CODE_BYTES = 100;

type NumberField = keyof typeof MAX_DIGITS;
type Part =
  | { readonly field: 'literal'; readonly text: string; readonly width: number }
  | ({ readonly field: 'time' } & TimeToken)
  /** A field that `grows` has at least `width` characters. */
  | { readonly field: NumberField | 'check' | 'scope'; readonly width: number; readonly grows?: boolean };

/** What a code is made of. A field that the template lacks is 0, or empty. */
export interface CodeFields {
  readonly tick: number;
  readonly shard: number;
  readonly infix: number;
  readonly scope: string;
  /** The `{serial}` or the `{counter}`: a template has exactly one of them. */
  readonly number: number;
}

/**
 * Prints and reads codes. Different fields never print one text: all have a fixed width but the scope and the counter,
 * and a character that is no digit stands between those two.
 */
export class Template {
  readonly time?: TemplateTime;
  readonly counted: boolean;
  private readonly parts: readonly Part[];
  private pattern?: RegExp;

  constructor(
    readonly text: string,
    zone: string,
    offsetMinutes: number,
  ) {
    this.parts = parseParts(text);
    const tokens = this.parts.filter((part) => part.field === 'time');
    if (tokens.length > 0) this.time = new TemplateTime(tokens, zone, offsetMinutes);
    this.counted = this.has('counter');
    if (this.counted) {
      if (this.has('serial') || this.has('infix'))
        throw invalidDefinition('a template has a {counter}, or an {infix} and a {serial}, not both');
      if (this.time && !this.time.period) {
        throw invalidDefinition(
          'a {counter} restarts each day, month or year; with a finer time, use {infix:N}{serial:N}',
        );
      }
    } else if (!(this.time && this.has('infix') && this.has('serial'))) {
      throw invalidDefinition(
        'the template could print one text twice; it needs a {counter}, or all of {time:…}, {infix:N} and {serial:N}',
      );
    }
    const fields = this.parts.map(({ field }) => field).filter((field) => field !== 'literal');
    if (this.has('check') && fields.at(-1) !== 'check')
      throw invalidDefinition('{check} must be the last field');
    refuseBlurredScope(this.parts);
    const sample = this.printer(0, 0, 0, 'S')(this.sizeOf(this.counted ? 'counter' : 'serial') - 1);
    if (Buffer.byteLength(sample) > MAX_CODE_BYTES)
      throw invalidDefinition(`a code may have ${MAX_CODE_BYTES} bytes at most, beside its scope`);
    if (sample !== sample.trim()) throw invalidDefinition('a code may not begin or end with a space');
  }

  has(field: Part['field']): boolean {
    return this.parts.some((part) => part.field === field);
  }

  /** How many values the field's digits can hold. */
  sizeOf(field: NumberField): number {
    const part = this.parts.find((each) => each.field === field);
    return 10 ** (part && grows(part) ? MAX_DIGITS[field] : (part?.width ?? 0));
  }

  /** Prints the codes that differ only in their serial or counter. */
  printer(tick: number, shard: number, infix: number, scope = ''): (number: number) => string {
    const reading = this.time?.reading(tick) ?? '';
    // The fixed texts: before the number, between the number and the check digit, and after the check digit.
    const pieces = [''];
    let width = 0;
    for (const part of this.parts) {
      if (part.field === 'serial' || part.field === 'counter') width = part.width;
      if (part.field === 'literal') pieces[pieces.length - 1] += part.text;
      else if (part.field === 'time')
        pieces[pieces.length - 1] += reading.slice(part.at, part.at + part.width);
      else if (part.field === 'shard') pieces[pieces.length - 1] += pad(shard, part.width);
      else if (part.field === 'infix') pieces[pieces.length - 1] += pad(infix, part.width);
      else if (part.field === 'scope') pieces[pieces.length - 1] += scope;
      else pieces.push('');
    }
    const [before = '', between = '', after] = pieces;
    if (after === undefined) return (number) => before + pad(number, width) + between;
    const placeOfNumber = countDigits(between);
    // The digits before the number count differently, depending on whether its length is even or odd.
    const fixedSums = [0, 1].map((odd) => luhnSum(between, 0) + luhnSum(before, placeOfNumber + odd));
    return (number) => {
      const digits = pad(number, width);
      const sum = (fixedSums[digits.length % 2] as number) + luhnSum(digits, placeOfNumber);
      return before + digits + between + ((10 - (sum % 10)) % 10) + after;
    };
  }

  read(code: string): CodeFields {
    const mistyped = (why: string): IdmintError => new IdmintError('INVALID_ID', `${quote(code)} ${why}`);
    this.pattern ??= new RegExp(`^${this.parts.map((part) => `(${patternOf(part)})`).join('')}$`, 's');
    const texts = this.pattern.exec(code)?.slice(1);
    if (!texts) throw mistyped(`does not fit the template ${quote(this.text)}`);
    const fields = { tick: 0, shard: 0, infix: 0, number: 0, scope: '' };
    const times: [TimeToken, string][] = [];
    for (const [i, part] of this.parts.entries()) {
      const text = texts[i] as string;
      if (part.field === 'time') times.push([part, text]);
      else if (part.field === 'scope') fields.scope = text;
      else if (part.field === 'shard' || part.field === 'infix') fields[part.field] = Number(text);
      else if (part.field === 'serial' || part.field === 'counter') fields.number = Number(text);
    }
    const tick = this.time ? this.time.tickOf(times) : 0;
    const reading = tick === undefined ? '' : this.time?.reading(tick);
    if (tick === undefined || times.some(([token, text]) => !reading?.startsWith(text, token.at))) {
      throw mistyped('is mistyped: there is no such time');
    }
    if (this.printer(tick, fields.shard, fields.infix, fields.scope)(fields.number) !== code) {
      throw mistyped('is mistyped: its check digit does not match');
    }
    return { ...fields, tick };
  }
}

function parseParts(template: string): Part[] {
  if (/[\p{C}\p{Zl}\p{Zp}]/u.test(template))
    throw invalidDefinition('a template may not hold control characters');
  // A byte that is not UTF-8 turns into this character, which would then be in every code for ever.
  if (template.includes('\uFFFD'))
    throw invalidDefinition('the template has a garbled character; write it in UTF-8');
  const literal = (text: string): Part => ({ field: 'literal', text, width: text.length });
  const seen = new Set<string>();
  return (template.match(/\{[^{}]*\}|[^{}]+|[{}]/g) ?? []).flatMap((piece): Part[] => {
    if (!/[{}]/.test(piece)) return [literal(piece)];
    const [, name = '', argument] = /^\{([a-z]+)(?::(.*))?\}$/i.exec(piece) ?? [];
    const field = name.toLowerCase();
    if (field === 'time' && argument !== undefined) {
      return parseTimePattern(argument).map((token) =>
        typeof token === 'string' ? literal(token) : { field, ...token },
      );
    }
    if (seen.has(field)) throw invalidDefinition(`the template has two {${field}} fields`);
    seen.add(field);
    if (field === 'check' && argument === undefined) return [{ field, width: 1 }];
    if ((field === 'scope' || field === 'counter') && argument === undefined)
      return [{ field, width: 1, grows: true }];
    if (!Object.hasOwn(MAX_DIGITS, field)) {
      throw invalidDefinition(
        `${quote(piece)} is not a field; use {time:PATTERN}, {counter}, {counter:N}, {scope}, {infix:N}, {serial:N}, {shard:N} or {check}`,
      );
    }
    const most = MAX_DIGITS[field as NumberField];
    const [, width, plus] = /^([1-9]\d?)(\+)?$/.exec(argument ?? '') ?? [];
    if (!(Number(width) <= most) || (plus && field !== 'counter'))
      throw invalidDefinition(`${quote(piece)} needs a width from 1 to ${most} digits`);
    return [{ field: field as NumberField, width: Number(width), grows: plus !== undefined }];
  });
}

const grows = (part: Part): boolean => 'grows' in part && part.grows === true;

/** A scope may begin or end with digits, so only a character that is no digit shows where a growing counter meets it. */
function refuseBlurredScope(parts: readonly Part[]): void {
  const [first, second] = parts.flatMap((part, i) => (grows(part) ? i : []));
  if (second === undefined) return;
  if (parts.slice(first, second).some((part) => part.field === 'literal' && /\D/.test(part.text))) return;
  throw invalidDefinition(
    'the template could print one text twice, because nothing shows where the scope meets the counter; separate them, as in {scope}-{counter}, or fix the width, as in {scope}{counter:4}',
  );
}

function patternOf(part: Part): string {
  if (part.field === 'literal') return part.text.replace(/[$()*+.?[\\\]^|]/g, '\\$&');
  if (part.field === 'scope') return `.{1,${MAX_SCOPE_BYTES}}`;
  const padded = `\\d{${part.width}}`;
  return grows(part) ? `${padded}|[1-9]\\d{${part.width - 1},${MAX_DIGITS.counter - 1}}` : padded;
}

const pad = (number: number, width: number): string => String(number).padStart(width, '0');
const countDigits = (text: string): number => text.replace(/\D/g, '').length;

/** Luhn's sum of the digits in `text`, the last of which has `place` digits between it and the check digit. */
function luhnSum(text: string, place: number): number {
  let sum = 0;
  let doubled = place % 2 === 0;
  for (let i = text.length - 1; i >= 0; i--) {
    const digit = text.charCodeAt(i) - 48;
    if (digit < 0 || digit > 9) continue;
    sum += doubled ? 2 * digit - (digit > 4 ? 9 : 0) : digit;
    doubled = !doubled;
  }
  return sum;
}
