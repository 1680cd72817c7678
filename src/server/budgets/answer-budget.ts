import { MAX_WAIT_MS } from '../../base/coalescer';
import type { Clock } from '../../base/environment';
import { IdmintError } from '../../base/errors';
import { type Pacer, pacerOf } from '../../base/pacer';
import { FairShare } from './fair-share';

/** The bytes that one text ID takes until it is sent, in the heap and in buffers together. */
export const TEXT_BYTES = 128;
const FLOOR_BYTES = 64 * 1024;
/**
 * This is well below the grace period of a connection that has reached its maximum age.
 * Otherwise the connection could be closed after a call's numbers were reserved.
 */
const LONGEST_WAIT_MS = 10_000;
const CHECK_MS = 250;

/** Where one answer goes. */
export interface Recipient {
  /** Equal for the calls of one connection. */
  readonly connection: unknown;
  /** Calls `action` when the answer has left this process, or nobody is there to take it. */
  onDone(action: () => void): void;
  /** Whether numbers too are sent as text. */
  readonly asText?: boolean;
  /**
   * Whether the recipient relies on back pressure. If so, it may wait without a limit for its own answers to be read.
   */
  readonly patient?: boolean;
}

interface Claim {
  readonly bytes: number;
  readonly refusable: boolean;
  readonly deadlineMs: number;
  start(): void;
  refuse(error: IdmintError): void;
}

interface Queue {
  /** Oldest first. */
  readonly claims: Set<Claim>;
  /** When the connection began to wait, or last freed some room. */
  sinceMs: number;
}

/** Bounds the memory of answers, from before their IDs are made until they are sent. Connections take turns. */
export class AnswerBudget {
  private readonly share: FairShare;
  private readonly pacer: Pacer;
  /** By connection, in the order of their turns. */
  private readonly queues = new Map<unknown, Queue>();
  private turnSet = false;
  private checkSet = false;

  constructor(
    private readonly clock: Clock,
    capacityBytes: number,
  ) {
    this.share = new FairShare(capacityBytes, FLOOR_BYTES);
    this.pacer = pacerOf(clock);
  }

  /**
   * Runs `make` once there is room for its answer. May throw as well as reject.
   * @param refusable false if numbers are reserved already, so that `BUSY` would skip them
   */
  spend<T>(
    bytes: number,
    recipient: Recipient,
    make: () => T | Promise<T>,
    { refusable = true } = {},
  ): T | Promise<T> {
    const { connection } = recipient;
    // The room is freed only when the answer has been both made and sent.
    let unfinished = 2;
    let waiting: Claim | undefined;
    const finish = (): void => {
      if (--unfinished === 0) this.release(connection, bytes);
    };
    const begin = (): T | Promise<T> => {
      waiting = undefined;
      this.share.take(connection, bytes);
      let answer: T | Promise<T> | undefined;
      try {
        answer = make();
        return answer;
      } finally {
        this.pacer.spend(bytes / TEXT_BYTES);
        if (answer instanceof Promise) answer.then(finish, finish);
        else finish();
      }
    };
    recipient.onDone(() => {
      if (!waiting) finish();
      else if (this.queues.get(connection)?.claims.delete(waiting))
        waiting.refuse(new IdmintError('CANCELLED', 'the caller disconnected or cancelled the call'));
    });
    if (this.queues.size === 0 && this.pacer.hasRoom && this.share.fits(connection, bytes)) return begin();
    return new Promise((resolve, refuse) => {
      const start = (): void => resolve(new Promise((settle) => settle(begin())));
      const nowMs = this.clock.monotonicMs();
      const deadlineMs = recipient.patient ? Number.POSITIVE_INFINITY : nowMs + LONGEST_WAIT_MS;
      waiting = { bytes, refusable, deadlineMs, start, refuse };
      const queue = this.queues.get(connection) ?? { claims: new Set(), sinceMs: nowMs };
      queue.claims.add(waiting);
      this.queues.set(connection, queue);
      this.setTurn();
      this.setCheck();
    });
  }

  private release(connection: unknown, bytes: number): void {
    this.share.release(connection, bytes);
    const queue = this.queues.get(connection);
    if (queue) queue.sinceMs = this.clock.monotonicMs();
    this.setTurn();
  }

  private setTurn(): void {
    if (this.turnSet || this.queues.size === 0) return;
    this.turnSet = true;
    this.pacer.later(() => {
      this.turnSet = false;
      this.startWhatFits();
    });
  }

  private startWhatFits(): void {
    const { queues, share } = this;
    // Connections that already hold room must leave this much free, or small answers would starve a large one.
    let awaitedBytes = 0;
    // A connection that is served goes to the back, where this loop meets it again.
    for (const [connection, queue] of queues) {
      const [claim] = queue.claims;
      const holds = share.heldBy(connection) > 0;
      if (!claim) {
        queues.delete(connection);
      } else if (!this.pacer.hasRoom) {
        this.setTurn();
        return;
      } else if (share.fits(connection, claim.bytes + (holds ? awaitedBytes : 0))) {
        queue.claims.delete(claim);
        queues.delete(connection);
        queues.set(connection, queue);
        claim.start();
      } else if (!holds) {
        awaitedBytes = Math.max(awaitedBytes, claim.bytes);
      }
    }
  }

  private setCheck(): void {
    if (this.checkSet || this.queues.size === 0) return;
    this.checkSet = true;
    this.clock.after(CHECK_MS, () => {
      this.checkSet = false;
      this.refuseLateClaims();
      this.setTurn();
      this.setCheck();
    });
  }

  private refuseLateClaims(): void {
    const nowMs = this.clock.monotonicMs();
    const busy = new IdmintError(
      'BUSY',
      'this node has too many answers that are unfinished or unread; ask for fewer IDs at once',
    );
    for (const [connection, { claims, sinceMs }] of this.queues) {
      const shutOut = this.share.heldBy(connection) === 0 && nowMs - sinceMs >= MAX_WAIT_MS;
      for (const claim of claims) {
        if (!claim.refusable || (!shutOut && nowMs < claim.deadlineMs)) continue;
        claims.delete(claim);
        claim.refuse(busy);
      }
    }
  }
}
