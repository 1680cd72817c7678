import { isAscii } from 'node:buffer';
import RedisParser from 'redis-parser';
import { IdmintError } from '../../base/errors';
import type { Words } from './wire';

export const MAX_REQUEST_BYTES = 16 * 1024;
/** Requests are decoded only this far ahead, because they take far more memory as words than as bytes. */
const DECODED_BYTES = 4 * 1024;

const [CR, LF, STAR, DOLLAR, ZERO] = Buffer.from('\r\n*$0') as unknown as [
  number,
  number,
  number,
  number,
  number,
];
const NO_BYTES = Buffer.alloc(0);
const INCOMPLETE = -1;

const malformed = (why: string): IdmintError => new IdmintError('INVALID_REQUEST', `Protocol error: ${why}`);
const tooLong = (): IdmintError => malformed(`a request may have ${MAX_REQUEST_BYTES} bytes at most`);

/**
 * Turns a connection's bytes into requests.
 *
 * redis-parser is made for a server's replies, so it trusts its input: it allocates whatever length a header names,
 * and recurses into nested arrays. It therefore gets only whole requests whose headers have been checked.
 */
export class RequestReader {
  private bytes: Buffer = NO_BYTES;
  /** Where the first request that is not decoded begins. */
  private start = 0;
  /** How far `frameIsWhole` has come. */
  private cursor = 0;
  /** Newest first. */
  private readonly decoded: Words[] = [];
  /** The request that ends at `start`, and its size in bytes. */
  private previous: Words | undefined = undefined;
  private previousBytes = 0;
  private readonly parser = new RedisParser({
    returnReply: (words: string[] | Buffer[]) =>
      this.accept(typeof words[0] === 'string' ? (words as string[]) : words.map(asBytes)),
    returnError: (error) => {
      throw error;
    },
  });

  push(chunk: Buffer): void {
    this.bytes =
      this.start < this.bytes.length ? Buffer.concat([this.bytes.subarray(this.start), chunk]) : chunk;
    this.start = 0;
    this.previous = undefined;
  }

  /** The next request, if it has arrived. It throws at a malformed one, after which no other can be found. */
  next(): Words | undefined {
    while (this.decoded.length === 0 && this.start < this.bytes.length) {
      // A pipeline is often one command many times over, and decoding is the slowest part of serving it.
      if (this.previous && this.repeatsAt(this.start)) {
        this.start += this.previousBytes;
        return this.previous;
      }
      const progressed = this.bytes[this.start] === STAR ? this.decodeFrames() : this.decodeLine();
      if (!progressed) return undefined;
    }
    // An idle connection must not keep its last chunk alive.
    if (this.decoded.length === 0) this.push(NO_BYTES);
    return this.decoded.pop();
  }

  private accept(words: readonly string[]): void {
    this.previous = words.length > 0 ? (words as Words) : undefined;
    if (this.previous) this.decoded.push(this.previous);
  }

  /** Whether the bytes from `at` on are the same as the request that ends there. */
  private repeatsAt(at: number): boolean {
    const { bytes, previousBytes } = this;
    if (at + previousBytes > bytes.length) return false;
    // Requests differ most often in their keys, so the comparison starts at the end.
    for (let i = at + previousBytes - 1; i >= at; i--)
      if (bytes[i] !== bytes[i - previousBytes]) return false;
    return true;
  }

  private decodeFrames(): boolean {
    const { bytes, start, parser } = this;
    let end = start;
    try {
      while (this.frameIsWhole(end)) {
        this.previousBytes = this.cursor - end;
        end = this.cursor;
        if (
          end === bytes.length ||
          end - start >= DECODED_BYTES ||
          bytes[end] !== STAR ||
          this.repeatsAt(end)
        )
          break;
      }
    } catch (error) {
      // The requests before a malformed one are served first.
      if (end === start) throw error;
    }
    if (end === start) return false;
    const frames = end - start === bytes.length ? bytes : bytes.subarray(start, end);
    // The parser is faster with strings, but reads them as UTF-8, which keeps only ASCII byte for byte.
    parser.setReturnBuffers(!isAscii(frames));
    parser.execute(frames);
    this.decoded.reverse();
    this.start = end;
    return true;
  }

  /** Checks the array of strings that begins at `from`, and leaves the cursor at its end. */
  private frameIsWhole(from: number): boolean {
    const limit = from + MAX_REQUEST_BYTES;
    this.cursor = from;
    const count = this.readLength(STAR, limit);
    for (let i = 0; i < count; i++) {
      const length = this.readLength(DOLLAR, limit);
      if (length === INCOMPLETE || !this.passLineEnd(this.cursor + length, limit)) return false;
    }
    return count !== INCOMPLETE;
  }

  private readLength(marker: number, limit: number): number {
    const { bytes, cursor } = this;
    if (cursor === bytes.length) return INCOMPLETE;
    if (bytes[cursor] !== marker) throw malformed('a request must be an array of bulk strings');
    let length = 0;
    let at = cursor + 1;
    for (; at < bytes.length && bytes[at] !== CR; at++) {
      const digit = (bytes[at] as number) - ZERO;
      if (digit < 0 || digit > 9) throw malformed('a length must be a whole number from 0 up');
      length = length * 10 + digit;
      if (length > MAX_REQUEST_BYTES || at >= limit) throw tooLong();
    }
    if (!this.passLineEnd(at, limit)) return INCOMPLETE;
    if (at === cursor + 1) throw malformed('a length is missing');
    return length;
  }

  /** Moves the cursor past the CR LF at `at`. Returns false if those bytes have not arrived. */
  private passLineEnd(at: number, limit: number): boolean {
    const { bytes } = this;
    if (at + 2 > limit) throw tooLong();
    if (at + 2 > bytes.length) return false;
    if (bytes[at] !== CR || bytes[at + 1] !== LF) throw malformed('a length or a string must end with CR LF');
    this.cursor = at + 2;
    return true;
  }

  /** An inline command is a line of words, as a health check or a person at a terminal sends it. */
  private decodeLine(): boolean {
    const { bytes, start } = this;
    const lineFeed = bytes.indexOf(LF, start);
    const end = lineFeed < 0 ? bytes.length : lineFeed;
    const line = bytes.toString('latin1', start, Math.min(end, start + MAX_REQUEST_BYTES));
    // A web page can make a browser send HTTP or a TLS handshake here, with commands further on. Both are refused.
    if (/[^\t\r -~\x80-\xff]/.test(line))
      throw malformed('this port takes the Redis protocol, and got binary data or TLS');
    if (line.length === MAX_REQUEST_BYTES) throw tooLong();
    if (lineFeed < 0) return false;
    if (/ HTTP\/\d/.test(line)) throw malformed('this port takes the Redis protocol, not HTTP');
    // Redis would remove the quotes, so the same line would name another key there.
    if (/["']/.test(line)) throw malformed('an inline command cannot have quotes');
    this.accept(line.match(/[^\t\r ]+/g) ?? []);
    this.previousBytes = lineFeed + 1 - start;
    this.start = lineFeed + 1;
    return true;
  }
}

const asBytes = (word: string | Buffer): string => word.toString('latin1');
