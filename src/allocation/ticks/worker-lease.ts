import type { TickFormat } from '../../formats/tick-format';
import { type ClusterRecord, notBeforeMsOf } from '../../marks/cluster-record';
import type { Mark } from '../../marks/mark';
import type { MarkRecord } from '../../marks/mark-record';
import type { TickRange } from './tick-cursor';

/** The worker ID's horizon: its last tick that is already reserved. */
export function horizonOf(format: TickFormat, { value }: MarkRecord, cluster: ClusterRecord): number {
  return Math.max(Number(value), format.timeline.tickAt(notBeforeMsOf(cluster, format.key)));
}

/** A span of one worker ID's ticks, reserved by this process. */
export class WorkerLease implements TickRange {
  private constructor(
    private readonly mark: Mark,
    readonly worker: number,
    readonly firstTick: number,
    public lastTick: number,
  ) {}

  /**
   * Takes the ticks above the worker ID's horizon up to `untilTick`, if that horizon has passed.
   * @param mark a new object, so that `ours` can only ever mean this lease
   */
  static async claim(
    mark: Mark,
    format: TickFormat,
    worker: number,
    nowTick: number,
    untilTick: number,
  ): Promise<WorkerLease | undefined> {
    let horizon = 0;
    const { after } = await mark.move((state, cluster) => {
      horizon = horizonOf(format, state, cluster);
      return horizon < nowTick ? { value: BigInt(untilTick) } : undefined;
    });
    return after && new WorkerLease(mark, worker, horizon + 1, untilTick);
  }

  /** Resolves with false if another process has claimed the worker ID. It owns the next ticks, so the lease is over. */
  async renew(untilTick: number): Promise<boolean> {
    const lastTick = Math.max(this.lastTick, untilTick);
    const { after } = await this.mark.move((state) => (state.ours ? { value: BigInt(lastTick) } : undefined));
    if (after) this.lastTick = lastTick;
    return after !== undefined;
  }

  /** Frees the ticks after `usedTick`, which may lie in the future. Nothing may be drawn from the lease any more. */
  async giveBack(usedTick: number): Promise<void> {
    const horizon = Math.max(this.firstTick - 1, Math.min(usedTick, this.lastTick));
    await this.mark.move((state) => (state.ours ? { value: BigInt(horizon) } : undefined));
  }
}
