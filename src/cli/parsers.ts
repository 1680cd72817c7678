import { InvalidArgumentError } from 'commander';
import { messageOf } from '../base/errors';
import { MAX_ID } from '../base/limits';
import { parseInt63 } from '../formats/values';

export type Parser<T> = (text: string) => T;

/** Wraps a parser, so that commander names the flag or variable in its error. */
export function forFlag<T>(parse: Parser<T>): Parser<T> {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };
}

export function numberFrom(least: number, most: number, whole = true): Parser<number> {
  return (text) => {
    const value = (whole ? /^\d+$/ : /^\d*\.?\d+$/).test(text) ? Number(text) : Number.NaN;
    if (value >= least && value <= most) return value;
    throw new InvalidArgumentError(`It must be a ${whole ? 'whole ' : ''}number from ${least} to ${most}.`);
  };
}

export function int63(text: string): bigint {
  const value = parseInt63(text);
  if (value === undefined) throw new InvalidArgumentError(`It must be a whole number from 0 to ${MAX_ID}.`);
  return value;
}

export function yesOrNo(text: string): boolean {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  if (/^(false|no|off|0|)$/i.test(text)) return false;
  throw new InvalidArgumentError('It must be true or false.');
}

export function matching(pattern: RegExp, expectation: string): Parser<string> {
  return (text) => {
    if (!pattern.test(text)) throw new InvalidArgumentError(`It must be ${expectation}.`);
    return text;
  };
}

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
