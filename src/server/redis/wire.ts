import type { ErrorCode, ErrorReason, IdmintError } from '../../base/errors';

// Requests and replies are bytes. They are held in strings with one character for each byte, as "latin1" reads them,
// so that a string's length is its length on the wire, and ECHO returns any bytes unchanged.

/** A command's name and its arguments. */
export type Words = readonly [name: string, ...args: string[]];
export type ProtocolVersion = 2 | 3;

const NOT_ASCII = /[^\0-\x7f]/;

export const textOf = (bytes: string): string =>
  NOT_ASCII.test(bytes) ? Buffer.from(bytes, 'latin1').toString() : bytes;
export const bytesOf = (text: string): string =>
  NOT_ASCII.test(text) ? Buffer.from(text).toString('latin1') : text;

export function sizeOf(words: Words): number {
  let size = 0;
  for (const word of words) size += word.length + 1;
  return size;
}

export const OK = '+OK\r\n';
export const status = (word: string): string => `+${word}\r\n`;
export const integer = (value: number | bigint): string => `:${value}\r\n`;
export const bulk = (bytes: string): string => `$${bytes.length}\r\n${bytes}\r\n`;
export const arrayHead = (length: number): string => `*${length}\r\n`;
export const array = (replies: readonly string[]): string => arrayHead(replies.length) + replies.join('');
export const nothing = (version: ProtocolVersion): string => (version === 3 ? '_\r\n' : '$-1\r\n');

export function map(version: ProtocolVersion, replies: Record<string, string>): string {
  const pairs = Object.entries(replies).map(([name, reply]) => bulk(name) + reply);
  return (version === 3 ? `%${pairs.length}\r\n` : arrayHead(2 * pairs.length)) + pairs.join('');
}

/** @param prefix the first word, by which Redis clients choose an exception or a retry */
export function failure(message: string, prefix = 'ERR'): string {
  // A line break would end the reply, and the rest of the message would be read as the next one.
  return `-${prefix} ${bytesOf(message.replace(/[\r\n]/g, ' '))}\r\n`;
}

const PREFIXES: Partial<Record<ErrorReason | ErrorCode, string>> = {
  NO_CREDENTIAL: 'NOAUTH',
  NOT_ALLOWED: 'NOPERM',
  WRONG_KIND: 'WRONGTYPE',
  STARTING: 'LOADING',
  RATE_LIMITED: 'TRYAGAIN',
  UNAVAILABLE: 'TRYAGAIN',
};

export function refusal({ code, reason, message }: IdmintError): string {
  return failure(`${reason}: ${message}`, PREFIXES[reason] ?? PREFIXES[code]);
}
