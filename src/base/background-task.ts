import { backoffMs, type Environment, sleep } from './environment';
import { IdmintError, messageOf } from './errors';

/** Node fires a timer at once if its delay is longer than this. */
const MAX_DELAY_MS = 2 ** 31 - 1;

/** Background work that repeats, never overlaps itself, and is tried again when it fails. */
export class BackgroundTask {
  private current: Promise<unknown> = Promise.resolve();
  private next?: Promise<void>;
  private cancelTimer?: () => void;
  private failures = 0;
  private awaited = false;
  private reported = false;
  private lastStartMs = Number.NEGATIVE_INFINITY;
  private stopped = false;

  /**
   * @param work resolves with the milliseconds until it is due again
   * @param spacingMs the least time between starts, however often it is asked for
   */
  constructor(
    private readonly env: Environment,
    private readonly purpose: string,
    private readonly work: () => Promise<number>,
    private readonly spacingMs = 0,
  ) {}

  /**
   * Asks for a run that starts after this call, and settles as that run does. Callers who ask meanwhile share the run.
   */
  run(): Promise<void> {
    this.awaited = true;
    return this.enqueue();
  }

  /** `run`, for callers who do not wait. A failure is logged and tried again. */
  readonly kick = (): void => void this.enqueue();

  /** Resolves when no run is under way or asked for. */
  async settled(): Promise<void> {
    await this.current;
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.cancelTimer?.();
    await this.current;
  }

  private enqueue(): Promise<void> {
    if (!this.next) {
      this.next = this.current.then(() => this.runOnce());
      this.current = this.next.catch(() => undefined);
    }
    return this.next;
  }

  private async runOnce(): Promise<void> {
    const { clock, random, log } = this.env;
    const waitMs = this.lastStartMs + this.spacingMs - clock.monotonicMs();
    if (waitMs > 0) await sleep(clock, waitMs);
    const { awaited } = this;
    this.awaited = false;
    this.next = undefined;
    if (this.stopped) throw new IdmintError('STOPPING', 'this node is stopping');
    this.cancelTimer?.();
    this.lastStartMs = clock.monotonicMs();
    try {
      this.schedule(await this.work());
      this.failures = 0;
      this.reported = false;
    } catch (error) {
      // An outage would otherwise fill the log with one line per attempt.
      const quiet = awaited || this.reported || this.stopped;
      this.reported ||= !quiet;
      log[quiet ? 'debug' : 'warn']({ cause: messageOf(error) }, `could not ${this.purpose}`);
      this.schedule(backoffMs(random, this.failures++, 100, 2_000));
      throw error;
    }
  }

  private schedule(delayMs: number): void {
    if (!this.stopped && Number.isFinite(delayMs))
      this.cancelTimer = this.env.clock.after(Math.min(delayMs, MAX_DELAY_MS), this.kick);
  }
}
