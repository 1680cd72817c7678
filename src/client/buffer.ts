import { BatchCursor, batchOf, type Range } from '../core/batch';
import { systemClock } from '../core/environment';
import { IdmintError, quote } from '../core/errors';
import { RateMeter } from '../core/rate-meter';
import type { KeyspaceFacts } from './router';

export interface BufferOptions {
  /** It tries to hold at least half as many IDs, however low the rate. Default 1,000. */
  readonly minSize?: number;
  /** No ID that holds a time is handed out later than this after it was asked for. Default 5,000; at least 1,000. */
  readonly maxAgeMs?: number;
}

export interface BufferSource {
  readonly keyspace: string;
  readonly facts: KeyspaceFacts;
  reserve(count: number): Promise<Range[]>;
  /** Throws unless IDs up to `maxId` are exact as numbers. */
  checkNumbers(maxId: string | bigint | undefined): void;
  closed(): void;
}

/** How much of the recent traffic it holds. */
const STOCK_MS = 5_000;
const RETRY_MS = 1_000;
/** IDs leave the stock in slices, so that a take is one comparison and one addition. */
const MAX_SLICE = 4_096;

/** IDs that were fetched ahead, for hot loops and for defaults that cannot await. Unused ones are a gap. */
export class IdBuffer {
  private id = 0n;
  private step = 0n;
  private left = 0;
  private number = 0;
  private numberStep = 0;
  private numbersLeft = 0;
  /** When the slice expires. */
  private expiresMs = 0;
  private stock: { readonly cursor: BatchCursor; readonly expiresMs: number }[] = [];
  private readonly timed: boolean;
  private readonly maxAgeMs: number;
  private readonly minSize: number;
  private readonly taken = new RateMeter(systemClock, STOCK_MS, 100);
  private refilling?: Promise<void>;
  private cancelTimer?: () => void;
  private retryAtMs = 0;
  private closed = false;

  constructor(
    private readonly source: BufferSource,
    { minSize = 1_000, maxAgeMs = 5_000 }: BufferOptions,
  ) {
    if (!Number.isInteger(minSize) || minSize < 1 || !(maxAgeMs >= 1_000)) {
      throw new IdmintError(
        'INVALID_REQUEST',
        'minSize must be a whole number from 1, and maxAgeMs at least 1000',
      );
    }
    this.timed = source.facts.timed;
    this.minSize = minSize;
    this.maxAgeMs = this.timed ? maxAgeMs : Number.POSITIVE_INFINITY;
  }

  /** How many IDs can be taken now. */
  get available(): number {
    return this.countStock() + this.left + this.numbersLeft;
  }

  /** Throws `BUFFER_EMPTY` if none is at hand: refills arrive only while the event loop runs. */
  take(): bigint {
    if (this.left === 0 || (this.timed && systemClock.monotonicMs() >= this.expiresMs)) {
      ({ first: this.id, step: this.step, count: this.left } = this.slice());
    }
    this.left--;
    const { id } = this;
    this.id = id + this.step;
    return id;
  }

  /** `take`, for a keyspace whose IDs cannot pass 2^53 - 1. */
  takeNumber(): number {
    if (this.numbersLeft === 0 || (this.timed && systemClock.monotonicMs() >= this.expiresMs)) {
      this.sliceNumbers();
    }
    this.numbersLeft--;
    const { number } = this;
    this.number = number + this.numberStep;
    return number;
  }

  /** `take`, but waits if it must. */
  async next(): Promise<bigint> {
    while (this.available === 0) await this.fill();
    return this.take();
  }

  /** Resolves once `count` IDs can be taken without a pause. */
  async fill(count = 1): Promise<void> {
    const { maxCount } = this.source.facts;
    if (!Number.isInteger(count) || count < 1 || count > maxCount) {
      throw new IdmintError(
        'INVALID_COUNT',
        `count must be a whole number from 1 to ${maxCount}, not ${count}`,
      );
    }
    while (this.available < count) await this.refill(count - this.available);
  }

  /** Drops what is left, and stops fetching. */
  close(): void {
    this.closed = true;
    this.cancelTimer?.();
    this.stock = [];
    this.left = this.numbersLeft = 0;
    this.source.closed();
  }

  /** Also drops what has expired. */
  private countStock(): number {
    const nowMs = this.timed ? systemClock.monotonicMs() : 0;
    if (nowMs >= this.expiresMs && this.timed) this.left = this.numbersLeft = 0;
    while (this.stock[0] && (this.stock[0].cursor.left === 0 || this.stock[0].expiresMs <= nowMs))
      this.stock.shift();
    let count = 0;
    for (const { cursor } of this.stock) count += cursor.left;
    return count;
  }

  private slice(): Range {
    const inStock = this.countStock();
    if (inStock * 2 < this.target()) this.prefetch();
    // What the other kind of take has not used comes first, so IDs stay in order.
    const rest =
      this.left > 0
        ? { first: this.id, step: this.step, count: this.left }
        : { first: BigInt(this.number), step: BigInt(this.numberStep), count: this.numbersLeft };
    this.left = this.numbersLeft = 0;
    if (rest.count > 0) return rest;
    const [oldest] = this.stock;
    if (this.closed) throw new IdmintError('CLIENT_CLOSED', 'the buffer is closed');
    if (!oldest) {
      throw new IdmintError(
        'BUFFER_EMPTY',
        `the buffer of ${quote(this.source.keyspace)} is empty; await its fill() or next()`,
      );
    }
    const range = oldest.cursor.takeRange(Math.min(MAX_SLICE, Math.ceil(inStock / 8)));
    this.expiresMs = oldest.expiresMs;
    this.taken.total += range.count;
    return range;
  }

  private sliceNumbers(): void {
    this.source.checkNumbers(this.source.facts.maxId);
    const { first, step, count } = this.slice();
    // The keyspace's max may have been raised since.
    this.source.checkNumbers(first + step * BigInt(count - 1));
    this.number = Number(first);
    this.numberStep = Number(step);
    this.numbersLeft = count;
  }

  private target(): number {
    const wanted = Math.round((this.taken.perSecond() * Math.min(STOCK_MS, this.maxAgeMs / 2)) / 1000);
    // Half a second of a layout's supply is what a node can give without making others wait.
    const { maxCount } = this.source.facts;
    return Math.min(Math.max(this.minSize, wanted), this.timed ? Math.ceil(maxCount / 4) : maxCount);
  }

  private readonly prefetch = (): void => {
    if (this.closed || this.refilling || systemClock.monotonicMs() < this.retryAtMs) return;
    this.refill(0).catch(() => {
      // Takers see an empty buffer, and `fill` shows them the cause.
      this.retryAtMs = systemClock.monotonicMs() + RETRY_MS;
      this.wakeIn(2 * RETRY_MS);
    });
  };

  private refill(least: number): Promise<void> {
    this.refilling ??= this.fetch(least).finally(() => {
      this.refilling = undefined;
    });
    return this.refilling;
  }

  private async fetch(least: number): Promise<void> {
    const expiresMs = systemClock.monotonicMs() + this.maxAgeMs;
    const count = Math.max(least, this.target());
    const ranges = await this.source.reserve(count).catch((error: unknown) => {
      // The end of the keyspace may still hold what is needed.
      const tooMany =
        error instanceof IdmintError && error.code === 'OUT_OF_RANGE' && least > 0 && least < count;
      if (tooMany) return this.source.reserve(least);
      throw error;
    });
    if (this.closed) throw new IdmintError('CLIENT_CLOSED', 'the buffer is closed');
    this.stock.push({ cursor: new BatchCursor(batchOf(ranges)), expiresMs });
    if (this.timed) this.wakeIn(this.maxAgeMs / 2);
  }

  private wakeIn(delayMs: number): void {
    this.cancelTimer?.();
    if (!this.closed) this.cancelTimer = systemClock.after(delayMs, this.prefetch);
  }
}
