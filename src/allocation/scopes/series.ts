import type { Range } from '../../base/batch';
import { IdmintError, quote } from '../../base/errors';
import { MIB } from '../../base/limits';
import { max } from '../../base/spans';
import type { Timekeeper } from '../../cluster/timekeeper';
import type { Settings } from '../../formats/definition';
import { closedPeriod } from '../counters/periods';
import type { Draft, Step } from '../tables/draft';
import { baseOf, countIn, countsKey, setCount } from './counts';
import { addEntry, type Entry, type Jump, parseReceipt, receiptKey } from './entries';

/** How a kind of keyspace turns a counter's indexes into the numbers that it prints. */
export interface Numbering {
  /** How many indexes there are, in all or in each period. */
  readonly size: bigint;
  /** 0 for a counter that never restarts. It throws if the template cannot print the present time. */
  currentPeriod(): number;
  numbersOf(period: number, from: bigint, count: number): Range;
  exhausted(count: number, left: bigint): IdmintError;
}

/** What a call says beside its keyspace and its count. */
export interface CallLabels {
  readonly scope?: string | undefined;
  readonly idempotencyKey?: string | undefined;
  /** The caller's name, for a receipt. */
  readonly caller?: string | undefined;
}

export type EntryClock = Pick<Timekeeper, 'safeMs' | 'latestMs'>;

/** What the steps on a keyspace's counters need to know. */
export interface Series {
  readonly settings: Settings;
  readonly numbering: Numbering;
  readonly time: EntryClock;
}

/**
 * Issues the next indexes of a scope.
 * A receipt goes into the same write as the new count, so that the two cannot disagree.
 */
export class Draw implements Step<Range[]> {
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

  apply(draft: Draft, values: readonly string[]): Range[] {
    // The receipt comes first, so that a repeat is answered in any period, and when the keyspace is full.
    if (values[1]) return [this.repeat(values[1])];
    const { series, scope, count, shard } = this;
    const { settings, numbering, time } = series;
    const { idempotencyKey: key, caller = '' } = this.labels;
    const row = values[0] as string;
    const period = numbering.currentPeriod();
    refuseUnlessOpen(draft, settings, row, period);
    if (key !== undefined && draft.summary.receiptBytes >= (settings.receiptRoom as number) * MIB)
      throw receiptsFull(settings);
    const known = countIn(row, period);
    const from = known ?? baseOf(draft.summary, period);
    const to = from + BigInt(count);
    if (to > numbering.size) throw inScope(scope, numbering.exhausted(count, max(0n, numbering.size - from)));
    if (known === undefined)
      recordJump(draft, series, { scope, period, from: 0n, to: from, jump: 'restore' });
    setCount(draft, this.keys[0] as string, row, period, to);
    if (key !== undefined) {
      const timeMs = Math.floor(time.safeMs());
      const skewMs = skewAt(time, timeMs);
      addEntry(draft, {
        period,
        from,
        count: to - from,
        shard,
        scope,
        key,
        jump: undefined,
        caller,
        timeMs,
        skewMs,
      });
    }
    return [numbering.numbersOf(period, from, count)];
  }

  private repeat(receipt: string): Range {
    const { period, from, count, shard } = parseReceipt(receipt);
    if (Number(count) === this.count && shard === this.shard)
      return this.series.numbering.numbersOf(period, from, this.count);
    const first =
      shard === this.shard
        ? `a count of ${count}, not ${this.count}`
        : `the shard ${shard}, not ${this.shard}`;
    throw new IdmintError(
      'IDEMPOTENCY_KEY_REUSED',
      `the idempotency key ${quote(this.labels.idempotencyKey ?? '')} was first used with ${first}`,
    );
  }
}

/** Makes a scope go on at an index, unless it is past that already. */
export function advanceStep(series: Series, scope: string, to: bigint, caller: string): Step<void> {
  const key = countsKey(scope);
  return {
    keys: [key],
    apply(draft, [row = '']) {
      const period = series.numbering.currentPeriod();
      refuseUnlessOpen(draft, series.settings, row, period);
      const known = countIn(row, period);
      const from = known ?? baseOf(draft.summary, period);
      if (to <= from) return;
      if (known === undefined)
        recordJump(draft, series, { scope, period, from: 0n, to: from, jump: 'restore' });
      recordJump(draft, series, { scope, period, from, to, jump: 'advance', caller });
      setCount(draft, key, row, period, to);
    },
  };
}

interface Skipped extends Pick<Entry, 'scope' | 'period' | 'from'> {
  readonly to: bigint;
  readonly jump: Jump;
  readonly caller?: string;
}

/** In a gapless keyspace, the ledger explains every index that no key got. */
export function recordJump(
  draft: Draft,
  { settings, time }: Pick<Series, 'settings' | 'time'>,
  { scope, period, from, to, jump, caller = '' }: Skipped,
): void {
  if (!settings.gapless || to <= from) return;
  const timeMs = Math.floor(time.safeMs());
  const skewMs = skewAt(time, timeMs);
  addEntry(draft, { period, from, count: to - from, shard: 0, scope, key: '', jump, caller, timeMs, skewMs });
}

const skewAt = (time: EntryClock, timeMs: number): number =>
  Math.max(0, Math.floor(time.latestMs()) - timeMs);

function refuseUnlessOpen({ summary }: Draft, settings: Settings, row: string, period: number): void {
  if (period < summary.firstOpenPeriod) throw closedPeriod(settings.name);
  if (row === '' && summary.scopes >= (settings.maxScopes ?? 1)) throw tooManyScopes(settings, 1);
}

export function tooManyScopes({ name, maxScopes }: Settings, wanted: number): IdmintError {
  const what = wanted === 1 ? 'a new scope' : `${wanted} new scopes`;
  return new IdmintError(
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
