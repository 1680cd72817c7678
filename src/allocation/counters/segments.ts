import { BackgroundTask } from '../../base/background-task';
import type { Range } from '../../base/batch';
import { Coalescer } from '../../base/coalescer';
import type { Clock, Environment } from '../../base/environment';
import { type IdmintError, isDamage } from '../../base/errors';
import { MAX_RESERVE_COUNT } from '../../base/limits';
import { Mutex } from '../../base/mutex';
import type { RateMeter } from '../../base/rate-meter';
import { max, min, Spans } from '../../base/spans';
import type { Member, Membership } from '../../cluster/membership';
import { PATHS } from '../../store/paths';
import type { Store } from '../../store/store';
import { Handover } from './handover';
import type { Supply } from './supply';

const TARGET_SECONDS = 600;
const MIN_TARGET = 1_000;
/** A node issues far fewer IDs in `TARGET_SECONDS`, and a plain number still counts this many exactly. */
const MAX_TARGET = 2 ** 50;
/** How often the rate is checked again while a segment is being used up. */
const CHECKS_PER_SEGMENT = 16;

/** This node's part in serving a counter. It changes over time. */
export interface CounterPlacement {
  /**
   * Whether this node may reserve ahead: it is an owner and is not leaving, and the keyspace is not strict or retired.
   */
  readonly mayPrefetch: boolean;
  readonly owners: readonly Member[];
  readonly issued: RateMeter;
}

export interface SegmentsOptions {
  readonly supply: Supply;
  readonly placement: CounterPlacement;
  /** Index k is the ID `start + k * step`. */
  readonly start: bigint;
  readonly step: bigint;
  exhausted(count: number, left: bigint): IdmintError;
}

/**
 * A counter's reserved indexes on this node.
 *
 * While the node may prefetch, it serves from memory and reserves ahead.
 * Otherwise each write reserves exactly what the waiting callers need. A `strict` keyspace needs no other mechanism.
 */
export class Segments {
  private readonly clock: Clock;
  private readonly store: Store;
  private readonly reserved = new Spans();
  /** Orders all work on the supply, so that no segment arrives in the middle of a `release` or a `review`. */
  private readonly turn = new Mutex();
  private readonly waiting: Coalescer;
  /** It is made when first needed, because few counters are ever asked for a run. */
  private waitingForRuns?: Coalescer;
  private readonly prefetching: BackgroundTask;
  private readonly handover: Handover;
  private checkAtSize = 0;
  /** How many indexes were still unreserved when the last segment arrived. */
  left?: bigint;
  /** Whether the supply may count this node among the holders. */
  private holding = false;

  constructor(
    { env, store, membership }: { env: Environment; store: Store; membership: Membership },
    private readonly options: SegmentsOptions,
  ) {
    this.clock = env.clock;
    this.store = store;
    const fetch = (count: number): Promise<Range[]> => this.turn.run(() => this.fetch(count));
    this.waiting = new Coalescer(env.clock, MAX_RESERVE_COUNT, fetch);
    this.handover = new Handover(
      env.clock,
      membership,
      async () => options.supply.rivals?.(),
      () => options.placement.owners,
    );
    this.prefetching = new BackgroundTask(env, 'reserve the next segment', () =>
      this.turn.run(() => this.prefetch()),
    );
  }

  get reservedCount(): number {
    return this.reserved.size;
  }

  /** Whether no caller is waiting. */
  get idle(): boolean {
    return this.waiting.idle && (this.waitingForRuns?.idle ?? true);
  }

  isReady(count: number): boolean {
    return this.options.placement.mayPrefetch && this.reserved.size >= count;
  }

  take(count: number): Range[] | Promise<Range[]> {
    return (this.options.placement.mayPrefetch && this.takeReserved(count)) || this.waiting.take(count);
  }

  /** `take`, for a caller who needs the indexes in one range. Those that cannot be part of one are skipped. */
  takeRun(count: number): Range[] | Promise<Range[]> {
    const run = this.options.placement.mayPrefetch && this.takeReservedRun(count);
    if (run) return run;
    // Merged callers share one run, so the part that each gets is unbroken too.
    this.waitingForRuns ??= new Coalescer(this.clock, MAX_RESERVE_COUNT, (total) =>
      this.turn.run(() => this.fetchRun(total)),
    );
    return this.waitingForRuns.take(count);
  }

  /** Forgets all reserved indexes, and gives back as many of them as the supply can take. */
  release(): Promise<void> {
    return this.turn.run(async () => {
      const top = this.reserved.clear();
      if (!this.holding && !top) return;
      this.holding = false;
      await this.options.supply.giveBack(top);
    });
  }

  /** Forgets all reserved indexes at once, and gives nothing back. */
  drop(): void {
    this.reserved.clear();
  }

  /**
   * Drops the reserved indexes that an advance has passed.
   * @param alone whether this node should be the only one that counts. If so, and another node has moved the mark, all
   *   reserved indexes are dropped, because they are lower than that node's.
   */
  review(alone: boolean): Promise<void> {
    return this.turn.run(async () => {
      if (this.reserved.size === 0) return;
      const state = await this.options.supply.inspect().catch((error: unknown) => {
        // One damaged mark must not keep this node out of the ring.
        if (!isDamage(error)) throw error;
      });
      if (!state || (alone && state.overtaken)) this.reserved.clear();
      else this.reserved.dropBelow(state.floor);
    });
  }

  async countUnreserved(): Promise<bigint> {
    return (await this.options.supply.inspect()).left;
  }

  /** No index from `used` up was issued before this call. It is exact unless other nodes hold indexes. */
  async lastUsed(): Promise<{ used: bigint; day: number | undefined }> {
    await this.store.commit([{ type: 'check', path: PATHS.counters }]);
    return this.turn.run(async () => {
      const { end, floor, day } = await this.options.supply.inspect();
      const top = this.reserved.top();
      return { used: top?.to === end ? max(floor, top.from) : end, day };
    });
  }

  private takeReserved(count: number): Range[] | undefined {
    const ranges = this.reserved.take(count, this.options.start, this.options.step);
    if (ranges && this.reserved.size <= this.checkAtSize) this.checkStock();
    return ranges;
  }

  private takeReservedRun(count: number): Range[] | undefined {
    for (;;) {
      const ranges = this.takeReserved(count);
      if (!ranges || ranges.length === 1) return ranges;
    }
  }

  private checkStock(): void {
    const { size } = this.reserved;
    this.checkAtSize = size - Math.floor(size / CHECKS_PER_SEGMENT);
    if (this.shortfall() === 0n) return;
    // No more checks are needed: the task retries by itself, and the next segment sets a new check.
    this.checkAtSize = -1;
    this.prefetching.kick();
  }

  /** How many indexes to reserve ahead now. It is 0 until less than half of the target is left in `reserved`. */
  private shortfall(): bigint {
    const { mayPrefetch, issued } = this.options.placement;
    if (!mayPrefetch) return 0n;
    const needed = Math.round(issued.perSecond() * TARGET_SECONDS);
    const wanted = BigInt(Math.min(MAX_TARGET, Math.max(MIN_TARGET, needed)));
    const target = this.left === undefined ? wanted : min(wanted, this.options.supply.spareLimit(this.left));
    const size = BigInt(this.reserved.size);
    return size * 2n < target ? target - size : 0n;
  }

  private async fetch(count: number): Promise<Range[]> {
    if (!this.holding && this.handover.remainingMs > 0) await this.handover.wait();
    for (;;) {
      const ranges = this.takeReserved(count);
      if (ranges) return ranges;
      if (!(await this.reserve(BigInt(count - this.reserved.size)))) await this.refuse(count);
    }
  }

  private async fetchRun(count: number): Promise<Range[]> {
    const { reserved } = this;
    if (!this.holding && this.handover.remainingMs > 0) await this.handover.wait();
    for (;;) {
      const run = this.takeReservedRun(count);
      if (run) return run;
      // Another writer may have come between, so the new segment holds the whole run if that many indexes are left.
      const grown =
        (await this.reserve(BigInt(count))) || (await this.reserve(BigInt(count - reserved.size)));
      if (!grown) await this.refuse(count);
      reserved.dropBelow(reserved.top()?.from ?? 0n);
    }
  }

  private async refuse(count: number): Promise<never> {
    throw this.options.exhausted(count, BigInt(this.reserved.size) + (await this.countUnreserved()));
  }

  private async prefetch(): Promise<number> {
    if (!this.holding) await this.handover.wait();
    const unsettledMs = this.unsettledMs();
    if (unsettledMs > 0) return unsettledMs;
    if (this.shortfall() > 0n && !(await this.reserve(0n))) this.left = 0n;
    this.checkAtSize = this.reserved.size;
    return Number.POSITIVE_INFINITY;
  }

  /** How much longer a first segment must wait: a node with an older view may still reserve above it. */
  private unsettledMs(): number {
    return this.holding || !this.options.supply.rivals ? 0 : this.handover.remainingMs;
  }

  private async reserve(least: bigint): Promise<boolean> {
    const { reserved } = this;
    const spare =
      this.options.placement.mayPrefetch && this.unsettledMs() <= 0 ? max(1n, this.shortfall()) : 0n;
    this.holding ||= spare > 0n;
    const segment = await this.options.supply.reserve({ least, spare, lowest: reserved.lowest });
    if (!segment) return false;
    reserved.add(segment);
    reserved.dropBelow(segment.floor);
    this.left = segment.left;
    this.checkAtSize = reserved.size;
    return true;
  }
}
