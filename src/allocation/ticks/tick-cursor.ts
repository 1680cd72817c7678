import type { Range } from '../../base/batch';
import type { Random } from '../../base/environment';
import { MAX_AHEAD_MS, type TickFormat } from '../../formats/tick-format';

/** The ticks of one worker ID that this process has reserved, both ends included. */
export interface TickRange {
  readonly worker: number;
  readonly firstTick: number;
  readonly lastTick: number;
}

const BEFORE_ALL_WORKERS = -1;

/** Walks (tick, worker ID, sequence) in ascending order, and so meets each at most once. */
export class TickCursor {
  /** No number was drawn from a later tick. */
  tick = 0;
  private worker = BEFORE_ALL_WORKERS;
  private sequence = 0;

  constructor(
    private readonly format: TickFormat,
    private readonly random: Random,
  ) {}

  /**
   * Draws up to `count` numbers from `held`, which is sorted by worker ID.
   * If fewer than `least` are available, it draws none and stays where it was.
   */
  draw(held: readonly TickRange[], nowMs: number, count: number, least: number): Range[] | undefined {
    const { format } = this;
    let { tick, worker, sequence } = this;
    const nowTick = format.timeline.tickAt(nowMs);
    if (tick < nowTick) {
      tick = nowTick;
      worker = BEFORE_ALL_WORKERS;
      sequence = format.scattered ? Math.floor((this.random.fraction() * format.sequences) / 4) : 0;
    }
    const ranges: Range[] = [];
    let wanted = count;
    for (;;) {
      for (const range of held) {
        // Ticks past the horizon may already belong to this worker ID's next holder.
        if (range.worker < worker || tick < range.firstTick || tick > range.lastTick) continue;
        if (range.worker !== worker && worker !== BEFORE_ALL_WORKERS) sequence = 0;
        worker = range.worker;
        const taken = Math.min(wanted, format.sequences - sequence);
        if (taken > 0)
          ranges.push({ first: format.compose(tick, worker, sequence), count: taken, step: format.step });
        sequence += taken;
        wanted -= taken;
        if (wanted === 0) break;
      }
      if (wanted === 0 || tick >= format.timeline.tickAt(nowMs + MAX_AHEAD_MS)) break;
      tick++;
      worker = BEFORE_ALL_WORKERS;
      sequence = 0;
    }
    if (count - wanted < least) return undefined;
    this.tick = tick;
    this.worker = worker;
    this.sequence = sequence;
    return ranges;
  }

  /**
   * Moves the cursor back after time has stepped back. It is safe only if nothing was drawn from the leases now held.
   */
  restart(nowMs: number): void {
    if (this.tick > this.format.timeline.tickAt(nowMs + MAX_AHEAD_MS)) this.tick = 0;
  }
}
