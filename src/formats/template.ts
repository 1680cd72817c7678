import { IdmintError, invalidDefinition, quote } from '../base/errors';
import { MAX_SCOPE_BYTES, MAX_TEXT_ID_BYTES } from '../base/limits';
import { type Alphabet, alphabetOf, DECIMAL } from './alphabet';
import { type Check, checkSum } from './check-digits';
import { datesOf, type TemplateDates } from './template-dates';
import { type NumberField, type Part, parseParts } from './template-parts';
import { checkTemplate, type TemplateSettings } from './template-rules';
import { type TemplateClock, TemplateTime, type TimeToken } from './time-pattern';

/** What a code is made of. A field that the template lacks is 0, or empty. */
export interface CodeFields {
  /** With a `{counter}`, this is the first day that prints the code's date. */
  readonly tick: number;
  readonly shard: number;
  readonly infix: number;
  readonly scope: string;
  /** The `{serial}` or the `{counter}`: a template has exactly one of them. */
  readonly number: number;
}

/** Prints and reads codes. The constructor refuses a template that could print one text for different fields. */
export class Template {
  readonly text: string;
  readonly counted: boolean;
  /** The time fields of a template with a `{counter}`. */
  readonly dates?: TemplateDates;
  /** The time fields of a template with a `{serial}`. */
  readonly time?: TemplateTime;
  /** Whichever of those two it has. */
  readonly clock?: TemplateClock;
  readonly alphabet: Alphabet;
  private readonly parts: readonly Part[];
  private pattern?: RegExp;

  /** @param offsetMinutes replaces the zone for ticks shorter than a day, because summer time repeats an hour */
  constructor(settings: TemplateSettings, offsetMinutes = 0) {
    const { template: text, zone = 'UTC' } = settings;
    this.text = text;
    this.alphabet = alphabetOf(settings.alphabet);
    this.parts = parseParts(text, this.alphabet);
    this.counted = this.has('counter');
    if (this.has('check') && !this.alphabet.isDecimal)
      throw invalidDefinition('a {check} covers only decimal digits, so it does not go with an alphabet');
    checkTemplate(settings, this.parts, this.alphabet);
    const tokens = this.parts.filter((part) => part.field === 'time');
    if (!this.counted) this.time = new TemplateTime(tokens, zone, offsetMinutes);
    this.dates = datesOf(this.parts, settings);
    this.clock = this.dates ?? this.time;
    const longest = this.printer(
      this.clock?.firstTick ?? 0,
      0,
      0,
      'S',
    )(this.sizeOf(this.counted ? 'counter' : 'serial') - 1);
    if (Buffer.byteLength(longest) > MAX_TEXT_ID_BYTES)
      throw invalidDefinition(`a code may have ${MAX_TEXT_ID_BYTES} bytes at most, beside its scope`);
    if (longest !== longest.trim()) throw invalidDefinition('a code may not begin or end with a space');
  }

  has(field: Part['field']): boolean {
    return this.parts.some((part) => part.field === field);
  }

  /** How many values the field can hold. */
  sizeOf(field: NumberField): number {
    const part = this.parts.find((each) => each.field === field);
    return part && 'maxWidth' in part ? this.alphabetFor(field).sizeOf(part.maxWidth) : 1;
  }

  /** Prints the codes that differ only in their serial or counter. */
  printer(tick: number, shard: number, infix: number, scope = ''): (number: number) => string {
    const { alphabet } = this;
    const reading = this.clock?.reading(tick) ?? '';
    // The fixed texts: before the number, between the number and the check, and after the check.
    let [before, between, text] = ['', '', ''];
    let width = 0;
    let check: Check | undefined;
    for (const part of this.parts) {
      if (part.field === 'literal') text += part.text;
      else if (part.field === 'time') text += reading.slice(part.at, part.at + part.width);
      else if (part.field === 'scope') text += scope;
      else if (part.field === 'check') [check, between, text] = [part.check, text, ''];
      else if (part.field === 'shard' || part.field === 'infix')
        text += DECIMAL.write(part.field === 'shard' ? shard : infix, part.width);
      else [width, before, text] = [part.width, text, ''];
    }
    return check
      ? checkedPrinter(check, width, before, between, text)
      : (number) => before + alphabet.write(number, width) + text;
  }

  read(code: string): CodeFields {
    const { alphabet, parts } = this;
    const mistyped = (why: string): IdmintError => new IdmintError('INVALID_ID', `${quote(code)} ${why}`);
    const flags = alphabet !== DECIMAL && alphabet.ignoresCase ? 'is' : 's';
    this.pattern ??= new RegExp(`^${parts.map((part) => `(${this.patternOf(part)})`).join('')}$`, flags);
    const texts = this.pattern.exec(code)?.slice(1);
    const misfit = (): IdmintError => mistyped(`does not fit the template ${quote(this.text)}`);
    if (!texts) throw misfit();
    const fields = { shard: 0, infix: 0, number: 0, scope: '' };
    const times: [TimeToken, string][] = [];
    for (const [i, part] of parts.entries()) {
      const text = texts[i] as string;
      if (part.field === 'time') times.push([part, text]);
      else if (part.field === 'scope') fields.scope = text;
      else if (part.field === 'shard' || part.field === 'infix') fields[part.field] = Number(text);
      else if (part.field === 'serial' || part.field === 'counter') {
        fields.number = Number(alphabet.read(text));
        // A counter that has grown has no padding.
        if (alphabet.write(fields.number, part.width).length !== text.length) throw misfit();
      }
    }
    const tick = this.clock ? this.clock.tickOf(times) : 0;
    if (tick === undefined) throw mistyped('is mistyped: there is no such time');
    if (
      this.has('check') &&
      this.printer(tick, fields.shard, fields.infix, fields.scope)(fields.number) !== code
    )
      throw mistyped('is mistyped: its check digit does not match');
    return { ...fields, tick };
  }

  private alphabetFor(field: NumberField): Alphabet {
    return field === 'counter' || field === 'serial' ? this.alphabet : DECIMAL;
  }

  private patternOf(part: Part): string {
    if (part.field === 'literal') return part.text.replace(/[$()*+.?[\\\]^|]/g, '\\$&');
    if (part.field === 'scope') return `.{1,${MAX_SCOPE_BYTES}}`;
    if (part.field === 'check') return `\\d{${part.check.width}}`;
    if (part.field === 'time') return `\\d{${part.width}}`;
    return `${this.alphabetFor(part.field).pattern}{${part.width},${part.maxWidth}}`;
  }
}

function checkedPrinter(
  check: Check,
  width: number,
  before: string,
  between: string,
  after: string,
): (number: number) => string {
  const placeOfNumber = between.replace(/\D/g, '').length;
  // What the fixed digits add depends on how many digits the number has.
  let fixed = { length: 0, sum: 0 };
  return (number) => {
    const digits = DECIMAL.write(number, width);
    const { length } = digits;
    if (fixed.length !== length)
      fixed = { length, sum: checkSum(check, between, 0) + checkSum(check, before, placeOfNumber + length) };
    return (
      before + digits + between + check.digitsOf(fixed.sum + checkSum(check, digits, placeOfNumber)) + after
    );
  };
}
