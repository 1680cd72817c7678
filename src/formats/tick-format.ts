import { DAY_MS, type Timeline } from './timeline';

/** How (tick, worker ID, sequence) become one number: the bits of a Snowflake ID, or the digits of a code. */
export interface TickFormat {
  /** Formats with the same key can make the same number, so they share their worker IDs' marks. */
  readonly key: string;
  readonly timeline: Timeline;
  readonly lastTick: number;
  /** Nodes hold the worker IDs from this one up to, but without, `fallbackWorker`. */
  readonly firstWorker: number;
  readonly fallbackWorker: number;
  /** Numbers per tick and worker ID. */
  readonly sequences: number;
  /** The distance between the numbers of two neighbouring sequences. */
  readonly step: bigint;
  /** Whether a tick's sequence starts at a random point, so that `id % N` is even at low rates. */
  readonly scattered: boolean;
  compose(tick: number, worker: number, sequence: number): bigint;
}

/** A full tick moves on to the next, but never further ahead of time than this. */
export const MAX_AHEAD_MS = 1_000;
/** No call may need more than this much of a format's supply, or wait longer for a tick. */
export const MAX_SUPPLY_MS = 2_000;

/** Whether a tick lasts a day or more, which is too long to wait out after a restore. */
export const hasLongTicks = ({ timeline }: TickFormat): boolean => timeline.tickMs >= DAY_MS;
