import { type ErrorReason, IdmintError, quote } from '../base/errors';
import { MAX_ID, MAX_KEY_BYTES, MAX_SCOPE_BYTES } from '../base/limits';

// Checks and parsers for the single values that callers give.

const KEYSPACE_NAME = /^[A-Za-z0-9][\w.:-]{0,63}$/;
export const DATABASE_NAME = /^[A-Za-z][\w-]{0,63}$/;

export function checkKeyspaceName(name: string): void {
  if (typeof name !== 'string' || !KEYSPACE_NAME.test(name)) {
    throw new IdmintError(
      'INVALID_NAME',
      `${quote(String(name))} is not a keyspace name; use 1 to 64 letters, digits, ".", ":", "_" and "-", starting with a letter or digit`,
    );
  }
}

/** U+FFFD is what bytes that are not UTF-8 turn into, so two different texts could arrive as one. */
const PLAIN_TEXT = /^[^\p{Cc}\p{Cs}\uFFFD]+$/u;

export function checkScope(scope: string): void {
  checkLabel(scope, MAX_SCOPE_BYTES, 'INVALID_SCOPE', 'a scope');
}

export function checkIdempotencyKey(key: string): void {
  checkLabel(key, MAX_KEY_BYTES, 'INVALID_IDEMPOTENCY_KEY', 'an idempotency key');
}

function checkLabel(text: string, mostBytes: number, reason: ErrorReason, what: string): void {
  if (typeof text !== 'string') throw new IdmintError(reason, `${what} must be a string, not ${typeof text}`);
  // A UTF-16 unit takes three bytes at most, so a short text need not be measured.
  const fits = text.length * 3 <= mostBytes || Buffer.byteLength(text) <= mostBytes;
  if (fits && PLAIN_TEXT.test(text)) return;
  throw new IdmintError(
    reason,
    `${quote(text)} is not ${what}; use 1 to ${mostBytes} bytes of UTF-8 text without control characters or garbled ones`,
  );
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
