import { IdmintError, quote } from '../base/errors';
import type { KeyspaceFacts } from './router';

const MAX_EXACT = BigInt(Number.MAX_SAFE_INTEGER);

/** Refuses a keyspace whose IDs can pass 2^53 - 1. It fails at the first ID, not years later when an ID is too high. */
export function checkNumeric(keyspace: string, { maxId }: KeyspaceFacts): void {
  if (maxId !== undefined && BigInt(maxId) <= MAX_EXACT) return;
  throw new IdmintError(
    'WRONG_KIND',
    `the IDs of keyspace ${quote(keyspace)} may not be exact as JavaScript numbers; get them as bigints or text, or use the js-safe layout or a sequence with a max of at most ${MAX_EXACT}`,
  );
}

/** Checks one ID. This is needed even after `checkNumeric`, because the max may have been raised a moment ago. */
export function checkExact(id: bigint): number {
  if (id <= MAX_EXACT) return Number(id);
  throw new IdmintError(
    'WRONG_KIND',
    `the ID ${id} is too large for a JavaScript number; get this keyspace's IDs as bigints`,
  );
}

export function exactText(value: bigint | number | string): string {
  if (typeof value !== 'number' || Number.isSafeInteger(value)) return String(value);
  throw new IdmintError('INVALID_REQUEST', `${value} is not exact as a number; pass a bigint or a string`);
}
