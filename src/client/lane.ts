import type { Batch, BatchCursor } from '../core/batch';
import { Coalescer } from '../core/coalescer';
import { systemClock } from '../core/environment';
import type { IdmintError } from '../core/errors';
import { MAX_NEXT_COUNT } from '../core/limits';
import type { StreamRequest } from './generated/idmint/v1/StreamRequest';
import { timedOut } from './retry';
import type { Router } from './router';

/** Keeps the memory of a process that calls on through an outage bounded. */
const MAX_WAITERS = 1_000_000;
/** A lane is busy after this many messages without a pause, each for at least so many IDs. */
const BUSY_MESSAGES = 100;
const BUSY_COUNT = 16;

export type LaneRequest = Pick<StreamRequest, 'form' | 'shardKey'> & { readonly keyspace: string };

/**
 * The callers who want the same thing, and so can share a message.
 *
 * With one message in flight, this process and the node take turns at being idle. So a busy lane
 * splits its callers over two connections; on one, the two messages would travel together.
 */
export class Lane {
  private readonly first: Coalescer;
  private second?: Coalescer;
  private streak = 0;

  constructor(
    private readonly router: Router,
    private readonly request: LaneRequest,
  ) {
    this.first = this.open(false);
  }

  get idle(): boolean {
    return this.first.idle && (this.second?.idle ?? true);
  }

  take<T>(
    count: number,
    extract: (cursor: BatchCursor, count: number) => T,
    timeoutMs: number,
    signal: AbortSignal | undefined,
  ): Promise<T> {
    return this.pick().take(count, extract, timeoutMs, signal);
  }

  failAll(error: IdmintError): void {
    this.first.failAll(error);
    this.second?.failAll(error);
  }

  private pick(): Coalescer {
    const { first } = this;
    if (first.idle) this.streak = 0;
    if (this.streak < BUSY_MESSAGES) return first;
    this.second ??= this.open(true);
    if (first.fetching !== this.second.fetching) return first.fetching ? this.second : first;
    return first.waiting > this.second.waiting ? this.second : first;
  }

  private open(second: boolean): Coalescer {
    const { router } = this;
    const { keyspace, form, shardKey } = this.request;
    const fetch = (count: number): Promise<Batch> => {
      // A strict keyspace's callers share a write, and two messages would need two.
      const heavy = count >= BUSY_COUNT && router.knownFacts(keyspace)?.strict === false;
      this.streak = heavy ? this.streak + 1 : 0;
      return router.ask(keyspace, { keyspace, count, shardKey, form }, second);
    };
    return new Coalescer({
      clock: systemClock,
      fetch,
      mergeCount: MAX_NEXT_COUNT,
      maxWaiters: MAX_WAITERS,
      retryDelayMs: router.retryDelayMs,
      timedOut,
    });
  }
}
