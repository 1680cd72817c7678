import type { Clock, Environment, Logger } from '../../dist/base/environment';
import { START_MS, type World } from './world';

/** What a process gets from its machine: clocks, timers, and turns to run in until it is paused or killed. */
export class Host implements Clock {
  readonly env: Environment;
  alive = true;
  /** What fell due during a pause. */
  private held?: (() => void)[];
  private monotonicOffsetMs: number;

  constructor(
    private readonly world: World,
    readonly label: string,
    private readonly machine: { readonly clockErrorMs: number; readonly leapMs: number },
  ) {
    const write = (fields: object, message: string) =>
      world.note?.(label, `${message} ${JSON.stringify(fields)}`);
    const log: Logger = { debug: write, info: write, warn: write, error: write };
    this.env = { clock: this, random: world.dice, log };
    this.monotonicOffsetMs = world.dice.between(0, 1e6) - world.nowMs;
  }

  get running() {
    return this.alive && !this.held;
  }

  monotonicMs() {
    return this.world.nowMs + this.monotonicOffsetMs;
  }

  wallMs() {
    return START_MS + this.world.nowMs + this.machine.clockErrorMs + this.machine.leapMs;
  }

  after(delayMs: number, action: () => void) {
    const dueMs = this.monotonicMs() + delayMs;
    let cancelled = false;
    this.deliver(delayMs, () => {
      if (cancelled) return;
      if (this.monotonicMs() >= dueMs) action();
      else this.after(dueMs - this.monotonicMs(), () => cancelled || action());
    });
    return () => {
      cancelled = true;
    };
  }

  soon(action: () => void) {
    this.deliver(0, action);
  }

  /** Runs `action` in this process, once `delayMs` of true time have passed and the process runs. */
  deliver(delayMs: number, action: () => void) {
    this.world.after(delayMs, () => {
      if (!this.alive) return;
      if (this.held) this.held.push(action);
      else action();
    });
  }

  /** @param suspended as a virtual machine is: the monotonic clock stands still too */
  pause(durationMs: number, suspended: boolean) {
    const held: (() => void)[] = [];
    this.held = held;
    this.world.after(durationMs, () => {
      if (suspended) this.monotonicOffsetMs -= durationMs;
      this.world.note?.(this.label, 'wakes');
      this.wake(held);
    });
  }

  /** One action an event, and all of them before anything newer. */
  private wake(held: (() => void)[]) {
    const action = held.shift();
    if (!action || !this.alive) {
      this.held = undefined;
      return;
    }
    action();
    this.world.after(0, () => this.wake(held));
  }
}
