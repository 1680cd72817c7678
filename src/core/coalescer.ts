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

interface Waiter {
  readonly count: number;
  readonly deadlineMs: number;
  extract(cursor: BatchCursor, count: number): unknown;
  resolve(value: unknown): void;
  reject(error: unknown): void;
  settled: boolean;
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
      const waiter: Waiter = { count, deadlineMs, extract, resolve, reject, settled: false };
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

  private serve(attempt: number, mergeWaiters: number): void {
    const { clock, fetch, retryDelayMs } = this.options;
    const count = this.board(mergeWaiters);
    if (count === 0) {
      this.running = false;
      return;
    }
    fetch(count).then(
      (batch) => {
        const cursor = new BatchCursor(batch);
        for (const waiter of this.inFlight) {
          if (!waiter.settled) waiter.resolve(waiter.extract(cursor, waiter.count));
        }
        this.inFlight = [];
        this.lastFailure = undefined;
        // Callers who come straight back for more then share the next fetch.
        clock.soon(() => this.serve(0, mergeWaiters * 2));
      },
      (thrown: unknown) => {
        const failure = toIdmintError(thrown);
        const waiters = this.inFlight;
        this.inFlight = [];
        if (waiters.length > 1 && (failure.code === 'OUT_OF_RANGE' || failure.reason === 'INVALID_COUNT')) {
          // Their sum was too much; each alone may not be.
          this.queue = waiters.concat(this.queue);
          return this.serve(attempt, waiters.length >> 1);
        }
        const delayMs = retryDelayMs?.(failure, attempt);
        if (delayMs === undefined) {
          for (const waiter of waiters) fail(waiter, failure);
          return this.serve(0, mergeWaiters);
        }
        this.lastFailure = failure;
        this.queue = waiters.concat(this.queue);
        clock.after(delayMs, () => this.serve(attempt + 1, mergeWaiters), true);
      },
    );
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
    this.cancelAlarm = clock.after(Math.ceil(atMs - clock.monotonicMs()), () => {
      const nowMs = clock.monotonicMs();
      let nextMs = Number.POSITIVE_INFINITY;
      for (const waiter of [...this.inFlight, ...this.queue]) {
        if (waiter.settled) continue;
        if (waiter.deadlineMs <= nowMs) fail(waiter, timedOut(this.lastFailure));
        else nextMs = Math.min(nextMs, waiter.deadlineMs);
      }
      this.queue = this.queue.filter((waiter) => !waiter.settled);
      this.alarmMs = nextMs;
      if (Number.isFinite(nextMs)) this.setAlarm(nextMs);
    });
  }
}

function fail(waiter: Waiter, error: unknown): void {
  waiter.settled = true;
  waiter.reject(error);
}

export function cancelledBy(signal: AbortSignal): IdmintError {
  return new IdmintError('CANCELLED', 'the call was aborted', { cause: signal.reason });
}

function abortWith(waiter: Waiter, signal: AbortSignal): void {
  if (signal.aborted) throw cancelledBy(signal);
  const abort = (): void => fail(waiter, cancelledBy(signal));
  signal.addEventListener('abort', abort);
  for (const outcome of ['resolve', 'reject'] as const) {
    const settle = waiter[outcome];
    waiter[outcome] = (value) => {
      signal.removeEventListener('abort', abort);
      settle(value);
    };
  }
}
