import type { Draft } from '../tables/draft';
import { joined, type Keys } from '../tables/rows';

// The ledger has a row for each entry, sorted by scope, period and index. A receipt has a second row, by its key.

export const ENTRY_ROWS = { from: 'n', to: 'o' };
const KEY_ROWS = 'k';
/** Stands between the parts of a key. It sorts before every character of a scope. */
const AND = '\f';
/** The character after `AND`. It ends the range of all keys that begin with the same parts. */
const AFTER_AND = '\r';
/** The usual size of an entry's numbers and separators. */
const ENTRY_BYTES = 72;

/** Consecutive indexes in one scope and period, with everything else that is needed to print them. */
export interface Numbered {
  readonly period: number;
  readonly from: bigint;
  readonly count: bigint;
  readonly shard: number;
  /** The day that they print, or 0 for any day of the period. */
  readonly day: number;
  /** Whether the call named that day. */
  readonly dated: boolean;
  /** Which of the keyspaces that have shared the table printed them. */
  readonly era: number;
}

export type Jump = 'advance' | 'restore';

/** A receipt, which has a key, or a jump. */
export interface Entry extends Numbered {
  readonly scope: string;
  readonly key: string;
  readonly jump: Jump | undefined;
  readonly caller: string;
  readonly timeMs: number;
  /** The entry's age counts from `timeMs + skewMs`: the node's time or the store's, whichever was later. */
  readonly skewMs: number;
}

/** The length comes first, so that text order is the order of the numbers. */
const sortable = (digits: string): string => String.fromCharCode(96 + digits.length) + digits;

/** An entry is filed under its last index, so that a search for any of its indexes finds it. */
export const entryKey = (scope: string, period: number, lastIndex: bigint): string =>
  joined(ENTRY_ROWS.from, scope, AND, sortable(`${period}`), sortable(`${lastIndex}`));
export const keyOfEntry = ({ scope, period, from, count }: Numbered & { scope: string }): string =>
  entryKey(scope, period, from + count - 1n);
export const receiptKey = (key: string, scope: string): string => joined(KEY_ROWS, key, AND, scope);

const rowsBeginning = (start: string): Keys => ({
  from: start + AND,
  to: start + AFTER_AND,
});
export const entryRowsOf = (scope: string): Keys => rowsBeginning(ENTRY_ROWS.from + scope);
export const receiptRowsOf = (key: string): Keys => rowsBeginning(KEY_ROWS + key);
export const scopeOfReceiptKey = (key: string): string => key.slice(key.indexOf(AND) + 1);

const printingText = ({ count, shard, day, dated, era }: Numbered): string =>
  `${count} ${shard} ${dated ? '@' : ''}${day} ${era}`;

function parsePrinting(text: string): Omit<Numbered, 'period' | 'from'> {
  const [count = '', shard, day = '', era] = text.split(' ');
  return {
    count: BigInt(count),
    shard: Number(shard),
    day: Number(day.replace('@', '')),
    dated: day.startsWith('@'),
    era: Number(era),
  };
}

const receiptValue = (receipt: Numbered): string =>
  joined(printingText(receipt), ` ${receipt.period} ${receipt.from}`);

export function parseReceipt(value: string): Numbered {
  const [period, from = ''] = value.split(' ').slice(-2);
  return { ...parsePrinting(value), period: Number(period), from: BigInt(from) };
}

const ENTRY_KEY = /^n([^\f]*)\f[a-i](\d+)[a-t](\d+)$/;
const ENTRY_VALUE = /^([1-9]\d* \d+ @?\d+ \d+) (\d+) (\d+) (advance|restore|) ([^\f]*)\f([^\f]*)$/;

/** Nothing if the row is no entry. */
export function parseEntry(rowKey: string, value: string): Entry | undefined {
  const [, scope, period, last = ''] = ENTRY_KEY.exec(rowKey) ?? [];
  const [, printing, timeMs, skewMs, jump, caller = '', key = ''] = ENTRY_VALUE.exec(value) ?? [];
  if (scope === undefined || printing === undefined) return undefined;
  const { count, shard, day, dated, era } = parsePrinting(printing);
  return {
    period: Number(period),
    from: BigInt(last) + 1n - count,
    count,
    shard,
    day,
    dated,
    era,
    scope,
    key,
    jump: (jump || undefined) as Jump | undefined,
    caller,
    timeMs: Number(timeMs),
    skewMs: Number(skewMs),
  };
}

const entryValue = (entry: Entry): string =>
  joined(
    printingText(entry),
    ` ${entry.timeMs} ${entry.skewMs} ${entry.jump ?? ''} `,
    entry.caller,
    AND,
    entry.key,
  );

/** The approximate size of an entry's rows in the store. */
function bytesOf({ scope, key, caller, jump }: Entry): number {
  return (
    (jump ? 1 : 2) * (Buffer.byteLength(scope) + Buffer.byteLength(key)) +
    Buffer.byteLength(caller) +
    ENTRY_BYTES
  );
}

/** @param findable false if the idempotency key has a newer receipt, which its row must keep pointing to */
export function addEntry(draft: Draft, entry: Entry, findable = true): void {
  draft.set(keyOfEntry(entry), entryValue(entry));
  if (!entry.jump && findable) draft.set(receiptKey(entry.key, entry.scope), receiptValue(entry));
  draft.summary.receiptBytes += bytesOf(entry);
}

/** @param receipt the row of the entry's idempotency key; it is kept if it points to a newer receipt */
export function removeEntry(draft: Draft, entry: Entry, receipt: string): void {
  draft.set(keyOfEntry(entry), '');
  if (receipt === receiptValue(entry)) draft.set(receiptKey(entry.key, entry.scope), '');
  draft.summary.receiptBytes -= bytesOf(entry);
}
