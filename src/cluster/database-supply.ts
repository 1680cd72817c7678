import { backoffMs, sleep } from '../core/environment';
import { IdmintError } from '../core/errors';
import type { Definition, SequenceSettings } from '../core/keyspace';
import { max, min, type Span } from '../core/spans';
import type { ClusterContext } from './context';
import { finishIfClosed, forgetDetaching } from './detach';
import type { Mark } from './mark';
import { CounterAtMaximum, SharedCounter } from './shared-counter';
import type { Demand, Grant, MarkSupply, Supply } from './supply';

const MAX_ATTEMPTS = 20;
/** Nothing goes back to a counter, so every restart loses what was in hand. */
const MAX_SPARE = 1_000_000n;
const SPARE_DIVISOR = 10_000n;
/** Enough for the adds of several nodes, arriving in any order, to join up. */
const RUNS_REMEMBERED = 16;
/** How long a draw holds back for a detach that is closing the counter. After that, the detach counts as interrupted. */
const CLOSING_MS = 1_000;
const CLOSING_POLL_MS = 10;

/**
 * Indexes from a counter in a database until the keyspace is detached, and from its mark alone after that.
 *
 * 1. The counter's atomic add keeps idmint apart from the counter's other writers.
 * 2. The mark keeps idmint apart from itself: of what an add gave, only the part above the mark is granted,
 *    and only once the mark has passed it. So a counter that goes back, an add that another node's overtakes,
 *    and a node that has not heard of the detach all cost a gap at most.
 */
export class DatabaseSupply implements Supply {
  private lastLeft?: bigint;

  /** @param own counts on `mark` */
  constructor(
    private readonly cluster: ClusterContext,
    private readonly definition: () => Definition<SequenceSettings>,
    private readonly mark: Mark,
    private readonly own: MarkSupply,
  ) {}

  spareLimit(left: bigint): bigint {
    return this.attached ? min(MAX_SPARE, left / SPARE_DIVISOR) : this.own.spareLimit(left);
  }

  async reserve(demand: Demand): Promise<Grant | undefined> {
    const interrupted = await this.waitForClosing();
    if (this.attached) {
      try {
        const grant = await this.draw(demand);
        // The counter has moved on, so that detach can no longer close it.
        if (grant && interrupted)
          await forgetDetaching(this.cluster, this.definition().settings, interrupted);
        return grant;
      } catch (error) {
        // After a detach that this node has yet to hear of, the counter is closed, and may rightly be gone.
        await this.cluster.catalogue.sync().catch(() => undefined);
        await finishIfClosed(this.cluster, this.definition().settings, error);
        if (this.attached) throw error;
      }
    }
    return this.own.reserve(demand);
  }

  giveBack(run: Span | undefined): Promise<void> {
    return this.own.giveBack(this.attached ? undefined : run);
  }

  /** Leaves the database alone, so that a node can join or advance while it is down. */
  async inspect(): ReturnType<Supply['inspect']> {
    const state = await this.own.inspect();
    return this.attached ? { ...state, left: min(state.left, this.lastLeft ?? state.left) } : state;
  }

  /** Has `inspect` take in what the counter's other writers have used. */
  async refresh(): Promise<void> {
    if (!this.attached) return;
    try {
      this.lastLeft = (await this.shared().locate(await this.mark.read())).left;
    } catch (error) {
      if (!(error instanceof CounterAtMaximum)) throw error;
      if (!(await finishIfClosed(this.cluster, this.definition().settings, error))) this.lastLeft = 0n;
    }
  }

  /**
   * A detach can close the counter only while nobody adds to it.
   * Resolves with the value that a detach recorded, if that detach did not finish in time.
   */
  private async waitForClosing(): Promise<string | undefined> {
    const { clock } = this.cluster.env;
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

  private shared(): SharedCounter {
    return new SharedCounter(this.cluster, this.definition().settings);
  }

  private async draw(demand: Demand): Promise<Grant | undefined> {
    const { env, guard } = this.cluster;
    const { least, spare } = demand;
    const shared = this.shared();
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      // An add that cannot be recorded is lost, so retries during an outage of the store must not make any.
      await guard.permit();
      const position = await shared.locate(await this.mark.read());
      this.lastLeft = position.left;
      const size = max(least, min(least + spare, this.spareLimit(position.left)));
      if (size > position.left || size === 0n) return undefined;
      const numbers = await shared.take(size, position);
      if (!numbers) continue;
      const to = shared.indexAt(numbers.to);
      const { before } = await this.mark.move((state) => ({
        drawn: withRun(state.drawn ?? [], numbers),
        ...(to > state.value && { value: to, holders: this.own.holdersAfter(state, demand) }),
      }));
      const from = max(shared.indexAt(numbers.from), before.value);
      const left = (position.end - numbers.to) / BigInt(this.definition().settings.step);
      if (to - from >= max(least, 1n)) return { from, to, floor: before.floor ?? 0n, left };
      await sleep(env.clock, backoffMs(env.random, attempt, 2, 50));
    }
    throw new IdmintError('BUSY', `other nodes keep overtaking this one at ${shared.counter.title}`);
  }
}

/** Runs that touch or overlap become one. */
function withRun(runs: readonly Span[], added: Span): Span[] {
  const joined: Span[] = [];
  for (const run of [...runs, added].sort((a, b) => Number(a.from - b.from))) {
    const last = joined.at(-1);
    if (last && run.from <= last.to)
      joined[joined.length - 1] = { from: last.from, to: max(last.to, run.to) };
    else joined.push(run);
  }
  return joined.slice(-RUNS_REMEMBERED);
}
