import { asRanges, type BatchCursor, type Range } from '../base/batch';
import { systemClock } from '../base/environment';
import { IdmintError, quote } from '../base/errors';
import { DEFAULT_KEYSPACE, MAX_NEXT_COUNT, MAX_RESERVE_COUNT } from '../base/limits';
import { parseDate } from '../formats/calendar';
import type { DecodedId } from '../formats/decoded';
import {
  checkCount,
  checkIdempotencyKey,
  checkKeyspaceName,
  checkScope,
  parseShardKey,
} from '../formats/values';
import type { CallForm } from '../protocol/exchange-messages';
import type { CurrentResponse__Output } from '../protocol/generated/idmint/v1/CurrentResponse';
import type { DecodeResponse__Output } from '../protocol/generated/idmint/v1/DecodeResponse';
import { type BufferOptions, IdBuffer } from './buffer';
import type { ConnectionOptions } from './connection';
import { Dispatcher, type Extractor } from './dispatcher';
import { checkExact, checkNumeric, exactText } from './numbers';
import { checkConnectionOptions, checkOptions, checkTimeout } from './options';
import { retrying } from './retry';
import { type KeyspaceFacts, Router } from './router';

export interface ClientOptions extends ConnectionOptions {
  /** The time for each call, retries included. Default 10,000. */
  readonly timeoutMs?: number;
  /** Whether calls wait for a first server to come up. If not, they fail after trying each address. Default true. */
  readonly waitForReady?: boolean;
}

export interface CallOptions {
  /** Overrides the client's `timeoutMs`. */
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

export interface ScopeOptions extends CallOptions {
  /** Picks one of a scoped keyspace's counters: 1 to 128 bytes of text without control characters. */
  readonly scope?: string;
}

export interface NextOptions extends ScopeOptions {
  /**
   * Your own name for what is being numbered: 1 to 255 bytes of text without control characters. The same key in the
   * same scope gets the same IDs. A gapless keyspace requires it, and a scoped one allows it.
   */
  readonly idempotencyKey?: string;
}

export interface CodeOptions {
  /** For a template with a date and a `{counter}`: the document's own date, as YYYY-MM-DD. */
  readonly date?: string;
  /** For a template with a `{shard}` field: a whole number from 0 to 2^63 - 1. */
  readonly shardKey?: bigint | number | string;
}

export interface TextOptions extends NextOptions, CodeOptions {}
export interface CurrentOptions extends ScopeOptions, CodeOptions {}

const CALL_OPTIONS = ['timeoutMs', 'signal'];
const NEXT_OPTIONS = ['scope', 'idempotencyKey', ...CALL_OPTIONS];
const TEXT_OPTIONS = [...NEXT_OPTIONS, 'date', 'shardKey'];
const CURRENT_OPTIONS = ['scope', 'date', 'shardKey', ...CALL_OPTIONS];
const BUFFER_OPTIONS = ['minSize', 'maxAgeMs'];

const asId: Extractor<bigint> = (cursor) => cursor.nextId();
const asNumber: Extractor<number> = (cursor) => checkExact(cursor.nextId());
const asText: Extractor<string> = (cursor) => cursor.nextText();
const asIds: Extractor<bigint[]> = (cursor, count) => repeat(cursor, count, asId);
const asTexts: Extractor<string[]> = (cursor, count) => repeat(cursor, count, asText);

function repeat<T>(cursor: BatchCursor, count: number, one: Extractor<T>): T[] {
  const all = new Array<T>(count);
  for (let i = 0; i < count; i++) all[i] = one(cursor, 1);
  return all;
}

/**
 * Gets IDs from an idmint cluster. One is enough for a process.
 * Calls that are made together share one message, whatever their keyspace; nothing is fetched ahead except by `buffer`.
 * Every failure is an `IdmintError`.
 */
export class IdmintClient {
  private readonly router: Router;
  private readonly dispatcher: Dispatcher;
  private readonly timeoutMs: number;
  private readonly buffers = new Set<IdBuffer>();

  constructor(options: ClientOptions = {}) {
    checkConnectionOptions(options, ['timeoutMs', 'waitForReady']);
    this.timeoutMs = checkTimeout(options.timeoutMs ?? 10_000);
    this.router = new Router(options, options.waitForReady ?? true, () => {
      // The new generation may issue what the buffers hold, if they got it after the backup was taken.
      for (const buffer of this.buffers) buffer.discard();
    });
    this.dispatcher = new Dispatcher(this.router);
  }

  /** One ID from a Snowflake or sequence keyspace. */
  next(keyspace = DEFAULT_KEYSPACE, options?: NextOptions): Promise<bigint> {
    return this.take('FORM_COMPACT_NUMBERS', keyspace, 1, asId, options);
  }

  /** Like `next`, for up to 100,000 IDs at once. */
  nextMany(keyspace: string, count: number, options?: NextOptions): Promise<bigint[]> {
    return this.take('FORM_COMPACT_NUMBERS', keyspace, count, asIds, options);
  }

  /** `next`, for a keyspace whose IDs cannot pass 2^53 - 1. Any other is refused. */
  nextNumber(keyspace: string, options?: NextOptions): Promise<number> {
    const facts = this.router.routeOf(keyspace)?.facts;
    if (!(Number(facts?.maxId) <= Number.MAX_SAFE_INTEGER)) return this.firstNumber(keyspace, options);
    return this.take('FORM_COMPACT_NUMBERS', keyspace, 1, asNumber, options);
  }

  /** One ID from a keyspace of any kind. A numeric ID is given in decimal. */
  nextText(keyspace = DEFAULT_KEYSPACE, options?: TextOptions): Promise<string> {
    return this.take('FORM_COMPACT', keyspace, 1, asText, options);
  }

  /** Like `nextText`, for up to 100,000 IDs at once. */
  nextManyText(keyspace: string, count: number, options?: TextOptions): Promise<string[]> {
    return this.take('FORM_COMPACT', keyspace, count, asTexts, options);
  }

  /** Up to 10 million IDs as ranges, from a numeric Snowflake keyspace or an unscrambled sequence. */
  reserve(keyspace: string, count: number, options?: NextOptions): Promise<Range[]> {
    return this.take('FORM_RANGES', keyspace, count, asRanges, options);
  }

  /** The last ID that a sequence or a `{counter}` has issued, as text, or `undefined`. It issues no ID. */
  async current(keyspace: string, options?: CurrentOptions): Promise<string | undefined> {
    checkKeyspaceName(keyspace);
    checkOptions(options, CURRENT_OPTIONS);
    const request = { keyspace, scope: options?.scope, date: options?.date, shardKey: shardKeyOf(options) };
    if (request.scope !== undefined) checkScope(request.scope);
    if (request.date !== undefined) parseDate(request.date);
    const { id, textId } = await this.retrying(options, () =>
      this.router.unary<CurrentResponse__Output>(
        (stub) =>
          (...rest) =>
            stub.current(request, ...rest),
        keyspace,
      ),
    );
    return id ?? textId;
  }

  async decode(keyspace: string, id: bigint | number | string, options?: CallOptions): Promise<DecodedId> {
    checkKeyspaceName(keyspace);
    checkOptions(options, CALL_OPTIONS);
    const request = { keyspace, id: exactText(id) };
    return this.retrying(options, () =>
      this.router.unary<DecodeResponse__Output>(
        (stub) =>
          (...rest) =>
            stub.decode(request, ...rest),
      ),
    );
  }

  /** Resolves with a filled buffer. It works for the same keyspaces as `reserve`, except strict ones. */
  async buffer(keyspace = DEFAULT_KEYSPACE, options: BufferOptions = {}): Promise<IdBuffer> {
    checkOptions(options, BUFFER_OPTIONS);
    const facts = await this.facts(keyspace);
    if (facts.strict || !facts.ranged) {
      const why = facts.strict ? 'that would break its strict order' : 'its IDs are text or scrambled';
      throw new IdmintError(
        'WRONG_KIND',
        `keyspace ${quote(keyspace)} cannot be buffered, because ${why}; ask the client for each ID when you need it`,
      );
    }
    const buffer: IdBuffer = new IdBuffer(
      {
        keyspace,
        facts,
        timeoutMs: this.timeoutMs,
        reserve: (count, timeoutMs) => this.reserve(keyspace, count, { timeoutMs }),
        closed: () => this.buffers.delete(buffer),
      },
      options,
    );
    this.buffers.add(buffer);
    await buffer.fill().catch((error: unknown) => {
      buffer.close();
      throw error;
    });
    return buffer;
  }

  /** Fails the calls under way, and all later ones. An idle client lets the process end even if it is not closed. */
  close(): void {
    const error = new IdmintError('CLIENT_CLOSED', 'the client is closed; create a new IdmintClient');
    this.router.close(error);
    for (const buffer of this.buffers) buffer.close();
    this.dispatcher.failAll(error);
  }

  private async firstNumber(keyspace: string, options: NextOptions | undefined): Promise<number> {
    checkOptions(options, NEXT_OPTIONS);
    const deadlineMs = systemClock.monotonicMs() + this.timeoutOf(options);
    checkNumeric(keyspace, await this.facts(keyspace, options));
    const timeoutMs = Math.max(1, deadlineMs - systemClock.monotonicMs());
    return this.take('FORM_COMPACT_NUMBERS', keyspace, 1, asNumber, { ...options, timeoutMs });
  }

  private take<T>(
    form: CallForm,
    keyspace: string,
    count: number,
    extract: Extractor<T>,
    options?: TextOptions,
  ): Promise<T> {
    try {
      if (count !== 1) checkCount(count, form === 'FORM_RANGES' ? MAX_RESERVE_COUNT : MAX_NEXT_COUNT);
      if (options === undefined) return this.dispatcher.take(keyspace, form, count, extract, this.timeoutMs);
      checkOptions(options, form === 'FORM_COMPACT' ? TEXT_OPTIONS : NEXT_OPTIONS);
      const { scope, idempotencyKey, date, signal } = options ?? {};
      if (date !== undefined) parseDate(date);
      if (scope !== undefined) checkScope(scope);
      if (idempotencyKey !== undefined) checkIdempotencyKey(idempotencyKey);
      const timeoutMs = this.timeoutOf(options);
      const shardKey = shardKeyOf(options);
      return this.dispatcher.take(
        keyspace,
        form,
        count,
        extract,
        timeoutMs,
        signal,
        shardKey,
        scope,
        idempotencyKey,
        date,
      );
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** It asks each time, because the keyspace may have been deleted and made again with other settings. */
  private async facts(keyspace: string, options?: CallOptions): Promise<KeyspaceFacts> {
    checkKeyspaceName(keyspace);
    return this.retrying(options, () => this.router.discover(keyspace));
  }

  private retrying<T>(options: CallOptions | undefined, once: () => Promise<T>): Promise<T> {
    const { retryDelayMs } = this.router;
    return retrying(once, { timeoutMs: this.timeoutOf(options), signal: options?.signal, retryDelayMs });
  }

  private timeoutOf(options: CallOptions | undefined): number {
    return options?.timeoutMs === undefined ? this.timeoutMs : checkTimeout(options.timeoutMs);
  }
}

function shardKeyOf(options: CodeOptions | undefined): string | undefined {
  return options?.shardKey === undefined ? undefined : `${parseShardKey(exactText(options.shardKey))}`;
}
