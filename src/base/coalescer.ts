import { BatchCursor, batchOf, type Range } from './batch';
import type { Clock } from './environment';
import { asksTooMuch, IdmintError, toIdmintError } from './errors';

/** How long a caller waits on a node for its turn. */
export const MAX_WAIT_MS = 5_000;
const MAX_WAITERS = 10_000;
/** Callers whose deadlines lie this close together share a timer. */
const ALARM_SPACING_MS = 10;

export function waitedTooLong(): IdmintError {
  return new IdmintError('BUSY', `no IDs were available within ${MAX_WAIT_MS / 1000} s`);
}

interface Waiter {
  readonly count: number;
  readonly deadlineMs: number;
  resolve(ranges: Range[]): void;
  reject(error: IdmintError): void;
}

/**
 * Lets callers who wait at the same moment share one fetch, such as a write to the store.
 *
 * 1. A fetch serves only callers who were waiting before it began. Strict order depends on this.
 * 2. A caller whose fetch has begun waits for its end, however slow it is. Giving up then would skip numbers.
 */
export class Coalescer {
  /** Oldest first, which is also the order of their deadlines. */
  private queue: Waiter[] = [];
  private running = false;
  private alarmSet = false;

  /**
   * @param mergeCount callers are merged up to this many IDs, and a larger one goes alone
   * @param fetch gets exactly `count` IDs, in bounded time; it is never called again before it has settled
   */
  constructor(
    private readonly clock: Clock,
    private readonly mergeCount: number,
    private readonly fetch: (count: number) => Promise<Range[]>,
  ) {}

  get idle(): boolean {
    return !this.running;
  }

  take(count: number): Promise<Range[]> {
    if (this.queue.length >= MAX_WAITERS)
      return Promise.reject(
        new IdmintError('BUSY', `${MAX_WAITERS} calls are waiting for this keyspace already`),
      );
    return new Promise((resolve, reject) => {
      this.queue.push({ count, deadlineMs: this.clock.monotonicMs() + MAX_WAIT_MS, resolve, reject });
      if (this.running) {
        this.watchQueue();
      } else {
        this.running = true;
        this.clock.soon(() => this.serve(Number.POSITIVE_INFINITY));
      }
    });
  }

  /** @param mergeWaiters how many callers may share the fetch */
  private serve(mergeWaiters: number): void {
    const { queue } = this;
    let count = 0;
    let boarding = 0;
    for (const waiter of queue) {
      if (boarding > 0 && (count + waiter.count > this.mergeCount || boarding >= mergeWaiters)) break;
      count += waiter.count;
      boarding++;
    }
    this.running = boarding > 0;
    if (!this.running) return;
    const waiters = queue.splice(0, boarding);
    const lastLeftBehind = queue.at(-1);
    this.fetch(count).then(
      (ranges) => {
        const cursor = new BatchCursor(batchOf(ranges));
        for (const waiter of waiters) waiter.resolve(cursor.takeRanges(waiter.count));
        // The short delay lets callers who ask again at once share the next fetch.
        this.clock.soon(() => this.serve(mergeWaiters * 2));
      },
      (thrown: unknown) => this.recover(toIdmintError(thrown), waiters, mergeWaiters, lastLeftBehind),
    );
  }

  /** @param lastLeftBehind the newest caller who was waiting when the fetch began, but was not part of it */
  private recover(
    failure: IdmintError,
    waiters: Waiter[],
    mergeWaiters: number,
    lastLeftBehind?: Waiter,
  ): void {
    if (asksTooMuch(failure) && waiters.length > 1) {
      // Together the callers asked for too many IDs, but a smaller group may succeed.
      this.queue = waiters.concat(this.queue);
      this.watchQueue();
      this.serve(waiters.length >> 1);
      return;
    }
    for (const waiter of waiters) waiter.reject(failure);
    if (asksTooMuch(failure)) {
      // Callers who want at least as many IDs would get the same refusal, so they get it now, without a fetch each.
      const refusedCount = (waiters[0] as Waiter).count;
      const leftBehind = this.queue.lastIndexOf(lastLeftBehind as Waiter) + 1;
      const refused = ({ count }: Waiter, i: number): boolean => i < leftBehind && count >= refusedCount;
      for (const waiter of this.queue.filter(refused)) waiter.reject(failure);
      this.queue = this.queue.filter((waiter, i) => !refused(waiter, i));
    }
    this.serve(mergeWaiters);
  }

  /** Sets one timer for all callers, because a timer for each would cost more than the rest of the call. */
  private watchQueue(): void {
    const { clock } = this;
    const [oldest] = this.queue;
    if (this.alarmSet || !oldest) return;
    this.alarmSet = true;
    clock.after(Math.max(ALARM_SPACING_MS, Math.ceil(oldest.deadlineMs - clock.monotonicMs())), () => {
      const nowMs = clock.monotonicMs();
      const inTime = this.queue.findIndex(({ deadlineMs }) => deadlineMs > nowMs);
      let error: IdmintError | undefined;
      for (const waiter of this.queue.splice(0, inTime < 0 ? this.queue.length : inTime)) {
        error ??= waitedTooLong();
        waiter.reject(error);
      }
      this.alarmSet = false;
      this.watchQueue();
    });
  }
}
