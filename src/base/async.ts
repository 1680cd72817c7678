import { type Clock, sleep } from './environment';

const AT_ONCE = 500;

/** `Promise.all` over calls to a store or to peers, a bounded number at a time. */
export async function inBatches<T, R>(items: readonly T[], call: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (const batch of chunks(items, AT_ONCE)) results.push(...(await Promise.all(batch.map(call))));
  return results;
}

export function chunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) =>
    items.slice(i * size, (i + 1) * size),
  );
}

/** `then`, for a value that need not be a promise. */
export function andThen<T, R>(value: T | Promise<T>, next: (value: T) => R | Promise<R>): R | Promise<R> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** `Promise.all`, with no promise if all the values are there already. */
export function allOf<T>(values: (T | Promise<T>)[]): T[] | Promise<T[]> {
  return values.some((value) => value instanceof Promise) ? Promise.all(values) : (values as T[]);
}

/** Rejects if `work` takes longer than `timeoutMs`. */
export function within<T>(clock: Clock, timeoutMs: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(new Error(`no answer within ${timeoutMs / 1000} s`));
    work.then(resolve, reject).finally(clock.after(timeoutMs, giveUp, true));
  });
}

/** Yields each second until `work` has settled, so that a stream can show its reader that the work goes on. */
export async function* heartbeats(clock: Clock, work: Promise<unknown>): AsyncGenerator<void> {
  const settled = Promise.allSettled([work]);
  while (!(await Promise.race([settled, sleep(clock, 1_000)]))) yield;
}
