import { setTimeout as delay } from 'node:timers/promises';

export { delay };

/** Repeats `attempt` until it neither throws nor returns `false`. At the deadline, throws its last error. */
export async function eventually<T>(
  attempt: () => T | Promise<T>,
  { timeoutMs = 15_000, intervalMs = 20 } = {},
): Promise<T> {
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    try {
      const value = await attempt();
      if (value !== false) return value;
      throw new Error(`still false after ${timeoutMs} ms: ${attempt}`);
    } catch (error) {
      if (performance.now() >= deadlineMs) throw error;
    }
    await delay(intervalMs);
  }
}
