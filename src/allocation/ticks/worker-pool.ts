import { chunks, inBatches } from '../../base/async';
import { BackgroundTask } from '../../base/background-task';
import type { Range } from '../../base/batch';
import type { Environment } from '../../base/environment';
import { LOST_RACE, retryLostRaces } from '../../base/race';
import type { Timekeeper } from '../../cluster/timekeeper';
import { hasLongTicks, type TickFormat } from '../../formats/tick-format';
import type { Mark, Marks } from '../../marks/mark';
import type { WriteFence } from '../../marks/write-fence';
import { PATHS } from '../../store/paths';
import { putEmpty } from '../../store/records';
import type { Store } from '../../store/store';
import { TickCursor } from './tick-cursor';
import { horizonOf, WorkerLease } from './worker-lease';

const RENEW_MS = 10_000;
const RETRY_MS = 1_000;
const MIN_LEAD_MS = 3_000;
const MAX_LEAD_MS = 3_600_000;
/**
 * A node's first choice of worker ID wraps at this number, so that a wide worker field leaves no more marks in the
 * store than a field of 10 bits.
 */
const FIRST_CHOICES = 1_023;
const MAX_TRIED = 4_096;
const TRIED_AT_ONCE = 64;

export interface TickParts {
  readonly store: Store;
  readonly fence: WriteFence;
  readonly marks: Marks;
  readonly env: Environment;
  readonly time: Timekeeper;
  /** This node's number among the members, from which its first choice of worker ID follows. */
  memberNumber(): number;
}

/**
 * The worker IDs that this node holds in one format.
 * The pool claims them, renews them, draws from them and gives them back. It claims none until `tending` first runs.
 */
export class WorkerPool {
  /** Sorted by worker ID. */
  leases: readonly WorkerLease[] = [];
  readonly tending: BackgroundTask;
  private readonly cursor: TickCursor;
  private readonly startedMs: number;
  private renewedMs = Number.NEGATIVE_INFINITY;
  /** Leases that are no longer drawn from, and not yet given back. */
  private unused: WorkerLease[] = [];
  private prepared = false;
  private warned = false;
  private closed = false;

  constructor(
    private readonly parts: TickParts,
    readonly format: TickFormat,
    private readonly wanted: number,
  ) {
    this.cursor = new TickCursor(format, parts.env.random);
    this.startedMs = parts.env.clock.monotonicMs();
    this.tending = new BackgroundTask(parts.env, `keep a worker ID of ${format.key}`, () => this.tend());
  }

  /** How long the worker IDs last if they are never renewed; 0 or less if there are none. */
  remainingMs(nowMs = this.parts.time.nowMs()): number {
    let lastTick = -1;
    for (const lease of this.leases) lastTick = Math.max(lastTick, lease.lastTick);
    return lastTick < 0 ? 0 : this.format.timeline.startMs(lastTick + 1) - nowMs;
  }

  /** Draws from the leases, as `TickCursor.draw` describes. */
  draw(count: number, least: number): Range[] | undefined {
    return this.leases.length > 0
      ? this.cursor.draw(this.leases, this.parts.time.nowMs(), count, least)
      : undefined;
  }

  /** How many worker IDs could be claimed now, by any node. */
  async countFree(): Promise<number> {
    const { format } = this;
    const names = await this.parts.store.list(PATHS.pool(format.key));
    const used = names
      .map(Number)
      .filter((worker) => worker >= format.firstWorker && worker < format.fallbackWorker);
    const nowTick = format.timeline.tickAt(this.parts.time.safeMs());
    const marks = await inBatches(used, (worker) => this.markOf(worker).read());
    return this.size - marks.filter(({ value }) => value >= nowTick).length;
  }

  /**
   * Follows a step of the clock. After a step back, the ticks that were used lie in the future, so their worker IDs are
   * useless until that time comes again.
   */
  followStep(stepMs: number): void {
    if (stepMs < 0) this.stopUsingLeases();
    this.renewedMs = Number.NEGATIVE_INFINITY;
    this.tending.kick();
  }

  /** Nothing is drawn after the call. */
  async close(giveBack: boolean): Promise<void> {
    this.closed = true;
    this.stopUsingLeases();
    await this.tending.stop();
    if (giveBack) await this.giveBackUnused();
  }

  /** How many worker IDs there are for nodes. */
  get size(): number {
    return this.format.fallbackWorker - this.format.firstWorker;
  }

  /**
   * How far ahead a horizon is set.
   * The node can issue IDs for that long in a store outage. But after a crash, the worker ID is blocked just as long.
   */
  private leadMs(): number {
    const poolAgeMs = this.parts.env.clock.monotonicMs() - this.startedMs;
    return Math.min(MAX_LEAD_MS, Math.max(MIN_LEAD_MS, (this.size + 1) * 1000, poolAgeMs));
  }

  private untilTick(): number {
    return Math.min(
      this.format.lastTick,
      this.format.timeline.tickAt(this.parts.time.nowMs() + this.leadMs()),
    );
  }

  private async tend(): Promise<number> {
    const { env, store, fence, time } = this.parts;
    if (!this.prepared) {
      const path = PATHS.pool(this.format.key);
      const create = async (): Promise<unknown> =>
        (await store.read(path)) ?? (await fence.commit(await fence.permit(), [putEmpty(path)])) ?? LOST_RACE;
      await retryLostRaces(
        env,
        `could not create the record ${path}; check that the store still has ${PATHS.pools}`,
        create,
      );
      this.prepared = true;
    }
    if (this.unused.length > 0) await this.giveBackUnused();
    const periodMs = Math.min(RENEW_MS, this.leadMs() / 3);
    // Timers may fire a little early.
    if (env.clock.monotonicMs() - this.renewedMs >= periodMs * 0.9) {
      await this.renew();
      this.renewedMs = env.clock.monotonicMs();
    }
    let retryMs = Number.POSITIVE_INFINITY;
    if (this.leases.length < this.wanted) retryMs = time.trusted ? await this.claim() : RETRY_MS;
    if (this.leases.length === 0 && !this.warned && !this.closed) {
      const cause = time.trusted ? 'none is free' : 'the clock is not trusted';
      env.log.warn({ pool: this.format.key, cause }, 'no worker ID; using the fallback counter');
    }
    this.warned = this.leases.length === 0;
    return Math.min(retryMs, this.renewedMs + periodMs - env.clock.monotonicMs());
  }

  private async renew(): Promise<void> {
    for (const lease of this.leases) {
      if (await lease.renew(this.untilTick())) continue;
      this.leases = this.leases.filter((other) => other !== lease);
      this.parts.env.log.warn(
        { pool: this.format.key, worker: lease.worker },
        'another node has taken a worker ID',
      );
    }
  }

  /** Claims free worker IDs. If more are still wanted, it resolves with the time until one may be free. */
  private async claim(): Promise<number> {
    const { env, fence, time, memberNumber } = this.parts;
    const { format, size } = this;
    // Long ticks take the lowest free worker ID, so that a restore knows which ones to skip.
    const firstChoice = hasLongTicks(format) ? 0 : memberNumber() % Math.min(size, FIRST_CHOICES);
    const workers = Array.from(
      { length: Math.min(size, MAX_TRIED) },
      (_, i) => format.firstWorker + ((firstChoice + i) % size),
    );
    const nowTick = (): number => format.timeline.tickAt(time.nowMs());
    let earliestTick = format.lastTick;
    for (const group of [
      workers.slice(0, this.wanted),
      ...chunks(workers.slice(this.wanted), TRIED_AT_ONCE),
    ]) {
      const { record } = await fence.permit();
      const marks = await Promise.all(
        group.map(async (worker) => [worker, await this.markOf(worker).read()] as const),
      );
      for (const [worker, state] of marks) {
        if (this.closed || !time.trusted || nowTick() > format.lastTick) return Number.POSITIVE_INFINITY;
        if (this.leases.some((lease) => lease.worker === worker)) continue;
        const horizon = horizonOf(format, state, record);
        earliestTick = Math.min(earliestTick, horizon);
        if (horizon >= nowTick()) continue;
        const lease = await WorkerLease.claim(
          this.markOf(worker),
          format,
          worker,
          nowTick(),
          this.untilTick(),
        );
        if (!lease) continue;
        // The pool may have closed during the write, or time may have stepped back.
        if (this.closed || lease.firstTick > nowTick()) {
          this.unused.push(lease);
          continue;
        }
        if (this.leases.length === 0) this.cursor.restart(time.nowMs());
        this.leases = [...this.leases, lease].sort((a, b) => a.worker - b.worker);
        env.log.info({ pool: format.key, worker }, 'claimed a worker ID');
        if (this.leases.length === this.wanted) return Number.POSITIVE_INFINITY;
      }
    }
    return Math.max(RETRY_MS, format.timeline.startMs(earliestTick + 1) - time.nowMs());
  }

  private stopUsingLeases(): void {
    this.unused.push(...this.leases);
    this.leases = [];
  }

  private async giveBackUnused(): Promise<void> {
    await Promise.all(this.unused.splice(0).map((lease) => lease.giveBack(this.cursor.tick)));
  }

  private markOf(worker: number): Mark {
    return this.parts.marks.ofWorker(this.format.key, worker);
  }
}
