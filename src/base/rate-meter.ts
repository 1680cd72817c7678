import type { Clock } from './environment';

/** Events a second, over about the last `windowMs`. Counting is one addition; the clock is read only for the rate. */
export class RateMeter {
  total = 0;
  private sampledMs: number;
  private sampledTotal = 0;
  private decayed = 0;

  /**
   * @param minAgeMs a younger meter counts as this old, so that a first burst is not taken for a lasting rate
   * @param startMs when the counting began, on the monotonic clock
   */
  constructor(
    private readonly clock: Clock,
    private readonly windowMs = 600_000,
    private readonly minAgeMs = 10_000,
    private startMs = clock.monotonicMs(),
  ) {
    this.sampledMs = startMs;
  }

  /** Measures the rate afresh from now on. `total` goes on. */
  restart(): void {
    this.startMs = this.sampledMs = this.clock.monotonicMs();
    this.sampledTotal = this.total;
    this.decayed = 0;
  }

  perSecond(): number {
    const { events, seconds } = this.read();
    return events / seconds;
  }

  /** The events and the time in which they came. In both, the older part counts for less. */
  read(): { events: number; seconds: number } {
    const nowMs = this.clock.monotonicMs();
    const windows = (nowMs - this.sampledMs) / this.windowMs;
    // Events since the last sample count as spread evenly over that time.
    const weight = windows === 0 ? 1 : -Math.expm1(-windows) / windows;
    this.decayed = this.decayed * Math.exp(-windows) + (this.total - this.sampledTotal) * weight;
    this.sampledMs = nowMs;
    this.sampledTotal = this.total;
    const ageMs = Math.max(nowMs - this.startMs, this.minAgeMs);
    return { events: this.decayed, seconds: (-Math.expm1(-ageMs / this.windowMs) * this.windowMs) / 1000 };
  }
}
