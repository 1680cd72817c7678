import { chunks } from '../../base/async';
import type { Range } from '../../base/batch';
import { messageOf } from '../../base/errors';
import { min, Spans } from '../../base/spans';
import { MAX_AHEAD_MS, type TickFormat } from '../../formats/tick-format';
import type { ClusterRecord } from '../../marks/cluster-record';
import type { Mark } from '../../marks/mark';
import type { MarkRecord } from '../../marks/mark-record';
import { emptyRecord, encode, putEmpty } from '../../store/records';
import { horizonOf } from './worker-lease';
import type { TickParts } from './worker-pool';

const WINDOW_MS = 1_000;
/** A window is still used for this long after its end. */
const STALE_MS = 1_000;
/**
 * Reserved blocks are dropped at this age.
 * It is a little more than the age of the oldest block that a new ticket can get.
 */
const BLOCK_AGE_MS = WINDOW_MS + STALE_MS + 1_000;
const BLOCKS_PER_WINDOW = 256;
const TICKETS_AT_ONCE = 64;
const TICKET_PREFIX = 'ticket-';

interface Window {
  readonly directory: string;
  readonly firstTick: number;
  readonly lastTick: number;
}

/**
 * Serves a node that has no worker ID, from the one worker ID that no node holds.
 *
 * 1. A window of that worker ID's ticks is reserved on its mark, and gets a directory in the same transaction.
 * 2. A node creates a sequential record in that directory, called a ticket. The directory gives each number once, and
 *    the ticket with number n owns the n-th block of the window.
 * 3. No directory's name is made twice, so its numbers never start again.
 */
export class FallbackCounter {
  private readonly mark: Mark;
  /** The unused parts of this node's blocks. A position in them is `tick * sequences + sequence`. */
  private readonly reserved = new Spans();
  private readonly sequences: bigint;
  private window?: Window;
  private spentDirectory?: string;

  constructor(
    private readonly parts: Omit<TickParts, 'memberNumber'>,
    private readonly format: TickFormat,
  ) {
    this.mark = parts.marks.ofWorker(format.key, format.fallbackWorker);
    this.sequences = BigInt(format.sequences);
  }

  /** Takes up to `count` numbers from the reserved blocks, or none if they hold fewer than `least`. */
  draw(count: number, least: number): Range[] | undefined {
    const { format, reserved, sequences } = this;
    if (reserved.size === 0) return undefined;
    reserved.dropBelow(BigInt(format.timeline.tickAt(this.parts.time.safeMs() - BLOCK_AGE_MS)) * sequences);
    if (reserved.size < least) return undefined;
    const ranges: Range[] = [];
    for (const taken of reserved.take(Math.min(count, reserved.size)) ?? []) {
      const end = taken.first + BigInt(taken.count);
      for (let from = taken.first; from < end; ) {
        const tick = from / sequences;
        const to = min(end, (tick + 1n) * sequences);
        const first = format.compose(Number(tick), format.fallbackWorker, Number(from % sequences));
        ranges.push({ first, count: Number(to - from), step: format.step });
        from = to;
      }
    }
    return ranges;
  }

  /**
   * Takes one step towards having `count` numbers reserved. Make only one call at a time.
   * Resolves with how long to wait before the next step can help.
   */
  async refill(count: number): Promise<number> {
    if (this.window && !this.isStale(this.window)) {
      await this.takeTickets(this.window, count - this.reserved.size);
      return 0;
    }
    return this.openWindow();
  }

  private isStale({ lastTick }: Window): boolean {
    return lastTick < this.format.timeline.tickAt(this.parts.time.safeMs() - STALE_MS);
  }

  private async takeTickets(window: Window, count: number): Promise<void> {
    const { env, fence } = this.parts;
    const { format } = this;
    const space = (window.lastTick - window.firstTick + 1) * format.sequences;
    const blocks = Math.min(BLOCKS_PER_WINDOW, space);
    const blockSize = Math.floor(space / blocks);
    const path = `${this.mark.path}/${window.directory}/${TICKET_PREFIX}`;
    const tickets = Array.from(
      { length: Math.max(1, Math.min(TICKETS_AT_ONCE, Math.ceil(count / blockSize))) },
      () =>
        ({ type: 'create', path, data: encode(emptyRecord, 'a ticket', {}), mode: 'sequential' }) as const,
    );
    const outcomes = await fence.commit(await fence.permit(), tickets);
    if (!outcomes) {
      this.window = undefined;
      return;
    }
    const scatter =
      format.scattered && count < blockSize / 2 ? Math.min(format.sequences / 4, blockSize / 2) : 0;
    for (const { sequence } of outcomes) {
      // A number past the window's end would name the next window's ticks.
      if (sequence === undefined || sequence >= blocks) {
        this.spentDirectory = window.directory;
        this.window = undefined;
        continue;
      }
      const from = BigInt(window.firstTick) * this.sequences + BigInt(sequence * blockSize);
      this.reserved.add({
        from: from + BigInt(Math.floor(env.random.fraction() * scatter)),
        to: from + BigInt(blockSize),
      });
    }
    this.tidy(this.remove(outcomes.map((outcome) => outcome.path)));
  }

  private async openWindow(): Promise<number> {
    const { env, time } = this.parts;
    const { format } = this;
    const { timeline } = format;
    let waitMs = 0;
    this.window = undefined;
    let open: Window | undefined;
    const { before, after } = await this.mark.move((state, cluster) => {
      waitMs = 0;
      open = this.usableWindow(state, cluster);
      if (open) return undefined;
      const nowMs = time.safeMs();
      const firstTick = Math.max(horizonOf(format, state, cluster) + 1, timeline.tickAt(nowMs));
      // Without this wait, load could push the windows into the future.
      waitMs = Math.max(0, timeline.startMs(firstTick) - MAX_AHEAD_MS - nowMs);
      if (firstTick > format.lastTick) waitMs = Number.POSITIVE_INFINITY;
      if (waitMs > 0) return undefined;
      const lastTick = Math.min(
        format.lastTick,
        firstTick + Math.max(1, Math.floor(WINDOW_MS / timeline.tickMs)) - 1,
      );
      const directory = `${firstTick}-${env.random.hex(4)}`;
      open = { directory, firstTick, lastTick };
      return {
        value: BigInt(lastTick),
        window: { directory, firstTick, generation: cluster.generation },
        alongside: [putEmpty(`${this.mark.path}/${directory}`)],
      };
    });
    // The node that reserved the window may have died before it could journal it.
    if (open && !after) this.mark.relyOn(before);
    this.window = open;
    if (after && open) this.tidy(this.sweep(open));
    return waitMs;
  }

  private usableWindow({ value, window }: MarkRecord, { generation }: ClusterRecord): Window | undefined {
    if (window?.generation !== generation || window.directory === this.spentDirectory) return undefined;
    const open = { directory: window.directory, firstTick: window.firstTick, lastTick: Number(value) };
    return this.isStale(open) ? undefined : open;
  }

  /** Removes the directories of earlier windows, with the tickets that a crash left in them. */
  private async sweep({ firstTick }: Window): Promise<void> {
    const { store } = this.parts;
    for (const directory of await store.list(this.mark.path)) {
      if (Number.parseInt(directory, 10) >= firstTick) continue;
      const path = `${this.mark.path}/${directory}`;
      await this.remove([...(await store.list(path)).map((ticket) => `${path}/${ticket}`), path]);
    }
  }

  private async remove(paths: string[]): Promise<void> {
    for (const chunk of chunks(paths, TICKETS_AT_ONCE)) {
      await this.parts.store.commit(chunk.map((path) => ({ type: 'remove', path })));
    }
  }

  /** Lets a clean-up run in the background. If it fails, the next window's sweep removes what is left. */
  private tidy(work: Promise<void>): void {
    work.catch((error: unknown) =>
      this.parts.env.log.debug(
        { cause: messageOf(error) },
        'could not remove old records of the fallback counter',
      ),
    );
  }
}
