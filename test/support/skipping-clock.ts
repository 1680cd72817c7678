import { type Clock, systemClock } from '../../dist/base/environment';

/** The real clock, for a node in this process. `skip` moves it forward, and fires the timers that are then due. */
export function skippingClock() {
  let skippedMs = 0;
  const timers = new Set<{ dueMs: number; fire(): void }>();
  const clock: Clock = {
    soon: systemClock.soon,
    monotonicMs: () => systemClock.monotonicMs() + skippedMs,
    wallMs: () => systemClock.wallMs() + skippedMs,
    after(delayMs, action, awaited) {
      const fire = () => {
        cancel();
        action();
      };
      const timer = { dueMs: clock.monotonicMs() + delayMs, fire };
      const cancelReal = systemClock.after(delayMs, fire, awaited);
      const cancel = () => {
        timers.delete(timer);
        cancelReal();
      };
      timers.add(timer);
      return cancel;
    },
  };
  const skip = (ms: number) => {
    skippedMs += ms;
    for (const { dueMs, fire } of [...timers]) if (dueMs <= clock.monotonicMs()) fire();
  };
  return { clock, skip };
}
