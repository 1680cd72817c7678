import type { IdmintError } from '../../dist/base/errors';
import type { Cluster } from './cluster';
import { START_MS, type World } from './world';

const DAY_MS = 86_400_000;
/** Even without faults, a node takes a moment to be sure that midnight has passed. */
const MIDNIGHT_LAG_MS = 2_000;

/** A document's own date, from `daysBack` days ago up to tomorrow. */
export function chooseDate({ dice, nowMs }: World, daysBack = 3) {
  const atMs = START_MS + nowMs - MIDNIGHT_LAG_MS + dice.between(-daysBack, 1) * DAY_MS;
  return new Date(atMs).toISOString().slice(0, 10);
}

/** The daily codes here are eight digits of the day and four of the counter. */
export function checkDate(world: World, name: string, id: number, date: string | undefined) {
  if (date === undefined) return;
  if (Math.floor(id / 1e4) !== Number(date.replaceAll('-', '')))
    world.fail(`wrong answer: ${name} gave ${id} for ${date}`);
  const aheadMs = Date.parse(date) - START_MS - world.nowMs;
  if (aheadMs > 0) world.count('dates: in the next period');
  else if (aheadMs <= -DAY_MS) world.count('dates: in a past period');
}

/** A date may be too late for a node whose clock is behind, and too early only once the clocks have leapt. */
export function mayRefuseDate(cluster: Cluster, { reason }: IdmintError, faulty: boolean) {
  return reason === 'INVALID_DATE' ? faulty : reason === 'PERIOD_CLOSED' && cluster.leapMs > 0;
}
