import type { Range } from '../../base/batch';
import { IdmintError, quote } from '../../base/errors';
import { MIB } from '../../base/limits';
import { max } from '../../base/spans';
import type { Timekeeper } from '../../cluster/timekeeper';
import { baseOf } from '../../formats/bases';
import { dateOf } from '../../formats/calendar';
import { type Definition, eraOf, type Settings } from '../../formats/definition';
import { sealedCounter } from '../../marks/mark';
import type { Target } from '../counters/advance';
import { closedPeriod, type Dating } from '../counters/periods';
import type { Draft, Step } from '../tables/draft';
import { countsKey, isOpen, positionIn, setCount } from './counts';
import { addEntry, type Entry, type Jump, type Numbered, parseReceipt, receiptKey } from './entries';

/** How a kind of keyspace turns a counter's indexes into the numbers that it prints. */
export interface Numbering {
  /** How many indexes there are, in all or in each period. */
  readonly size: bigint;
  /** It throws if the template cannot print the date, or the present time. */
  datingOf(date?: string): Dating;
  numbersOf(first: Pick<Numbered, 'period' | 'day' | 'from'>, count: number): Range;
  exhausted(count: number, left: bigint): IdmintError;
}

/** The optional parts of a call, apart from its shard key. */
export interface CallLabels {
  readonly scope?: string | undefined;
  readonly idempotencyKey?: string | undefined;
  /** The document's own date, as YYYY-MM-DD. */
  readonly date?: string | undefined;
  /** The caller's name, for a receipt. */
  readonly caller?: string | undefined;
}

export type EntryClock = Pick<Timekeeper, 'safeMs' | 'latestMs'>;

/** What the steps on a keyspace's counters need to know. */
export interface Series {
  readonly definition: Definition;
  readonly numbering: Numbering;
  readonly time: EntryClock;
}

/**
 * Issues the next indexes of a scope.
 * A receipt goes into the same write as the new count, so that the two cannot disagree.
 */
export class Draw implements Step<Numbered> {
  readonly keys: readonly string[];
  private readonly scope: string;

  constructor(
    private readonly series: Series,
    private readonly count: number,
    private readonly shard: number,
    private readonly labels: CallLabels,
  ) {
    const { scope = '', idempotencyKey: key } = labels;
    this.scope = scope;
    this.keys = key === undefined ? [countsKey(scope)] : [countsKey(scope), receiptKey(key, scope)];
  }

  apply(draft: Draft, values: readonly string[]): Numbered {
    // The receipt comes first, so that a repeat is answered in any period, and when the keyspace is full.
    if (values[1]) return this.repeat(parseReceipt(values[1]));
    const { series, scope, shard } = this;
    const { definition, numbering, time } = series;
    const { settings } = definition;
    const { idempotencyKey: key, caller = '', date } = this.labels;
    const row = values[0] as string;
    const dating = numbering.datingOf(date);
    const { period, day } = dating;
    refuseUnlessOpen(draft, definition, row, dating);
    if (key !== undefined && draft.summary.receiptBytes >= (settings.receiptRoom as number) * MIB)
      throw receiptsFull(settings);
    const known = positionIn(row, period);
    const from = known?.used ?? baseOf(draft.summary.bases, period);
    const count = BigInt(this.count);
    if (from + count > numbering.size)
      throw inScope(scope, numbering.exhausted(this.count, max(0n, numbering.size - from)));
    if (!known) recordBase(draft, series, scope, dating);
    move(draft, definition, this.keys[0] as string, row, dating, from + count);
    const dated = date !== undefined;
    const era = eraOf(definition);
    if (key === undefined) return { period, from, count, shard, day, dated, era };
    const timeMs = Math.floor(time.safeMs());
    const skewMs = skewAt(time, timeMs);
    const entry = {
      period,
      from,
      count,
      shard,
      day,
      dated,
      era,
      scope,
      key,
      jump: undefined,
      caller,
      timeMs,
      skewMs,
    };
    addEntry(draft, entry);
    return entry;
  }

  private repeat(receipt: Numbered): Numbered {
    const { idempotencyKey = '', date } = this.labels;
    const { count, shard, day, dated, era } = receipt;
    const reused = (first: string): IdmintError =>
      new IdmintError(
        'IDEMPOTENCY_KEY_REUSED',
        `the idempotency key ${quote(idempotencyKey)} was first used with ${first}; a retry must repeat the first call exactly`,
      );
    if (Number(count) !== this.count) throw reused(`a count of ${count}, not ${this.count}`);
    if (date === undefined ? dated : day !== 0 && date !== dateOf(day))
      throw reused(`the date ${dateOf(day)}, not ${date ?? 'none'}`);
    // The template of an earlier keyspace may have had other shards.
    if (shard !== this.shard && era === eraOf(this.series.definition))
      throw reused(`the shard ${shard}, not ${this.shard}`);
    return receipt;
  }
}

/** Makes a scope go on at an index, unless it is past that already. */
export function advanceStep(
  series: Series,
  { scope = '', dating, used }: Target,
  caller: string,
): Step<void> {
  const key = countsKey(scope);
  return {
    keys: [key],
    apply(draft, [row = '']) {
      const { period, day } = dating;
      const known = positionIn(row, period);
      const from = known?.used ?? baseOf(draft.summary.bases, period);
      if (used <= from) return;
      refuseUnlessOpen(draft, series.definition, row, dating);
      if (!known) recordBase(draft, series, scope, dating);
      recordJump(draft, series, { scope, period, day, from, to: used, jump: 'advance', caller });
      move(draft, series.definition, key, row, dating, used);
    },
  };
}

interface Skipped extends Pick<Entry, 'scope' | 'period' | 'day' | 'from'> {
  readonly to: bigint;
  readonly jump: Jump;
  readonly caller?: string;
}

/** Records skipped indexes in a gapless keyspace's ledger, which must account for every index. */
export function recordJump(
  draft: Draft,
  { definition, time }: Pick<Series, 'definition' | 'time'>,
  { to, caller = '', ...skipped }: Skipped,
): void {
  if (!definition.settings.gapless || to <= skipped.from) return;
  const timeMs = Math.floor(time.safeMs());
  const printing = { count: to - skipped.from, shard: 0, dated: false, era: eraOf(definition) };
  addEntry(draft, { ...skipped, ...printing, key: '', caller, timeMs, skewMs: skewAt(time, timeMs) });
}

/**
 * Call this when a scope first uses a period. A restore may have raised the base, which is where new scopes start.
 * The indexes from the keyspace's own start up to that base are then recorded as a jump.
 */
function recordBase(draft: Draft, series: Series, scope: string, { period, day }: Dating): void {
  const from = baseOf(series.definition.starts, period);
  recordJump(draft, series, {
    scope,
    period,
    day,
    from,
    to: baseOf(draft.summary.bases, period),
    jump: 'restore',
  });
}

function move(
  draft: Draft,
  definition: Definition,
  key: string,
  row: string,
  dating: Dating,
  used: bigint,
): void {
  if (definition.forebears) draft.summary.era = eraOf(definition);
  setCount(draft, key, row, dating, used);
}

const skewAt = (time: EntryClock, timeMs: number): number =>
  Math.max(0, Math.floor(time.latestMs()) - timeMs);

function refuseUnlessOpen({ summary }: Draft, definition: Definition, row: string, dating: Dating): void {
  const { settings } = definition;
  // This node has not heard that the keyspace is retired. A number from it would be missing in its successor's ledger.
  if (eraOf(definition) < (summary.era ?? 0)) throw sealedCounter(settings.name);
  if (!isOpen(summary, dating)) throw closedPeriod(settings.name, dating);
  if (row === '') checkRoomForScopes(settings, summary.scopes, 1);
}

/** Throws unless the keyspace may have `wanted` more scopes. A keyspace that is not scoped has room for one. */
export function checkRoomForScopes({ name, maxScopes }: Settings, present: number, wanted: number): void {
  if (present + wanted <= (maxScopes ?? 1)) return;
  const what = wanted === 1 ? 'a new scope' : `${wanted} new scopes`;
  throw new IdmintError(
    'TOO_MANY_SCOPES',
    `keyspace ${quote(name)} has no room for ${what} within its limit of ${maxScopes}; raise it with: idmint keyspace update ${name} --max-scopes N`,
  );
}

function receiptsFull({ name, receiptRoom }: Settings): IdmintError {
  return new IdmintError(
    'RECEIPTS_FULL',
    `the receipts of keyspace ${quote(name)} fill their room of ${receiptRoom} MiB, so it takes no new idempotency key; raise it with: idmint keyspace update ${name} --receipt-room MIB`,
  );
}

function inScope(scope: string, error: IdmintError): IdmintError {
  return scope === ''
    ? error
    : new IdmintError(error.reason, `in the scope ${quote(scope)}, ${error.message}`);
}
