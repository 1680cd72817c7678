import { invalidDefinition } from '../base/errors';
import type { Alphabet } from './alphabet';
import { type DateSettings, datesOf, type TemplateDates } from './template-dates';
import { hasVariableWidth, type Part, parseParts, piecesOf } from './template-parts';
import { DAY, FISCAL, MONTH, missingUnit, wholePattern, YEAR } from './time-pattern';

// The rules that keep a template from printing one text twice. Each refusal shows a template that keeps them all.

const TIME_FIELD = /^\{time/i;
const NUMBER_FIELD = /^\{(counter|infix|serial)/i;

export interface TemplateSettings extends DateSettings {
  readonly template: string;
  readonly alphabet?: string | undefined;
  /** Whether another setting needs a `{counter}`, so that a refusal must not suggest a `{serial}`. */
  readonly needsCounter?: boolean;
}

/** A rule that a template breaks. */
interface Flaw {
  readonly why: string;
  /** A template that follows this rule. It may still break a later one. */
  readonly better: string;
  readonly otherwise?: string;
}

export function checkTemplate(settings: TemplateSettings, parts: readonly Part[], alphabet: Alphabet): void {
  const flawIn = (
    template: string,
    its: readonly Part[] = parseParts(template, alphabet),
  ): Flaw | undefined =>
    fieldsFlaw(template, its, settings.needsCounter) ??
    periodsFlaw(template, datesOf(its, settings)) ??
    boundaryFlaw(template, its, alphabet);
  const mended = ({ better }: Flaw): string => {
    const next = flawIn(better);
    return next ? mended(next) : better.trim();
  };
  const flaw = flawIn(settings.template, parts);
  if (flaw) throw invalidDefinition(`${flaw.why}; this would work: ${mended(flaw)}${flaw.otherwise ?? ''}`);
}

const twice = (why: string): string => `the template could print one text twice, because ${why}`;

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

const withTimeDownTo = (unit: number, template: string): string =>
  replacing(template, TIME_FIELD, `{time:${wholePattern(unit)}}`);

/** The fields must make a template with a `{counter}`, or one with a time, an `{infix}` and a `{serial}`. */
function fieldsFlaw(template: string, parts: readonly Part[], needsCounter = false): Flaw | undefined {
  const has = (field: Part['field']): boolean => parts.some((part) => part.field === field);
  if (has('check') && parts.findLast(({ field }) => field !== 'literal')?.field !== 'check')
    throw invalidDefinition('{check} must be the last field');
  const tokens = parts.filter((part) => part.field === 'time');
  const finest = Math.max(FISCAL, ...tokens.map(({ unit }) => unit));
  const isFiscal = tokens.some(({ unit }) => unit === FISCAL);
  const missing = missingUnit(tokens);
  const flaw = (why: string, suitsSerial = finest > DAY): Flaw => {
    if (suitsSerial && !needsCounter && !isFiscal)
      return {
        why,
        better: replacing(withTimeDownTo(finest, template), NUMBER_FIELD, '{infix:2}{serial:4}'),
      };
    const dated = finest > DAY ? withTimeDownTo(DAY, template) : template;
    return { why, better: has('counter') ? dated : replacing(dated, NUMBER_FIELD, '{counter:6}') };
  };
  if (has('counter')) {
    if (has('serial') || has('infix'))
      throw invalidDefinition('a template has a {counter}, or an {infix} and a {serial}, not both');
    if (finest <= DAY) return undefined;
    // Whoever writes yyyymmdd means the month, and not the minute.
    if (missing === 'month') return flaw(twice('its time has no month'), false);
    return flaw(
      'a template with a {counter} can print a day, a month or a year, but no smaller unit of time',
    );
  }
  if (!(has('time') && has('infix') && has('serial')))
    return flaw(twice('it needs a {counter}, or all of {time:…}, {infix:N} and {serial:N}'));
  if (isFiscal) return flaw('{fiscal:…} and {fiscal-end:…} need a {counter}');
  return missing ? flaw(twice(`its time has no ${missing}`), true) : undefined;
}

function periodsFlaw(template: string, dates: TemplateDates | undefined): Flaw | undefined {
  if (!dates || dates.tellsPeriodsApart) return undefined;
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
  return {
    why: twice(
      `its counter restarts each ${isFiscal ? 'fiscal year' : reset}, and its time ${missing ? `has no ${missing}` : 'can be the same before and after a restart'}`,
    ),
    better: isFiscal ? replacing(template, TIME_FIELD, '{fiscal:yyyy}') : withTimeDownTo(unit, template),
    otherwise: '; or restart the counter less often, with --reset',
  };
}

/**
 * A scope and a growing counter both vary in width, so they need a separator that the counter cannot contain.
 * A digit is never a separator, even if the counter's alphabet lacks it, because a date or a shard could print it.
 */
function boundaryFlaw(template: string, parts: readonly Part[], alphabet: Alphabet): Flaw | undefined {
  const [first, second] = parts.flatMap((part, i) => (hasVariableWidth(part) ? i : []));
  if (second === undefined) return undefined;
  const separates = (character: string): boolean => !alphabet.reads(character) && !/\d/.test(character);
  if (parts.slice(first, second).some((part) => part.field === 'literal' && [...part.text].some(separates)))
    return undefined;
  const separator = [...'-_./:'].find(separates) ?? ' ';
  const isScopeFirst = parts[first as number]?.field === 'scope';
  return {
    why: twice('nothing shows where the scope meets the counter'),
    better: template.replace(/\{scope\}/i, (scope) => (isScopeFirst ? scope + separator : separator + scope)),
    otherwise: '; or give the counter a fixed width, such as {counter:4}',
  };
}

/** Only for a new keyspace: one that exists keeps printing what it always has. */
export function refuseArithmetic(template: string): void {
  const field = piecesOf(template).find((piece) => /^\{time:.*\d/i.test(piece));
  if (field === undefined) return;
  throw invalidDefinition(
    `${field} cannot calculate, and would print its digits unchanged; for the year in which a fiscal year ends, use {fiscal-end:yy} with --year-starts, and write any fixed digits outside the braces`,
  );
}
