import { countOf, type Range } from '../../base/batch';
import { Coalescer, MAX_WAIT_MS } from '../../base/coalescer';
import { sleep } from '../../base/environment';
import { IdmintError } from '../../base/errors';
import { MAX_AHEAD_MS, MAX_SUPPLY_MS, type TickFormat } from '../../formats/tick-format';
import { FallbackCounter } from './fallback-counter';
import { type TickParts, WorkerPool } from './worker-pool';

/** The numbers of one format on this node: from its worker IDs, or from the fallback counter while it has none. */
export class Generator {
  readonly pool: WorkerPool;
  readonly maxCount: number;
  private readonly fallback: FallbackCounter;
  private readonly waiting: Coalescer;
  /** Whether a tick lasts so long that a caller cannot wait for the next one. */
  private readonly coarse: boolean;
  private closed = false;

  constructor(
    private readonly parts: TickParts,
    readonly format: TickFormat,
    workerIds: number,
  ) {
    const ticks = Math.floor(MAX_SUPPLY_MS / format.timeline.tickMs);
    const supplyOfOne = format.sequences * Math.max(1, ticks);
    this.coarse = ticks === 0;
    this.maxCount = supplyOfOne * Math.min(workerIds, format.fallbackWorker - format.firstWorker);
    this.pool = new WorkerPool(parts, format, workerIds);
    this.fallback = new FallbackCounter(parts, format);
    this.waiting = new Coalescer(parts.env.clock, supplyOfOne / 2, (count) => this.fetch(count));
  }

  isReady(): boolean {
    return this.waiting.idle && this.pool.leases.length > 0;
  }

  take(count: number): Range[] | Promise<Range[]> {
    // A new caller must not overtake the waiting ones, or a large call would starve.
    return (this.waiting.idle && this.draw(count, count)) || this.waiting.take(count);
  }

  /** When the time field ends. */
  get endsMs(): number {
    return this.format.timeline.startMs(this.format.lastTick + 1);
  }

  close(giveBack: boolean): Promise<void> {
    this.closed = true;
    return this.pool.close(giveBack);
  }

  private draw(count: number, least: number): Range[] | undefined {
    const { pool } = this;
    return pool.draw(count, least) ?? (pool.remainingMs() > 0 ? undefined : this.fallback.draw(count, least));
  }

  private async fetch(count: number): Promise<Range[]> {
    const { env, time } = this.parts;
    const { pool } = this;
    const giveUpMs = env.clock.monotonicMs() + MAX_WAIT_MS;
    // A first claim may be under way, which is no reason to fall back.
    if (pool.remainingMs() <= 0) await pool.tending.settled();
    let ranges: Range[] = [];
    for (let wanted = count; env.clock.monotonicMs() < giveUpMs; ) {
      if (this.closed) throw new IdmintError('STOPPING', 'this node has given up its worker IDs');
      // A long tick's numbers are too scarce to spend on a call that is then refused.
      const drawn = this.draw(wanted, this.coarse ? wanted : 1) ?? [];
      ranges = ranges.concat(drawn);
      wanted -= countOf(drawn);
      if (wanted === 0) return ranges;
      if ((pool.leases.length > 0 ? time.nowMs() : time.safeMs()) >= this.endsMs) throw this.ended();
      const waitMs = pool.remainingMs() > 0 ? this.untilNextTickMs() : await this.fallback.refill(wanted);
      if (waitMs > MAX_SUPPLY_MS) throw this.refusal(waitMs);
      if (waitMs > 0) await sleep(env.clock, waitMs);
    }
    throw new IdmintError(
      'BUSY',
      'IDs are requested faster than the layout can supply them; slow down, or start the node with a higher --worker-ids',
    );
  }

  private untilNextTickMs(): number {
    const { timeline } = this.format;
    const aheadMs = this.parts.time.nowMs() + MAX_AHEAD_MS;
    return Math.max(1, timeline.startMs(timeline.tickAt(aheadMs) + 1) - aheadMs);
  }

  private ended(): IdmintError {
    return new IdmintError(
      'KEYSPACE_EXHAUSTED',
      `the keyspace's time field ends on ${new Date(this.endsMs).toISOString()}`,
    );
  }

  private refusal(waitMs: number): IdmintError {
    if (!Number.isFinite(waitMs)) return this.ended();
    const wait = `${Math.ceil(waitMs / 1000)} s`;
    return this.coarse && this.parts.time.trusted
      ? new IdmintError(
          'PERIOD_FULL',
          `too few numbers are left in the current tick, which lasts ${wait} more; wait for the next tick, or ask for fewer IDs`,
        )
      : new IdmintError(
          'CLOCK_BEHIND',
          `this node has no worker ID, and the fallback counter's next ${wait} are already reserved; after a restore, wait that long, and otherwise check the clocks`,
        );
  }
}
