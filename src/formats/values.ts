import { IdmintError, quote } from '../base/errors';
import { MAX_ID } from '../base/limits';

// Checks and parsers for the single values that callers give.

const KEYSPACE_NAME = /^[A-Za-z0-9][\w.-]{0,63}$/;
export const DATABASE_NAME = /^[A-Za-z][\w-]{0,63}$/;

export function checkKeyspaceName(name: string): void {
  if (typeof name !== 'string' || !KEYSPACE_NAME.test(name)) {
    throw new IdmintError(
      'INVALID_NAME',
      `${quote(String(name))} is not a keyspace name; use 1 to 64 letters, digits, ".", "_" and "-", starting with a letter or digit`,
    );
  }
}

export function checkCount(count: number, max: number): void {
  if (!Number.isInteger(count) || count < 1 || count > max) {
    throw new IdmintError('INVALID_COUNT', `count must be a whole number from 1 to ${max}, not ${count}`);
  }
}

/** Reads a decimal from 0 to 2^63 - 1. `BigInt` alone would accept "", "0x10" and more. */
export function parseInt63(text: string): bigint | undefined {
  const value = /^\d{1,19}$/.test(text) ? BigInt(text) : undefined;
  return value !== undefined && value <= MAX_ID ? value : undefined;
}

export function parseNumericId(text: string): bigint {
  const id = parseInt63(text);
  if (!id) throw new IdmintError('INVALID_ID', `${quote(text)} is not an ID from 1 to ${MAX_ID}`);
  return id;
}

export function parseShardKey(text: string): bigint {
  const key = parseInt63(text);
  if (key === undefined) {
    throw new IdmintError('INVALID_REQUEST', `the shard key must be from 0 to ${MAX_ID}, not ${quote(text)}`);
  }
  return key;
}
