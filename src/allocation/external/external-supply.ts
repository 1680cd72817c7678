import { sleep } from '../../base/environment';
import { LOST_RACE, retryLostRaces } from '../../base/race';
import { max, min, type Span } from '../../base/spans';
import type { Definition } from '../../formats/definition';
import { asSequence } from '../../formats/sequence-settings';
import type { MarkSupply } from '../counters/mark-supply';
import { type Demand, type Segment, type Supply, sizeToReserve } from '../counters/supply';
import { forgetDetaching } from './detach-record';
import { CounterAtMaximum, ExternalCounter, type ExternalParts } from './external-counter';

/** Nothing is given back to an external counter, so every restart loses what was reserved ahead. */
const MAX_SPARE = 1_000_000n;
const SPARE_DIVISOR = 10_000n;
/** This many spans are enough for the adds of several nodes to join up, in whatever order they are recorded. */
const SPANS_REMEMBERED = 16;
/** How long a draw waits for a detach that is closing the counter. After that, the detach counts as interrupted. */
const CLOSING_MS = 1_000;
const CLOSING_POLL_MS = 10;

/**
 * Supplies indexes from an external counter until the keyspace is detached, and from its mark alone after that.
 *
 * 1. The counter's atomic add keeps idmint's IDs apart from those of the counter's other writers.
 * 2. The mark keeps idmint from repeating its own IDs. Of the span that an add returns, only the part above the mark is
 *    used, and only after the mark has passed it. So each of these costs a gap at most: a counter that goes back, an
 *    add that another node's add overtakes, and a node that has not heard of the detach.
 */
export class ExternalSupply implements Supply {
  private lastLeft?: bigint;

  constructor(
    private readonly parts: ExternalParts,
    private readonly definition: () => Definition,
    private readonly own: MarkSupply,
  ) {}

  spareLimit(left: bigint): bigint {
    return this.attached ? min(MAX_SPARE, left / SPARE_DIVISOR) : this.own.spareLimit(left);
  }

  async reserve(demand: Demand): Promise<Segment | undefined> {
    const interrupted = await this.waitForClosing();
    if (this.attached) {
      try {
        const segment = await this.draw(demand);
        // The draw has moved the counter, so the interrupted detach can no longer close it.
        if (segment && interrupted)
          await forgetDetaching(this.parts, this.definition().settings.name, interrupted);
        return segment;
      } catch (error) {
        // This node may not have heard of a detach yet.
        // After a detach the counter is closed, and may have been deleted.
        await this.parts.catalogue.sync().catch(() => undefined);
        if (error instanceof CounterAtMaximum) await this.waitForClosing();
        if (this.attached) throw error;
      }
    }
    return this.own.reserve(demand);
  }

  giveBack(top: Span | undefined): Promise<void> {
    return this.own.giveBack(this.attached ? undefined : top);
  }

  /** It does not call the database, so that a node can join or advance while the database is down. */
  async inspect(): ReturnType<Supply['inspect']> {
    const state = await this.own.inspect();
    return this.attached ? { ...state, left: min(state.left, this.lastLeft ?? state.left) } : state;
  }

  /**
   * Reads the external counter, so that `inspect` also counts what its other writers have used.
   * Resolves with how many IDs the counter has room for in all, since its column may end before the keyspace's max.
   */
  async refresh(): Promise<bigint | undefined> {
    if (!this.attached) return undefined;
    try {
      const { left, size } = await this.counter().locate(await this.own.mark.read());
      this.lastLeft = left;
      return size;
    } catch (error) {
      if (!this.attached) return undefined;
      // After an unfinished detach, the error tells the operator more than a count of 0.
      if (!(error instanceof CounterAtMaximum) || this.definition().detaching !== undefined) throw error;
      this.lastLeft = 0n;
      return undefined;
    }
  }

  /**
   * Waits while a detach is closing the counter, because that succeeds only while nobody adds to it.
   * Resolves with the value that the detach recorded, if it did not finish in time.
   */
  private async waitForClosing(): Promise<string | undefined> {
    const { clock } = this.parts.env;
    const untilMs = clock.monotonicMs() + CLOSING_MS;
    while (this.attached && this.definition().detaching !== undefined) {
      if (clock.monotonicMs() > untilMs) return this.definition().detaching;
      await sleep(clock, CLOSING_POLL_MS);
    }
    return undefined;
  }

  private get attached(): boolean {
    return !this.definition().detached;
  }

  private counter(): ExternalCounter {
    return new ExternalCounter(this.parts, asSequence(this.definition()));
  }

  private draw(demand: Demand): Promise<Segment | undefined> {
    const external = this.counter();
    const busy = `other nodes keep reserving from ${external.location.title} before this one can; try again`;
    return retryLostRaces(this.parts.env, busy, () => this.tryDraw(external, demand));
  }

  private async tryDraw(
    external: ExternalCounter,
    demand: Demand,
  ): Promise<Segment | undefined | typeof LOST_RACE> {
    const { mark } = this.own;
    // An add that the mark cannot record is lost. So retries must not add while the store is down.
    await this.parts.fence.permit();
    const position = await external.locate(await mark.read());
    this.lastLeft = position.left;
    const size = sizeToReserve(this, demand, position.left);
    if (!size) return undefined;
    const numbers = await external.take(size, position);
    if (!numbers) return LOST_RACE;
    const to = external.indexAt(numbers.to);
    const { before } = await mark.move((state) => ({
      drawn: withSpan(state.drawn ?? [], numbers),
      ...(to > state.value && { value: to, holders: this.own.holdersAfter(state, demand) }),
    }));
    const from = max(external.indexAt(numbers.from), before.value);
    const left = (position.end - numbers.to) / BigInt(asSequence(this.definition()).step);
    return to - from >= max(demand.least, 1n) ? { from, to, floor: before.floor ?? 0n, left } : LOST_RACE;
  }
}

/** Adds a span, joins the spans that touch or overlap, and keeps only the highest ones. */
function withSpan(spans: readonly Span[], added: Span): Span[] {
  const joined: Span[] = [];
  for (const span of [...spans, added].sort((a, b) => Number(a.from - b.from))) {
    const last = joined.at(-1);
    if (last && span.from <= last.to)
      joined[joined.length - 1] = { from: last.from, to: max(last.to, span.to) };
    else joined.push(span);
  }
  return joined.slice(-SPANS_REMEMBERED);
}
