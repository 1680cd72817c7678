import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';

export interface Clock {
  /** This clock never steps. Its zero has no meaning. */
  monotonicMs(): number;
  /** Unix time as the machine believes it. It may step either way. */
  wallMs(): number;
  /** Returns a function that cancels the timer. The timer keeps the process alive only if `awaited` is true. */
  after(delayMs: number, action: () => void, awaited?: boolean): () => void;
  /** Runs `action` once the promise callbacks that are due now have run. */
  soon(action: () => void): void;
}

export interface Random {
  /** In [0, 1). Not for secrets. */
  fraction(): number;
  /** Unpredictable bytes, in hex. */
  hex(bytes: number): string;
}

export type Logger = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** All that the logic takes from the machine, so that the simulation can stand in for it. */
export interface Environment {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

export const systemClock: Clock = {
  monotonicMs: () => performance.now(),
  wallMs: () => Date.now(),
  after(delayMs, action, awaited) {
    if (delayMs === 0) {
      // A timer would take a millisecond.
      const immediate = setImmediate(action);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(action, delayMs);
    if (!awaited) timer.unref();
    return () => clearTimeout(timer);
  },
  soon: (action) => process.nextTick(action),
};

export const systemRandom: Random = {
  fraction: () => Math.random(),
  hex: (bytes) => randomBytes(bytes).toString('hex'),
};

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve, true));
}

/** Doubles with each attempt (from 0) up to `maxMs`, with jitter so that peers do not act in step. */
export function backoffMs(random: Random, attempt: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** attempt) * (0.5 + random.fraction() / 2);
}
