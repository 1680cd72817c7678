// A table is a sorted map from text to text. Its rows are kept as text too, "KEY\tVALUE\n" for each, because that
// takes a quarter of the memory of a `Map` and needs no parsing. In a list of changes, an empty value deletes the key.

/** A range of keys. It includes `from` and excludes `to`. */
export interface Keys {
  readonly from: string;
  readonly to: string;
}

/** A key above all others. */
export const END_OF_KEYS = '\uffff';

/** Sorts after `key`, and before any real key that follows it. No real key contains a vertical tab. */
export const justAfter = (key: string): string => `${key}\v`;

/** Joins the parts of a key or a value. With `+`, V8 would keep them as a tree, which is larger and slower to read. */
export const joined = (...parts: string[]): string => parts.join('');

export const rowText = (key: string, value: string): string => `${key}\t${value}\n`;

/** The key of the row that begins at `at`. */
export const keyAt = (rows: string, at: number): string => rows.slice(at, rows.indexOf('\t', at));

export function forEachRow(rows: string, visit: (key: string, value: string) => void): void {
  for (let at = 0; at < rows.length; ) {
    const tab = rows.indexOf('\t', at);
    const end = rows.indexOf('\n', tab);
    visit(rows.slice(at, tab), rows.slice(tab + 1, end));
    at = end + 1;
  }
}

/** Where the first row begins whose key is not below `key`, among sorted rows from `from` on. */
export function seek(rows: string, key: string, from = 0): number {
  let low = from;
  for (let high = rows.length; low < high; ) {
    let at = (low + high) >>> 1;
    while (at > low && rows.charCodeAt(at - 1) !== NEWLINE) at--;
    if (isBelow(rows, at, key)) low = rows.indexOf('\n', at) + 1;
    else high = at;
  }
  return low;
}

const NEWLINE = 10;
const TAB = 9;

/** Compares in place, so that a search makes no strings. A tab sorts before every character of a key. */
function isBelow(rows: string, at: number, key: string): boolean {
  for (let i = 0; i < key.length; i++) {
    const difference = rows.charCodeAt(at + i) - key.charCodeAt(i);
    if (difference !== 0) return difference < 0;
  }
  return false;
}

const hasKeyAt = (rows: string, at: number, key: string): boolean =>
  rows.charCodeAt(at + key.length) === TAB && rows.startsWith(key, at);

/** The key's value in sorted rows; empty if it has none. */
export function findValue(rows: string, key: string): string {
  const at = seek(rows, key);
  return hasKeyAt(rows, at, key) ? rows.slice(at + key.length + 1, rows.indexOf('\n', at)) : '';
}

export interface Change {
  readonly key: string;
  readonly value: string | undefined;
}

/** A fold usually changes rows that lie close together, so stepping to the next is quicker than a search. */
const STEPS_BEFORE_SEARCH = 4;

/** It sorts `changes`, which must have each key once. */
export function mergeRows(rows: string, changes: Change[]): string {
  const parts: string[] = [];
  // The rows before `copied` are in `parts`, and those before `at` are below the next key.
  let copied = 0;
  let at = 0;
  for (const { key, value } of changes.sort((a, b) => (a.key < b.key ? -1 : 1))) {
    let found = hasKeyAt(rows, at, key);
    for (let steps = 0; !found && at < rows.length && isBelow(rows, at, key); steps++) {
      at = steps < STEPS_BEFORE_SEARCH ? rows.indexOf('\n', at) + 1 : seek(rows, key, at);
      found = hasKeyAt(rows, at, key);
    }
    const end = found ? rows.indexOf('\n', at + key.length) + 1 : at;
    if (found && value) parts.push(rows.slice(copied, at + key.length + 1), value);
    else parts.push(rows.slice(copied, at), value ? rowText(key, value) : '');
    // A row that only gets a new value keeps its line end.
    copied = found && value ? end - 1 : end;
    at = end;
  }
  parts.push(rows.slice(copied));
  return parts.join('');
}

/** Cuts rows into pieces of about the same length, none much longer than `most`. There is at least one piece. */
export function cutRows(rows: string, most: number): string[] {
  const length = Math.ceil(rows.length / Math.ceil(rows.length / most));
  const pieces: string[] = [];
  for (let at = 0; at < rows.length; ) {
    const end = rows.indexOf('\n', at + length - 1) + 1 || rows.length;
    pieces.push(rows.slice(at, end));
    at = end;
  }
  return pieces.length > 0 ? pieces : [''];
}
