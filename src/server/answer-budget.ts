import type { Clock } from '../core/environment';
import { IdmintError } from '../core/errors';
import { MAX_WAIT_MS } from '../issuers/issuer';

const NODE_BYTES = 128 * 2 ** 20;
/** So that one client that reads nothing leaves room for the others. */
const CONNECTION_BYTES = NODE_BYTES / 4;
const MAX_WAITERS = 2_000;

/** Where one answer goes. */
export interface Recipient {
  /** Equal for the calls of one connection. */
  readonly connection: unknown;
  /** Resolves when the answer has left this process, or nobody is there to take it. */
  readonly done: Promise<unknown>;
  /** Whether numbers too are sent as text. */
  readonly asText?: boolean;
}

interface Claim {
  readonly bytes: number;
  readonly connection: unknown;
  grant?(): void;
}

/** Bounds the memory of large answers, from before their IDs are made until they are sent. */
export class AnswerBudget {
  private spent = 0;
  private readonly spentBy = new Map<unknown, number>();
  private readonly waiting = new Set<Claim>();

  constructor(private readonly clock: Clock) {}

  /** Runs `make` once there is room for its answer. */
  async spend<T>(bytes: number, { connection, done }: Recipient, make: () => T | Promise<T>): Promise<T> {
    const claim: Claim = { bytes, connection };
    if (!this.tryTake(claim)) await this.wait(claim, done);
    try {
      const answer = await make();
      void done.then(() => this.release(claim));
      return answer;
    } catch (error) {
      this.release(claim);
      throw error;
    }
  }

  private wait(claim: Claim, done: Promise<unknown>): Promise<void> {
    const busy = (): IdmintError =>
      new IdmintError('BUSY', 'too many large answers are under way or unread; ask for fewer IDs at once');
    if (this.waiting.size >= MAX_WAITERS) throw busy();
    return new Promise((resolve, reject) => {
      const giveUp = (error: () => IdmintError): void => {
        cancelTimer();
        if (this.waiting.delete(claim)) reject(error());
      };
      const cancelTimer = this.clock.after(MAX_WAIT_MS, () => giveUp(busy));
      void done.then(() => giveUp(() => new IdmintError('CANCELLED', 'the caller has gone')));
      claim.grant = resolve;
      this.waiting.add(claim);
    });
  }

  private tryTake({ bytes, connection }: Claim): boolean {
    const own = (this.spentBy.get(connection) ?? 0) + bytes;
    // The node's limit may be passed by one answer, or smaller ones would starve the largest.
    if (own > CONNECTION_BYTES || this.spent >= NODE_BYTES) return false;
    this.spentBy.set(connection, own);
    this.spent += bytes;
    return true;
  }

  private release({ bytes, connection }: Claim): void {
    const own = (this.spentBy.get(connection) as number) - bytes;
    if (own > 0) this.spentBy.set(connection, own);
    else this.spentBy.delete(connection);
    this.spent -= bytes;
    for (const claim of this.waiting) {
      if (!this.tryTake(claim)) continue;
      this.waiting.delete(claim);
      claim.grant?.();
    }
  }
}
