import type { Clock } from '../../base/environment';
import { IdmintError } from '../../base/errors';
import { plural } from '../../base/wording';

/**
 * Reading the clock costs as much as issuing an ID, so it is read only after this share of the bucket is taken.
 * A burst after a pause can be larger by the same share.
 */
const SHARE_PER_REFILL = 0.01;

/** A token bucket of IDs. It holds one second's worth, so that is the most that a caller can save up. */
export class RateLimit {
  /** A field that starts as a number is changed in place. One that starts undefined allocates at each change. */
  private credit = 0;
  private filledMs: number;
  private refillBelow = Number.POSITIVE_INFINITY;

  /** @param callerName for messages */
  constructor(
    private readonly clock: Clock,
    private readonly callerName: string,
    public perSecond: number,
  ) {
    this.credit = perSecond;
    this.filledMs = clock.monotonicMs();
  }

  setRate(perSecond: number): void {
    this.perSecond = perSecond;
    this.refill();
  }

  /** Takes all of `count`, or throws and takes nothing. */
  take(count: number): void {
    if (this.credit - count < this.refillBelow) {
      this.refill();
      if (count > this.credit) throw this.refusal(count);
    }
    this.credit -= count;
  }

  /** For a call that has failed. */
  giveBack(count: number): void {
    this.credit = Math.min(this.perSecond, this.credit + count);
  }

  private refill(): void {
    const { perSecond } = this;
    const nowMs = this.clock.monotonicMs();
    this.credit = Math.min(perSecond, this.credit + ((nowMs - this.filledMs) * perSecond) / 1000);
    this.filledMs = nowMs;
    this.refillBelow = Math.max(0, this.credit - perSecond * SHARE_PER_REFILL);
  }

  private refusal(count: number): IdmintError {
    const { perSecond } = this;
    const rule = `${this.callerName} may draw ${plural(perSecond, 'ID')} a second from each node`;
    // Waiting would not help. Letting the call through on credit would let one call use up a keyspace.
    if (count > perSecond)
      return new IdmintError(
        'INVALID_COUNT',
        `${rule}, so one call cannot have ${count}; ask for fewer, or raise the rate in the tokens file`,
      );
    const retryAfterMs = Math.ceil(((count - this.credit) * 1000) / perSecond);
    return new IdmintError('RATE_LIMITED', `${rule}; try again in ${retryAfterMs} ms`, { retryAfterMs });
  }
}
