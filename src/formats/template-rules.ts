import { invalidDefinition } from '../base/errors';
import type { Alphabet } from './alphabet';
import type { TemplateDates } from './template-dates';
import { hasVariableWidth, type Part, piecesOf } from './template-parts';
import { DAY, FISCAL, MONTH, missingUnit, type TimeToken, wholePattern, YEAR } from './time-pattern';

// The rules that keep a template from printing one text twice. Each refusal shows a template that keeps its rule.

const TIME_FIELD = /^\{(time|fiscal)/i;
const NUMBER_FIELD = /^\{(counter|infix|serial)/i;

function ambiguous(why: string, better: string, otherwise = ''): Error {
  return invalidDefinition(
    `the template could print one text twice, because ${why}; this would work: ${better}${otherwise}`,
  );
}

/** The template with `field` in place of the first of some fields, and without the others. */
function replacing(template: string, replaced: RegExp, field: string): string {
  const pieces = piecesOf(template);
  const first = pieces.findIndex((piece) => replaced.test(piece));
  if (first >= 0)
    return pieces.map((piece, i) => (i === first ? field : replaced.test(piece) ? '' : piece)).join('');
  // A check stays the last field.
  const check = pieces.findIndex((piece) => /^\{check/i.test(piece));
  return pieces.toSpliced(check < 0 ? pieces.length : check, 0, field).join('');
}

const finestOf = (tokens: readonly TimeToken[]): number => Math.max(YEAR, ...tokens.map(({ unit }) => unit));

/** Checks that the fields make a template with a `{counter}`, or one with a time, an `{infix}` and a `{serial}`. */
export function checkFields(template: string, parts: readonly Part[], tokens: readonly TimeToken[]): void {
  const has = (field: Part['field']): boolean => parts.some((part) => part.field === field);
  const wholeTime = `{time:${wholePattern(finestOf(tokens))}}`;
  const withSerial = replacing(
    replacing(template, TIME_FIELD, wholeTime),
    NUMBER_FIELD,
    '{infix:2}{serial:4}',
  );
  if (has('check') && parts.findLast(({ field }) => field !== 'literal')?.field !== 'check')
    throw invalidDefinition('{check} must be the last field');
  if (has('counter')) {
    if (has('serial') || has('infix'))
      throw invalidDefinition('a template has a {counter}, or an {infix} and a {serial}, not both');
    if (finestOf(tokens) > DAY)
      throw invalidDefinition(
        `a {counter} goes with a day, a month or a year; with a finer time, use ${withSerial}`,
      );
    return;
  }
  if (!(has('time') && has('infix') && has('serial'))) {
    throw ambiguous(
      'it needs a {counter}, or all of {time:…}, {infix:N} and {serial:N}',
      finestOf(tokens) > DAY
        ? withSerial
        : replacing(
            tokens.length > 0 ? replacing(template, TIME_FIELD, wholeTime) : template,
            NUMBER_FIELD,
            '{counter:6}',
          ),
    );
  }
  if (tokens.some(({ unit }) => unit === FISCAL))
    throw invalidDefinition('{fiscal:…} and {fiscal-end:…} need a {counter}');
  const missing = missingUnit(tokens);
  if (missing) throw ambiguous(`its time has no ${missing}`, withSerial);
}

export function checkPeriods(template: string, dates: TemplateDates): void {
  if (dates.tellsPeriodsApart) return;
  const { reset, yearStart } = dates.calendar;
  const isFiscal = reset === 'year' && yearStart.month + yearStart.dayOfMonth > 2;
  const unit = reset === 'day' ? DAY : reset === 'month' ? MONTH : YEAR;
  const missing = !dates.printsYear
    ? 'year'
    : unit > YEAR && !dates.prints(MONTH)
      ? 'month'
      : unit === DAY
        ? 'day'
        : undefined;
  throw ambiguous(
    `its counter restarts each ${isFiscal ? 'fiscal year' : reset}, and its time ${missing ? `has no ${missing}` : 'does not tell those apart'}`,
    replacing(template, TIME_FIELD, isFiscal ? '{fiscal:yyyy}' : `{time:${wholePattern(unit)}}`),
    '; or restart the counter less often, with reset',
  );
}

/** A scope may hold any character, so only one that the counter cannot hold shows where a growing counter meets it. */
export function checkScopeBoundary(template: string, parts: readonly Part[], alphabet: Alphabet): void {
  const [first, second] = parts.flatMap((part, i) => (hasVariableWidth(part) ? i : []));
  if (second === undefined) return;
  const separates = (character: string): boolean => !alphabet.reads(character);
  if (parts.slice(first, second).some((part) => part.field === 'literal' && [...part.text].some(separates)))
    return;
  const separator = [...'-_./:'].find(separates) ?? ' ';
  const isScopeFirst = parts[first as number]?.field === 'scope';
  throw ambiguous(
    'nothing shows where the scope meets the counter',
    template.replace(/\{scope\}/i, (scope) => (isScopeFirst ? scope + separator : separator + scope)),
    '; or give the counter a fixed width, such as {counter:4}',
  );
}

/** Only for a new keyspace: one that exists keeps printing what it always has. */
export function refuseArithmetic(template: string): void {
  const field = piecesOf(template).find((piece) => /^\{time:.*\d/i.test(piece));
  if (field === undefined) return;
  throw invalidDefinition(
    `${field} would print its digits as they stand, and calculate nothing; for the year in which a fiscal year ends, use {fiscal-end:yy} with yearStarts, and write any fixed digits outside the braces`,
  );
}
