import type { ClusterContext } from '../cluster/context';
import { Handover } from '../cluster/handover';
import type { Member } from '../cluster/membership';
import type { Supply } from '../cluster/supply';
import type { Range } from '../core/batch';
import { Coalescer } from '../core/coalescer';
import { IdmintError } from '../core/errors';
import { MAX_RESERVE_COUNT } from '../core/limits';
import { Mutex } from '../core/mutex';
import { Routine } from '../core/routine';
import { max, min, Spans } from '../core/spans';
import type { Placement } from './issuer';

const TARGET_SECONDS = 600;
const MIN_TARGET = 1_000;
/** The rate is looked at again whenever this part of what was in hand has been issued. */
const CHECKS_PER_SEGMENT = 16n;

export interface SegmentsOptions {
  readonly supply: Supply;
  readonly placement: Pick<Placement, 'keeps' | 'issued'> & { readonly owners?: readonly Member[] };
  /** Index k is the ID `start + k * step`. */
  readonly start: bigint;
  readonly step: bigint;
  exhausted(count: number, left: bigint): IdmintError;
}

/**
 * A counter's reserved indexes on this node.
 *
 * While the node keeps IDs, it serves from memory and reserves ahead. Otherwise each write
 * reserves exactly what the waiting callers need, and that is all there is to `strict`.
 */
export class Segments {
  private readonly hand = new Spans();
  /** Orders all work on the supply, so that no grant arrives after the hand was given up or trimmed. */
  private readonly turn = new Mutex();
  private readonly waiting: Coalescer;
  private readonly prefetching: Routine;
  private readonly handover: Handover;
  private checkAtSize = 0n;
  /** As of the last grant. */
  left?: bigint;
  /** Whether the supply may count this node among the holders. */
  private holding = false;

  constructor(
    cluster: ClusterContext,
    private readonly options: SegmentsOptions,
  ) {
    const fetch = (count: number): Promise<Range[]> => this.turn.run(() => this.fetch(count));
    this.waiting = new Coalescer(cluster.env.clock, MAX_RESERVE_COUNT, fetch);
    this.handover = new Handover(
      cluster,
      async () => options.supply.rivals?.(),
      () => options.placement.owners,
    );
    this.prefetching = new Routine(cluster.env, 'reserve the next segment', () =>
      this.turn.run(() => this.prefetch()),
    );
  }

  get inHand(): bigint {
    return this.hand.size;
  }

  isReady(count: number): boolean {
    return this.options.placement.keeps && this.hand.size >= count;
  }

  take(count: number): Range[] | Promise<Range[]> {
    return (this.options.placement.keeps && this.takeFromHand(count)) || this.waiting.take(count);
  }

  /** Gives up what is in hand, and gives back what can be. */
  release(): Promise<void> {
    return this.turn.run(async () => {
      const run = this.hand.clear();
      if (!this.holding && !run) return;
      this.holding = false;
      await this.options.supply.giveBack(run);
    });
  }

  /** Gives up what is in hand at once, and gives nothing back. */
  drop(): void {
    this.hand.clear();
  }

  /**
   * Drops what an advance has passed.
   * @param alone this node should be the only one counting: if another has been, what is in hand is lower than theirs
   */
  review(alone: boolean): Promise<void> {
    return this.turn.run(async () => {
      if (this.hand.size === 0n) return;
      const state = await this.options.supply.inspect().catch((error: unknown) => {
        // One damaged mark must not keep this node out of the ring.
        if (!(error instanceof IdmintError && error.reason === 'DAMAGED_STATE')) throw error;
      });
      if (!state || (alone && state.overtaken)) this.hand.clear();
      else this.hand.dropBelow(state.floor);
    });
  }

  async countUnreserved(): Promise<bigint> {
    return (await this.options.supply.inspect()).left;
  }

  private takeFromHand(count: number): Range[] | undefined {
    const { start, step } = this.options;
    const spans = this.hand.take(BigInt(count));
    if (spans && this.hand.size <= this.checkAtSize) this.checkStock();
    return spans?.map(({ from, to }) => ({ first: start + from * step, count: Number(to - from), step }));
  }

  private checkStock(): void {
    const { size } = this.hand;
    this.checkAtSize = size - size / CHECKS_PER_SEGMENT;
    if (this.shortfall() === 0n) return;
    // From here the routine tries again by itself, and the next grant sets a new check.
    this.checkAtSize = -1n;
    this.prefetching.kick();
  }

  /** How much to reserve ahead now: nothing until less than half of the target is in hand. */
  private shortfall(): bigint {
    const { keeps, issued } = this.options.placement;
    if (!keeps) return 0n;
    const wanted = BigInt(Math.max(MIN_TARGET, Math.round(issued.perSecond() * TARGET_SECONDS)));
    const target = this.left === undefined ? wanted : min(wanted, this.options.supply.spareLimit(this.left));
    return this.hand.size * 2n < target ? target - this.hand.size : 0n;
  }

  private async fetch(count: number): Promise<Range[]> {
    const { exhausted } = this.options;
    if (!this.holding) await this.handover.wait();
    for (;;) {
      const ranges = this.takeFromHand(count);
      if (ranges) return ranges;
      if (!(await this.reserve(BigInt(count) - this.hand.size))) {
        throw exhausted(count, this.hand.size + (await this.countUnreserved()));
      }
    }
  }

  private async prefetch(): Promise<number> {
    if (!this.holding) await this.handover.wait();
    const unsettledMs = this.unsettledMs();
    if (unsettledMs > 0) return unsettledMs;
    if (this.shortfall() > 0n && !(await this.reserve(0n))) this.left = 0n;
    this.checkAtSize = this.hand.size;
    return Number.POSITIVE_INFINITY;
  }

  /** How much longer a first segment must wait: a node with an older view may still reserve above it. */
  private unsettledMs(): number {
    return this.holding || !this.options.supply.rivals ? 0 : this.handover.remainingMs;
  }

  private async reserve(least: bigint): Promise<boolean> {
    const { hand } = this;
    const spare = this.options.placement.keeps && this.unsettledMs() <= 0 ? max(1n, this.shortfall()) : 0n;
    this.holding ||= spare > 0n;
    const grant = await this.options.supply.reserve({ least, spare, lowest: hand.lowest });
    if (!grant) return false;
    hand.add(grant);
    hand.dropBelow(grant.floor);
    this.left = grant.left;
    this.checkAtSize = hand.size;
    return true;
  }
}
