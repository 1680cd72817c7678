import { onAbort } from './abort';
import { type Batch, BatchCursor } from './batch';
import type { Clock } from './environment';
import { IdmintError, toIdmintError } from './errors';

export interface CoalescerOptions {
  readonly clock: Clock;
  /** Gets exactly `count` IDs. Never called again before it has settled. */
  fetch(count: number): Promise<Batch>;
  /** Callers are merged up to this many IDs. A larger one goes alone. */
  readonly mergeCount: number;
  readonly maxWaiters: number;
  /** The error for a caller whose time is up, given the last failure, if any. */
  timedOut(lastFailure: IdmintError | undefined): IdmintError;
  /** How long to wait before trying the same callers again; nothing to pass the failure on. */
  retryDelayMs?(failure: IdmintError, attempt: number): number | undefined;
}

/** Each alarm looks at every waiter, so callers whose deadlines lie this close share one. */
const ALARM_SPACING_MS = 10;

interface Waiter {
  readonly count: number;
  readonly deadlineMs: number;
  extract(cursor: BatchCursor, count: number): unknown;
  resolve(value: unknown): void;
  reject(error: unknown): void;
  settled: boolean;
  stopListening: (() => void) | undefined;
}

/**
 * Lets callers who wait at the same moment share one fetch: a message to a node, or a write to the store.
 *
 * Strict order rests on two rules:
 * 1. A fetch serves only callers who were waiting before it began.
 * 2. What they leave of it is dropped, never kept for a later caller.
 */
export class Coalescer {
  private queue: Waiter[] = [];
  private inFlight: Waiter[] = [];
  private running = false;
  private alarmMs = Number.POSITIVE_INFINITY;
  private cancelAlarm?: () => void;
  private lastFailure?: IdmintError;

  constructor(private readonly options: CoalescerOptions) {}

  get idle(): boolean {
    return !this.running;
  }

  get fetching(): boolean {
    return this.inFlight.length > 0;
  }

  /** How many callers wait for a fetch to begin. */
  get waiting(): number {
    return this.queue.length;
  }

  take<T>(
    count: number,
    extract: (cursor: BatchCursor, count: number) => T,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<T> {
    const { clock, maxWaiters } = this.options;
    if (this.queue.length >= maxWaiters) {
      return Promise.reject(
        new IdmintError('BUSY', `${maxWaiters} calls are waiting for this keyspace already`),
      );
    }
    return new Promise<T>((resolve, reject) => {
      const deadlineMs = clock.monotonicMs() + timeoutMs;
      const waiter: Waiter = {
        count,
        deadlineMs,
        extract,
        resolve,
        reject,
        settled: false,
        stopListening: undefined,
      };
      if (signal) abortWith(waiter, signal);
      this.queue.push(waiter);
      if (deadlineMs < this.alarmMs) this.setAlarm(deadlineMs);
      if (!this.running) {
        this.running = true;
        clock.soon(() => this.serve(0, Number.POSITIVE_INFINITY));
      }
    });
  }

  /** Fails everyone who waits now. */
  failAll(error: IdmintError): void {
    for (const waiter of [...this.inFlight, ...this.queue.splice(0)]) fail(waiter, error);
  }

  /** @param mergeWaiters how many callers may share the fetch */
  private serve(attempt: number, mergeWaiters: number): void {
    const count = this.board(mergeWaiters);
    if (count === 0) {
      this.running = false;
      this.lastFailure = undefined;
      return;
    }
    const { queue } = this;
    const leftBehind = queue.length;
    this.fetch(count).then(
      (batch) => {
        const cursor = new BatchCursor(batch);
        for (const waiter of this.inFlight) if (!waiter.settled) deliver(waiter, cursor);
        this.inFlight = [];
        this.lastFailure = undefined;
        // Callers who come straight back for more then share the next fetch.
        this.options.clock.soon(() => this.serve(0, mergeWaiters * 2));
      },
      (thrown: unknown) =>
        this.recover(toIdmintError(thrown), attempt, mergeWaiters, queue.slice(0, leftBehind)),
    );
  }

  private fetch(count: number): Promise<Batch> {
    try {
      return this.options.fetch(count);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @param leftBehind those who waited when the fetch began, but were not part of it */
  private recover(failure: IdmintError, attempt: number, mergeWaiters: number, leftBehind: Waiter[]): void {
    const { clock, retryDelayMs } = this.options;
    const waiters = this.inFlight;
    this.inFlight = [];
    const tooMany = failure.code === 'OUT_OF_RANGE' || failure.reason === 'INVALID_COUNT';
    if (tooMany && waiters.length > 1) {
      // Their sum was too much; each alone may not be.
      this.queue = waiters.concat(this.queue);
      this.serve(attempt, waiters.length >> 1);
      return;
    }
    const delayMs = retryDelayMs?.(failure, attempt);
    if (delayMs !== undefined) {
      this.lastFailure = failure;
      this.queue = waiters.concat(this.queue);
      clock.after(delayMs, () => this.serve(attempt + 1, mergeWaiters), true);
      return;
    }
    // Whoever wants as many would hear the same, after a fetch each.
    const refusedCount = tooMany ? (waiters[0] as Waiter).count : Number.POSITIVE_INFINITY;
    for (const waiter of waiters.concat(leftBehind.filter(({ count }) => count >= refusedCount)))
      fail(waiter, failure);
    this.serve(0, mergeWaiters);
  }

  /** Moves the next callers from the queue into flight, and returns how many IDs they want. */
  private board(mergeWaiters: number): number {
    let count = 0;
    let passed = 0;
    for (const waiter of this.queue) {
      if (!waiter.settled) {
        const full = count + waiter.count > this.options.mergeCount || this.inFlight.length >= mergeWaiters;
        if (count > 0 && full) break;
        count += waiter.count;
        this.inFlight.push(waiter);
      }
      passed++;
    }
    this.queue = this.queue.slice(passed);
    return count;
  }

  /** One timer for all callers: a timer each would cost more than the rest of the call. */
  private setAlarm(atMs: number): void {
    const { clock, timedOut } = this.options;
    this.cancelAlarm?.();
    this.alarmMs = atMs;
    this.cancelAlarm = clock.after(Math.max(0, Math.ceil(atMs - clock.monotonicMs())), () => {
      const nowMs = clock.monotonicMs();
      let error: IdmintError | undefined;
      let nextMs = Number.POSITIVE_INFINITY;
      for (const waiter of [...this.inFlight, ...this.queue]) {
        if (waiter.settled) continue;
        if (waiter.deadlineMs > nowMs) {
          nextMs = Math.min(nextMs, waiter.deadlineMs);
          continue;
        }
        error ??= timedOut(this.lastFailure);
        fail(waiter, error);
      }
      this.queue = this.queue.filter((waiter) => !waiter.settled);
      this.alarmMs = nextMs;
      if (Number.isFinite(nextMs)) this.setAlarm(Math.max(nextMs, nowMs + ALARM_SPACING_MS));
    });
  }
}

function deliver(waiter: Waiter, cursor: BatchCursor): void {
  waiter.stopListening?.();
  try {
    waiter.resolve(waiter.extract(cursor, waiter.count));
  } catch (error) {
    waiter.reject(toIdmintError(error));
  }
}

function fail(waiter: Waiter, error: IdmintError): void {
  waiter.settled = true;
  waiter.stopListening?.();
  waiter.reject(error);
}

/** Apart from `take`, so that a call without a signal allocates nothing for it. */
function abortWith(waiter: Waiter, signal: AbortSignal): void {
  waiter.stopListening = onAbort(signal, (error) => fail(waiter, error));
}
