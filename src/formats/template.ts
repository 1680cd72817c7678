import { IdmintError, invalidDefinition, quote } from '../base/errors';
import { parseTimePattern, TemplateTime, type TimeToken } from './time-pattern';

const MAX_DIGITS = { shard: 6, infix: 6, serial: 9, counter: 15 };
const MAX_CODE_BYTES = 100;

type NumberField = keyof typeof MAX_DIGITS;
type Part =
  | { readonly field: 'literal'; readonly text: string; readonly width: number }
  | ({ readonly field: 'time' } & TimeToken)
  | { readonly field: NumberField | 'check'; readonly width: number };

/** What a code is made of. A field that the template lacks is 0. */
export interface CodeFields {
  readonly tick: number;
  readonly shard: number;
  readonly infix: number;
  /** The `{serial}` or the `{counter}`: a template has exactly one of them. */
  readonly number: number;
}

/** Prints and reads codes. Every field has a fixed width, so different fields never print one text. */
export class Template {
  readonly time?: TemplateTime;
  readonly counted: boolean;
  private readonly parts: readonly Part[];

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
        'the template could print one text twice; it needs {counter:N}, or all of {time:…}, {infix:N} and {serial:N}',
      );
    }
    const fields = this.parts.map(({ field }) => field).filter((field) => field !== 'literal');
    if (this.has('check') && fields.at(-1) !== 'check')
      throw invalidDefinition('{check} must be the last field');
    const sample = this.printer(0, 0, 0)(0);
    if (Buffer.byteLength(sample) > MAX_CODE_BYTES)
      throw invalidDefinition(`a code may have ${MAX_CODE_BYTES} bytes at most`);
    if (sample !== sample.trim()) throw invalidDefinition('a code may not begin or end with a space');
  }

  has(field: Part['field']): boolean {
    return this.parts.some((part) => part.field === field);
  }

  /** How many values the field's digits can hold. */
  sizeOf(field: NumberField): number {
    return 10 ** (this.parts.find((part) => part.field === field)?.width ?? 0);
  }

  /** Prints the codes that differ only in their serial or counter. */
  printer(tick: number, shard: number, infix: number): (number: number) => string {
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
      else pieces.push('');
    }
    const [before = '', between = '', after] = pieces;
    if (after === undefined) return (number) => before + pad(number, width) + between;
    const placeOfNumber = countDigits(between);
    const fixedSum = luhnSum(between, 0) + luhnSum(before, placeOfNumber + width);
    return (number) => {
      const digits = pad(number, width);
      return (
        before + digits + between + ((10 - ((fixedSum + luhnSum(digits, placeOfNumber)) % 10)) % 10) + after
      );
    };
  }

  read(code: string): CodeFields {
    const mistyped = (why: string): IdmintError => new IdmintError('INVALID_ID', `${quote(code)} ${why}`);
    const fields = { tick: 0, shard: 0, infix: 0, number: 0 };
    const times: [TimeToken, string][] = [];
    let at = 0;
    let fits = true;
    for (const part of this.parts) {
      const text = code.slice(at, at + part.width);
      at += part.width;
      fits &&= part.field === 'literal' ? text === part.text : /^\d+$/.test(text);
      if (part.field === 'time') times.push([part, text]);
      else if (part.field === 'shard' || part.field === 'infix') fields[part.field] = Number(text);
      else if (part.field === 'serial' || part.field === 'counter') fields.number = Number(text);
    }
    if (!fits || at !== code.length) throw mistyped(`does not fit the template ${quote(this.text)}`);
    const tick = this.time ? this.time.tickOf(times) : 0;
    const reading = tick === undefined ? '' : this.time?.reading(tick);
    if (tick === undefined || times.some(([token, text]) => !reading?.startsWith(text, token.at))) {
      throw mistyped('is mistyped: there is no such time');
    }
    if (this.printer(tick, fields.shard, fields.infix)(fields.number) !== code) {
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
    if (!Object.hasOwn(MAX_DIGITS, field)) {
      throw invalidDefinition(
        `${quote(piece)} is not a field; use {time:PATTERN}, {counter:N}, {infix:N}, {serial:N}, {shard:N} or {check}`,
      );
    }
    const most = MAX_DIGITS[field as NumberField];
    if (!/^[1-9]\d?$/.test(argument ?? '') || Number(argument) > most) {
      throw invalidDefinition(`${quote(piece)} needs a width from 1 to ${most} digits`);
    }
    return [{ field: field as NumberField, width: Number(argument) }];
  });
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
