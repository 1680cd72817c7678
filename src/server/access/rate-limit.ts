import type { Clock } from '../../base/environment';
import { IdmintError } from '../../base/errors';
import { plural } from '../../base/wording';

/** A token bucket of IDs. It holds one second's worth, so that is the most that a caller can save up. */
export class RateLimit {
  private credit: number;
  private filledMs: number;

  /** @param callerName for messages */
  constructor(
    private readonly clock: Clock,
    private readonly callerName: string,
    public perSecond: number,
  ) {
    this.credit = perSecond;
    this.filledMs = clock.monotonicMs();
  }

  /** Takes all of `count`, or throws and takes nothing. */
  take(count: number): void {
    const { perSecond } = this;
    const nowMs = this.clock.monotonicMs();
    this.credit = Math.min(perSecond, this.credit + ((nowMs - this.filledMs) * perSecond) / 1000);
    this.filledMs = nowMs;
    if (count > this.credit) throw this.refusal(count);
    this.credit -= count;
  }

  /** For a call that has failed. The next `take` cuts the credit down to a full bucket. */
  giveBack(count: number): void {
    this.credit += count;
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
