import type { Clock } from './environment';

/** Work is counted in printed IDs. Printing this many takes a few milliseconds. */
const WORK_PER_TURN = 8_192;

/** Spreads work over turns of the event loop, so that a busy node goes on reading requests and sending heartbeats. */
export class Pacer {
  private spent = 0;
  /** Oldest first. */
  private readonly waiting: (() => void)[] = [];
  private nextTurnSet = false;

  constructor(private readonly clock: Clock) {}

  /** Whether more work may be done in this turn. */
  get hasRoom(): boolean {
    return this.spent < WORK_PER_TURN;
  }

  spend(work: number): void {
    this.spent += work;
    if (!this.hasRoom) this.setNextTurn();
  }

  /** Runs `action` at once if there is room, and otherwise after the actions that are already waiting. */
  run<T>(work: number, action: () => T): T | Promise<T> {
    if (this.hasRoom) {
      this.spend(work);
      return action();
    }
    return new Promise((resolve, reject) =>
      this.later(() => {
        this.spend(work);
        try {
          resolve(action());
        } catch (error) {
          reject(error);
        }
      }),
    );
  }

  /** Calls `action` in a later turn, when there is room. */
  later(action: () => void): void {
    this.waiting.push(action);
    this.setNextTurn();
  }

  private setNextTurn(): void {
    if (this.nextTurnSet) return;
    this.nextTurnSet = true;
    this.clock.after(0, () => {
      const { waiting } = this;
      this.nextTurnSet = false;
      this.spent = 0;
      let done = 0;
      for (const due = waiting.length; done < due && this.hasRoom; done++) (waiting[done] as () => void)();
      waiting.splice(0, done);
    });
  }
}

const pacers = new WeakMap<Clock, Pacer>();

/**
 * The pacer that all code which makes IDs shares.
 * There is one for each clock, because a clock stands for an event loop.
 */
export function pacerOf(clock: Clock): Pacer {
  let pacer = pacers.get(clock);
  if (!pacer) {
    pacer = new Pacer(clock);
    pacers.set(clock, pacer);
  }
  return pacer;
}
