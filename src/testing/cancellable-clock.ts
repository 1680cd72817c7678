import { type Clock, systemClock } from '../base/environment';

/** The system's clock, with timers that can all be cancelled. `idmint serve` has no need of that, because it exits. */
export function cancellableClock(): { clock: Clock; cancelAll(): void } {
  const pending = new Set<() => void>();
  const after: Clock['after'] = (delayMs, action, awaited) => {
    const fire = (): void => {
      pending.delete(cancel);
      action();
    };
    const cancelTimer = systemClock.after(delayMs, fire, awaited);
    const cancel = (): void => {
      pending.delete(cancel);
      cancelTimer();
    };
    pending.add(cancel);
    return cancel;
  };
  return {
    clock: { ...systemClock, after },
    cancelAll() {
      for (const cancel of pending) cancel();
    },
  };
}
