import { onAbort } from '../base/abort';
import { systemClock } from '../base/environment';
import { IdmintError, toIdmintError } from '../base/errors';

export interface RetryOptions {
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
  /** How long to wait before the next try. It is `undefined` if a retry cannot help. */
  retryDelayMs(failure: IdmintError, attempt: number): number | undefined;
}

/** Retries a call that is not merged. The deadline and the signal end the wait at once, even during a try. */
export function retrying<T>(
  once: () => Promise<T>,
  { timeoutMs, signal, retryDelayMs }: RetryOptions,
): Promise<T> {
  let over = false;
  let lastFailure: IdmintError | undefined;
  let stopListening: (() => void) | undefined;
  let cancelDeadline: (() => void) | undefined;
  let cancelDelay: (() => void) | undefined;
  return new Promise<T>((resolve, reject) => {
    stopListening = signal && onAbort(signal, reject);
    cancelDeadline = systemClock.after(timeoutMs, () => reject(timedOut(lastFailure)));
    const tryOnce = (attempt: number): void => {
      once().then(resolve, (error: unknown) => {
        lastFailure = toIdmintError(error);
        const delayMs = over ? undefined : retryDelayMs(lastFailure, attempt);
        if (delayMs === undefined) reject(lastFailure);
        else cancelDelay = systemClock.after(delayMs, () => tryOnce(attempt + 1), true);
      });
    };
    tryOnce(0);
  }).finally(() => {
    over = true;
    for (const undo of [stopListening, cancelDeadline, cancelDelay]) undo?.();
  });
}

export function timedOut(lastFailure: IdmintError | undefined): IdmintError {
  const why = lastFailure ? `: ${lastFailure.message}` : '';
  return new IdmintError('DEADLINE_EXCEEDED', `no answer in time${why}`, { cause: lastFailure });
}
