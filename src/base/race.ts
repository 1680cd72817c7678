import { backoffMs, type Environment, sleep } from './environment';
import { IdmintError } from './errors';

const MAX_ATTEMPTS = 30;
/** One lost race is common, and the next try nearly always wins. */
const ATTEMPTS_WITHOUT_DELAY = 3;

/** What an attempt returns if another writer came first. */
export const LOST_RACE = Symbol('lost race');

/** Repeats a compare-and-set until it wins. After too many losses it rejects with `BUSY` and `busyMessage`. */
export async function retryLostRaces<T>(
  { clock, random }: Environment,
  busyMessage: string,
  attempt: () => Promise<T | typeof LOST_RACE>,
): Promise<T> {
  for (let made = 1; made <= MAX_ATTEMPTS; made++) {
    const result = await attempt();
    if (result !== LOST_RACE) return result;
    if (made >= ATTEMPTS_WITHOUT_DELAY)
      await sleep(clock, backoffMs(random, made - ATTEMPTS_WITHOUT_DELAY, 2, 100));
  }
  throw new IdmintError('BUSY', busyMessage);
}
