import { z } from 'zod';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { PATHS } from '../store/paths';
import { put, putEmpty, requireRecord } from '../store/records';
import { failedWith, type Store, StoreError } from '../store/store';

/** Two clocks agree if they are no further apart than this. */
export const MAX_SKEW_MS = 10_000;
const COMPARE_MS = 10_000;
const DISTRUSTED_COMPARE_MS = 1_000;
/** A slower round trip says too little about when the store read its clock. */
const MAX_ROUND_TRIP_MS = 3_000;
/** Between comparisons the wall clock is looked at this often, so that a correction is followed at once. */
const WATCH_MS = 1_000;
const MAX_ATTEMPTS = 10;

export const clockRecord = z.object({ trustedMs: z.number() });

/**
 * This node's time: the monotonic clock, anchored to the wall clock at the start and compared with the store's clock.
 * It decides how accurate timestamps are, never whether IDs are unique.
 */
export class Timekeeper {
  /** Each offset is a time minus the monotonic clock. */
  private nodeOffsetMs: number;
  private storeOffsetMs = Number.NaN;
  private trustedOffsetMs = Number.NEGATIVE_INFINITY;
  private wallOffsetMs: number;
  private cancelWatch?: () => void;
  private readonly stepListeners: ((stepMs: number) => void)[] = [];
  readonly comparing: BackgroundTask;

  constructor(
    private readonly env: Environment,
    private readonly store: Store,
  ) {
    this.nodeOffsetMs = this.wallOffsetMs = this.readWallOffset();
    this.comparing = new BackgroundTask(env, "compare this node's clock with the store's", () =>
      this.compare(),
    );
  }

  /** Calls `listener` after each step of more than `MAX_SKEW_MS`, in either direction. */
  onStep(listener: (stepMs: number) => void): void {
    this.stepListeners.push(listener);
  }

  nowMs(): number {
    return this.env.clock.monotonicMs() + this.nodeOffsetMs;
  }

  /** This node's time minus the store's time. */
  get skewMs(): number {
    return this.nodeOffsetMs - this.storeOffsetMs;
  }

  get trusted(): boolean {
    return Math.abs(this.skewMs) <= MAX_SKEW_MS;
  }

  /** A time that one wrong clock, the node's or the store's, cannot move into the future. */
  safeMs(): number {
    // A node that starts on a wiped store reports its status before it has read the store's clock. It issues nothing.
    if (Number.isNaN(this.storeOffsetMs)) return this.nowMs();
    const earlierMs = Math.min(this.nodeOffsetMs, this.storeOffsetMs);
    return (
      this.env.clock.monotonicMs() + (this.trusted ? earlierMs : Math.max(earlierMs, this.trustedOffsetMs))
    );
  }

  /** A time that one wrong clock, the node's or the store's, cannot move into the past. */
  latestMs(): number {
    return this.env.clock.monotonicMs() + Math.max(this.nodeOffsetMs, this.storeOffsetMs);
  }

  private async compare(): Promise<number> {
    const { clock } = this.env;
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const { record, version } = await requireRecord(this.store, clockRecord, PATHS.clock);
      const sentMs = clock.monotonicMs();
      // A time that a trusted node recorded, plus what has passed here since, is never in the future.
      this.trustedOffsetMs = Math.max(this.trustedOffsetMs, record.trustedMs - sentMs);
      const trustedMs = Math.floor(this.trusted ? this.safeMs() : sentMs + this.trustedOffsetMs);
      const storeMs = await this.stamp(trustedMs, version);
      const answeredMs = clock.monotonicMs();
      if (answeredMs - sentMs > MAX_ROUND_TRIP_MS) continue;
      const wasTrusted = this.trusted;
      this.observe(storeMs - answeredMs);
      // A node that has just become trusted compares once more, to record its time.
      if (wasTrusted || !this.trusted) return this.trusted ? COMPARE_MS : DISTRUSTED_COMPARE_MS;
    }
    if (Number.isNaN(this.storeOffsetMs))
      throw new StoreError('unavailable', "the store's clock could not be read");
    return DISTRUSTED_COMPARE_MS;
  }

  /**
   * Reads the store's clock by writing. The write records `trustedMs`, unless another node has just recorded its time.
   */
  private async stamp(trustedMs: number, version: number): Promise<number> {
    const outcomes = await this.store
      .commit([put(clockRecord, PATHS.clock, { trustedMs }, version)])
      .catch((error: unknown) => {
        if (!failedWith(error, 'conflict')) throw error;
        // Nodes that start together would keep conflicting. No other node writes this temporary record.
        const path = `${PATHS.clock}/${this.env.random.hex(8)}`;
        return this.store.commit([putEmpty(path), putEmpty(path, 0), { type: 'remove', path }]);
      });
    return outcomes.find(({ modifiedMs }) => modifiedMs !== undefined)?.modifiedMs as number;
  }

  private observe(storeOffsetMs: number): void {
    const { log } = this.env;
    const wasTrusted = this.trusted || Number.isNaN(this.storeOffsetMs);
    this.wallOffsetMs = this.readWallOffset();
    this.storeOffsetMs = storeOffsetMs;
    this.followAgreedClocks();
    this.watchWallClock(COMPARE_MS / WATCH_MS - 1);
    const skewSeconds = Math.round(this.skewMs / 1000);
    if (this.trusted) this.trustedOffsetMs = Math.min(this.nodeOffsetMs, storeOffsetMs);
    if (wasTrusted && !this.trusted) log.warn({ skewSeconds }, "this node's clock and the store's disagree");
    if (!wasTrusted && this.trusted)
      log.info({ skewSeconds }, "this node's clock and the store's agree again");
  }

  /**
   * Follows the wall clock and the store's clock if they agree. It steps forward by any amount.
   * It steps back only if this node's time is no longer trusted, because a step back costs worker IDs.
   */
  private followAgreedClocks(): void {
    const { wallOffsetMs, storeOffsetMs } = this;
    if (Math.abs(wallOffsetMs - storeOffsetMs) > MAX_SKEW_MS) return;
    const stepMs = Math.min(wallOffsetMs, storeOffsetMs) - this.nodeOffsetMs;
    if (stepMs <= 0 && this.trusted) return;
    this.nodeOffsetMs += stepMs;
    if (Math.abs(stepMs) <= MAX_SKEW_MS) return;
    this.env.log.warn(
      { stepSeconds: Math.round(stepMs / 1000) },
      'the clock was set, and this node follows it',
    );
    for (const listener of this.stepListeners) listener(stepMs);
  }

  private watchWallClock(looks: number): void {
    this.cancelWatch?.();
    if (looks === 0) return;
    this.cancelWatch = this.env.clock.after(WATCH_MS, () => {
      if (Math.abs(this.readWallOffset() - this.wallOffsetMs) > MAX_SKEW_MS) this.comparing.kick();
      else this.watchWallClock(looks - 1);
    });
  }

  private readWallOffset(): number {
    return this.env.clock.wallMs() - this.env.clock.monotonicMs();
  }
}
