import { asRanges, type BatchCursor, type Range } from '../core/batch';
import type { DecodedId } from '../core/decoded';
import { systemClock } from '../core/environment';
import { IdmintError, quote } from '../core/errors';
import {
  checkCount,
  checkKeyspaceName,
  DEFAULT_KEYSPACE,
  MAX_NEXT_COUNT,
  MAX_RESERVE_COUNT,
  parseShardKey,
} from '../core/limits';
import { type BufferOptions, IdBuffer } from './buffer';
import type { ConnectionOptions } from './connection';
import type { DecodeResponse__Output } from './generated/idmint/v1/DecodeResponse';
import type { Form__Output } from './generated/idmint/v1/Form';
import { Lane, type LaneRequest } from './lane';
import { checkExact, checkNumeric } from './numbers';
import { retrying } from './retry';
import { type KeyspaceFacts, Router } from './router';

export interface ClientOptions extends ConnectionOptions {
  /** The time for each call, retries included. Default 10,000. */
  readonly timeoutMs?: number;
  /** Whether calls wait for a first server to come up. If not, they fail once each was tried. Default true. */
  readonly waitForReady?: boolean;
}

export interface CallOptions {
  /** In place of the client's. */
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

export interface TextOptions extends CallOptions {
  /** For a template with a `{shard}` field: a whole number from 0 to 2^63 - 1. */
  readonly shardKey?: bigint | number | string;
}

type Form = Exclude<Form__Output, 'FORM_UNSPECIFIED'>;
type Extractor<T> = (cursor: BatchCursor, count: number) => T;

const MAX_TIMEOUT_MS = 2 ** 31 - 1;
/** Names that callers make up must not pile up. */
const MAX_IDLE_LANES = 20_000;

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
 * Callers who wait at the same moment share one message; nothing is fetched ahead except by `buffer`.
 * Every failure is an `IdmintError`.
 */
export class IdmintClient {
  private readonly router: Router;
  private readonly timeoutMs: number;
  private readonly lanes: Record<Form, Map<string, Lane>> = {
    FORM_COMPACT: new Map(),
    FORM_COMPACT_NUMBERS: new Map(),
    FORM_RANGES: new Map(),
  };
  private readonly shardLanes = new Map<string, Lane>();
  private readonly buffers = new Set<IdBuffer>();

  constructor(options: ClientOptions = {}) {
    this.timeoutMs = checkTimeout(options.timeoutMs ?? 10_000);
    this.router = new Router(options, options.waitForReady ?? true);
  }

  /** One ID from a Snowflake or sequence keyspace. */
  next(keyspace = DEFAULT_KEYSPACE, options?: CallOptions): Promise<bigint> {
    return this.take('FORM_COMPACT_NUMBERS', keyspace, 1, asId, options);
  }

  /** Up to 100,000 at once. */
  nextMany(keyspace: string, count: number, options?: CallOptions): Promise<bigint[]> {
    return this.take('FORM_COMPACT_NUMBERS', keyspace, count, asIds, options);
  }

  /** `next`, for a keyspace whose IDs cannot pass 2^53 - 1. Any other is refused. */
  nextNumber(keyspace: string, options?: CallOptions): Promise<number> {
    const facts = this.router.knownFacts(keyspace);
    if (!(Number(facts?.maxId) <= Number.MAX_SAFE_INTEGER)) return this.firstNumber(keyspace, options);
    return this.take('FORM_COMPACT_NUMBERS', keyspace, 1, asNumber, options);
  }

  /** One ID of any kind; a number in decimal. */
  nextText(keyspace = DEFAULT_KEYSPACE, options?: TextOptions): Promise<string> {
    return this.take('FORM_COMPACT', keyspace, 1, asText, options);
  }

  /** Up to 100,000 at once. */
  nextManyText(keyspace: string, count: number, options?: TextOptions): Promise<string[]> {
    return this.take('FORM_COMPACT', keyspace, count, asTexts, options);
  }

  /** Up to 10 million IDs as ranges, from a Snowflake keyspace or an unscrambled sequence. */
  reserve(keyspace: string, count: number, options?: CallOptions): Promise<Range[]> {
    return this.take('FORM_RANGES', keyspace, count, asRanges, options);
  }

  async decode(keyspace: string, id: bigint | number | string, options?: CallOptions): Promise<DecodedId> {
    checkKeyspaceName(keyspace);
    const request = { keyspace, id: exactText(id) };
    return this.retrying(options, () =>
      this.router.unary<DecodeResponse__Output>(
        (stub) =>
          (...rest) =>
            stub.decode(request, ...rest),
      ),
    );
  }

  /** Resolves with a filled buffer. For Snowflake keyspaces, and sequences that are neither strict nor scrambled. */
  async buffer(keyspace = DEFAULT_KEYSPACE, options: BufferOptions = {}): Promise<IdBuffer> {
    const facts = await this.facts(keyspace);
    if (facts.strict || !facts.ranged) {
      const why = facts.strict ? 'a kept ID would break its strict order' : 'its IDs do not come in ranges';
      throw new IdmintError('WRONG_KIND', `keyspace ${quote(keyspace)} cannot be buffered: ${why}`);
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

  /** Fails the calls under way, and all later ones. An idle client lets the process end without it. */
  close(): void {
    const error = new IdmintError('CLIENT_CLOSED', 'the client is closed');
    this.router.close(error);
    for (const buffer of this.buffers) buffer.close();
    for (const lanes of [...Object.values(this.lanes), this.shardLanes])
      for (const lane of lanes.values()) lane.failAll(error);
  }

  private async firstNumber(keyspace: string, options: CallOptions | undefined): Promise<number> {
    const deadlineMs = systemClock.monotonicMs() + this.timeoutOf(options);
    checkNumeric(keyspace, await this.facts(keyspace, options));
    const timeoutMs = Math.max(1, deadlineMs - systemClock.monotonicMs());
    return this.take('FORM_COMPACT_NUMBERS', keyspace, 1, asNumber, { ...options, timeoutMs });
  }

  private take<T>(
    form: Form,
    keyspace: string,
    count: number,
    extract: Extractor<T>,
    options?: TextOptions,
  ): Promise<T> {
    try {
      if (count !== 1) checkCount(count, form === 'FORM_RANGES' ? MAX_RESERVE_COUNT : MAX_NEXT_COUNT);
      const lane =
        options?.shardKey === undefined
          ? (this.lanes[form].get(keyspace) ?? this.openLane(this.lanes[form], keyspace, { keyspace, form }))
          : this.shardLane(form, keyspace, options.shardKey);
      return lane.take(count, extract, this.timeoutOf(options), options?.signal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private shardLane(form: Form, keyspace: string, given: bigint | number | string): Lane {
    const shardKey = `${parseShardKey(exactText(given))}`;
    const key = `${form} ${shardKey} ${keyspace}`;
    return this.shardLanes.get(key) ?? this.openLane(this.shardLanes, key, { keyspace, form, shardKey });
  }

  private openLane(lanes: Map<string, Lane>, key: string, request: LaneRequest): Lane {
    checkKeyspaceName(request.keyspace);
    if (lanes.size > 0 && lanes.size % MAX_IDLE_LANES === 0) {
      for (const [other, lane] of lanes) if (lane.idle) lanes.delete(other);
    }
    const lane = new Lane(this.router, request);
    lanes.set(key, lane);
    return lane;
  }

  private async facts(keyspace: string, options?: CallOptions): Promise<KeyspaceFacts> {
    checkKeyspaceName(keyspace);
    return this.router.knownFacts(keyspace) ?? this.retrying(options, () => this.router.discover(keyspace));
  }

  private retrying<T>(options: CallOptions | undefined, once: () => Promise<T>): Promise<T> {
    const { retryDelayMs } = this.router;
    return retrying(once, { timeoutMs: this.timeoutOf(options), signal: options?.signal, retryDelayMs });
  }

  private timeoutOf(options: CallOptions | undefined): number {
    return options?.timeoutMs === undefined ? this.timeoutMs : checkTimeout(options.timeoutMs);
  }
}

function checkTimeout(timeoutMs: number): number {
  if (typeof timeoutMs === 'number' && timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS) return timeoutMs;
  throw new IdmintError(
    'INVALID_REQUEST',
    `timeoutMs must be above 0 and at most ${MAX_TIMEOUT_MS}, not ${timeoutMs}`,
  );
}

function exactText(value: bigint | number | string): string {
  if (typeof value !== 'number' || Number.isSafeInteger(value)) return String(value);
  throw new IdmintError('INVALID_REQUEST', `${value} is not exact as a number; pass a bigint or a string`);
}
