import { BatchCursor, batchOf, type Range } from '../base/batch';
import { backoffMs, systemClock, systemRandom } from '../base/environment';
import { asksTooMuch, IdmintError, quote, toIdmintError } from '../base/errors';
import { MAX_ID } from '../base/limits';
import { RateMeter } from '../base/rate-meter';
import { checkCount } from '../formats/values';
import { checkExact, checkNumeric } from './numbers';
import { timedOut } from './retry';
import type { KeyspaceFacts } from './router';

export interface BufferOptions {
  /**
   * The buffer tries to hold at least half of this many IDs, however low the rate.
   * Default 10,000, or 1,000 for a sequence with a `max`, a small layout, or a token with a rate.
   */
  readonly minSize?: number;
  /** An ID that holds a time is dropped this long after the buffer asked for it. Default 5,000; at least 1,000. */
  readonly maxAgeMs?: number;
}

export interface BufferSource {
  readonly keyspace: string;
  readonly facts: KeyspaceFacts;
  /** The time limit for a caller who waits. */
  readonly timeoutMs: number;
  reserve(count: number, timeoutMs: number): Promise<Range[]>;
  closed(): void;
}

/** The buffer holds enough IDs for this long, at the recent rate. */
const STOCK_MS = 5_000;
/** A fetch keeps the process alive, so a fetch that nobody waits for has a short timeout. */
const PREFETCH_TIMEOUT_MS = 2_000;
/** All buffers wake at multiples of this, so that together they leave a pause in which the process can end. */
const WAKE_GRID_MS = 500;
const MAX_WAKE_MS = 3_600_000;
/** IDs leave the stock in slices, so that a take is one comparison and one addition. */
const MAX_SLICE = 4_096;
/** The share of `minSize` that is fetched on top, as the spare. */
const SPARE_SHARE = 0.1;

/** Unused IDs are lost, so the default is large only if IDs are plentiful, both in total and in each second. */
function defaultMinSize({ timed, maxId, maxCount }: KeyspaceFacts): number {
  return (timed || maxId === `${MAX_ID}`) && maxCount >= 1_000_000 ? 10_000 : 1_000;
}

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
  /**
   * This many of the newest IDs in stock are held back, and each failed take frees half of them.
   * So a burst that empties the buffer does not also fail the callers who come before the refill.
   */
  private spare = 0;
  /** How many of the IDs that `fill` has promised are not taken yet. */
  private promised = 0;
  /** When the newest IDs expire. It is absent from a discard until the next refill. */
  private lastExpiresMs?: number;
  private readonly timed: boolean;
  private readonly maxAgeMs: number;
  private readonly minSize: number;
  private readonly taken = new RateMeter(systemClock, STOCK_MS, 100);
  private refilling?: Promise<void>;
  private cancelTimer?: () => void;
  private retryAtMs = 0;
  private failures = 0;
  /** Why the last fetch failed, if it did. */
  private failure?: IdmintError;
  private discards = 0;
  private closed = false;

  constructor(
    private readonly source: BufferSource,
    { minSize = defaultMinSize(source.facts), maxAgeMs = 5_000 }: BufferOptions,
  ) {
    if (!Number.isInteger(minSize) || minSize < 1 || !(maxAgeMs >= 1_000)) {
      throw new IdmintError(
        'INVALID_REQUEST',
        'minSize must be a whole number of at least 1, and maxAgeMs must be at least 1000',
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

  /**
   * Takes one ID without waiting. Refills arrive only while the event loop runs.
   * If the buffer is empty, this throws `BUFFER_EMPTY`, or the keyspace's own error if waiting would not help.
   */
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
    for (;;) {
      try {
        return this.take();
      } catch {
        await this.fill();
      }
    }
  }

  /** Resolves once `count` IDs can be taken without a pause. */
  async fill(count = 1): Promise<void> {
    checkCount(count, this.source.facts.maxCount);
    const deadlineMs = systemClock.monotonicMs() + this.source.timeoutMs;
    while (this.available < count) {
      this.refuseIfClosed();
      const leftMs = deadlineMs - systemClock.monotonicMs();
      if (leftMs <= 0) throw timedOut(this.failure);
      // A fetch that is already under way has its own size and deadline, so its failure does not fail this caller.
      await (this.refilling?.catch(() => undefined) ?? this.refill(count - this.available, leftMs));
    }
    this.promised = Math.max(this.promised, count - this.left - this.numbersLeft);
  }

  /** Drops what is left, and stops fetching. */
  close(): void {
    this.closed = true;
    this.cancelTimer?.();
    this.discard();
    this.source.closed();
  }

  /** Drops the IDs that it holds, and fetches new ones. */
  discard(): void {
    this.stock = [];
    this.left = this.numbersLeft = this.spare = this.promised = 0;
    this.lastExpiresMs = undefined;
    this.discards++;
    this.prefetch();
  }

  private refuseIfClosed(): void {
    if (this.closed)
      throw new IdmintError('CLIENT_CLOSED', 'the buffer is closed; create a new one with client.buffer()');
  }

  /** Counts the IDs in stock without the spare, after dropping the expired ones. */
  private countStock(): number {
    const nowMs = this.timed ? systemClock.monotonicMs() : 0;
    if (nowMs >= this.expiresMs && this.timed) this.left = this.numbersLeft = 0;
    while (this.stock[0] && (this.stock[0].cursor.left === 0 || this.stock[0].expiresMs <= nowMs))
      this.stock.shift();
    let count = 0;
    for (const { cursor } of this.stock) count += cursor.left;
    this.spare = Math.min(this.spare, count);
    return count - this.spare;
  }

  private slice(): Range {
    const inStock = this.countStock();
    const size = Math.min(MAX_SLICE, Math.ceil(inStock / 8));
    // The slice counts as gone, because nothing looks at the stock again until it is used up.
    if ((inStock - size) * 2 < this.target() && systemClock.monotonicMs() >= this.retryAtMs) this.prefetch();
    // `take` and `takeNumber` each use up the other's slice first, so that IDs stay in order.
    const rest =
      this.left > 0
        ? { first: this.id, step: this.step, count: this.left }
        : { first: BigInt(this.number), step: BigInt(this.numberStep), count: this.numbersLeft };
    this.left = this.numbersLeft = 0;
    if (rest.count > 0) return rest;
    const [oldest] = this.stock;
    this.refuseIfClosed();
    if (!oldest || inStock === 0) {
      this.spare >>= 1;
      throw this.emptyError();
    }
    const range = oldest.cursor.takeRange(size);
    this.expiresMs = oldest.expiresMs;
    this.taken.total += range.count;
    this.promised -= range.count;
    return range;
  }

  private emptyError(): IdmintError {
    const { failure } = this;
    if (failure && failure.code !== 'UNAVAILABLE' && failure.code !== 'DEADLINE_EXCEEDED') return failure;
    const message = `the buffer of ${quote(this.source.keyspace)} is empty, because ${this.causeOfEmptiness()}`;
    return new IdmintError('BUFFER_EMPTY', message, { cause: failure });
  }

  private causeOfEmptiness(): string {
    if (this.failure) return `its last refill failed: ${this.failure.message}`;
    if (this.lastExpiresMs === undefined) return 'its IDs were discarded; await fill() for new ones';
    if (this.promised > 0 || systemClock.monotonicMs() >= this.lastExpiresMs) {
      return (
        `its IDs grew older than maxAgeMs (${this.maxAgeMs}) before they were taken; ` +
        'raise maxAgeMs, or work in smaller batches'
      );
    }
    return (
      'more IDs were taken at once than it held; ' +
      `raise minSize (${this.minSize}) to twice the largest burst, or await fill(count) before a burst`
    );
  }

  private sliceNumbers(): void {
    checkNumeric(this.source.keyspace, this.source.facts);
    const { first, step, count } = this.slice();
    checkExact(first + step * BigInt(count - 1));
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

  /** Refills in the background. Only callers who find the buffer empty see its failure. */
  private readonly prefetch = (): void => {
    if (this.closed || this.refilling) return;
    this.refill(1, Math.min(PREFETCH_TIMEOUT_MS, this.source.timeoutMs)).catch(() => undefined);
  };

  private refill(least: number, timeoutMs: number): Promise<void> {
    this.refilling = this.fetch(least, timeoutMs)
      .catch((error: unknown) => {
        this.failure = toIdmintError(error);
        // Release the spare: the next refill may be far off, and these may be the keyspace's last IDs.
        this.spare = 0;
        this.retryAtMs = systemClock.monotonicMs() + WAKE_GRID_MS;
        this.wakeIn(backoffMs(systemRandom, this.failures++, 2_000, 16_000));
        throw error;
      })
      .finally(() => {
        this.refilling = undefined;
      });
    return this.refilling;
  }

  private async fetch(least: number, timeoutMs: number): Promise<void> {
    const { discards } = this;
    const expiresMs = systemClock.monotonicMs() + this.maxAgeMs;
    const count = Math.max(least, this.target());
    const withSpare =
      count + Math.max(0, Math.ceil(Math.min(this.minSize, count) * SPARE_SHARE) - this.spare);
    const ranges = await this.reserve(Math.min(withSpare, this.source.facts.maxCount), least, timeoutMs);
    this.refuseIfClosed();
    // IDs that were on their way during a discard are as outdated as those that it dropped.
    if (discards !== this.discards) return this.fetch(least, timeoutMs);
    // This drops expired stock, which nothing else does while nobody takes IDs.
    this.countStock();
    const cursor = new BatchCursor(batchOf(ranges));
    this.stock.push({ cursor, expiresMs });
    this.spare += Math.max(0, cursor.left - count);
    this.lastExpiresMs = expiresMs;
    this.failure = undefined;
    this.failures = this.retryAtMs = 0;
    if (this.timed) this.wakeIn(this.maxAgeMs / 2);
    else this.cancelTimer?.();
  }

  /** Asks for fewer IDs after a refusal: the keyspace's end or the caller's rate may allow `least`, but not `count`. */
  private reserve(count: number, least: number, timeoutMs: number): Promise<Range[]> {
    return this.source.reserve(count, timeoutMs).catch((error: IdmintError) => {
      if (!asksTooMuch(error) || count === least) throw error;
      return this.reserve(Math.max(least, count >> 1), least, timeoutMs);
    });
  }

  private wakeIn(mostMs: number): void {
    this.cancelTimer?.();
    const delayMs = Math.min(mostMs, MAX_WAKE_MS);
    const pastGridMs = (systemClock.monotonicMs() + delayMs) % WAKE_GRID_MS;
    if (!this.closed) this.cancelTimer = systemClock.after(Math.ceil(delayMs - pastGridMs), this.prefetch);
  }
}
