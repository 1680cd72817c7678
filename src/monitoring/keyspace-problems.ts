import { quote } from '../base/errors';
import { MAX_ID } from '../base/limits';
import { andOthers, countText, durationText, listText, percentText, plural, timeText } from '../base/wording';
import type { Definition } from '../formats/definition';
import { HOW_TO_REPAIR } from '../store/records';
import { type Forecast, roomUsed } from './forecast';
import { WARNING_MS, WARNING_SHARE } from './thresholds';

/** Beyond this many, the problems of single keyspaces are only counted. */
const MAX_TOLD = 20;

const nameOf = ({ definition }: Forecast): string => definition.settings.name;

/** What is running out in one keyspace, and what to do about it. */
export function shortagesOf(forecast: Forecast, nowMs: number): string[] {
  const { scopes = 0, receipts = 0 } = roomUsed(forecast);
  const crowding = (used: number, what: string, flag: string): string | false =>
    used >= WARNING_SHARE &&
    `has used ${percentText(used)} of its room for ${what}; ` +
      `raise it with: idmint keyspace update ${nameOf(forecast)} ${flag}`;
  return [
    endingOf(forecast, nowMs),
    crowding(scopes, 'scopes', '--max-scopes N'),
    crowding(receipts, 'receipts', '--receipt-room MIB'),
  ].flatMap((text) => (text ? `keyspace ${quote(nameOf(forecast))} ${text}` : []));
}

/** The shortages of all keyspaces. Those that run out first come first, and then the fullest. */
export function shortages(forecasts: readonly Forecast[], nowMs: number): string[] {
  const urgency = ({ runsOutMs }: Forecast): number =>
    Math.min(Math.max(runsOutMs, nowMs), nowMs + WARNING_MS);
  const short = forecasts
    .filter((forecast) => shortagesOf(forecast, nowMs).length > 0)
    .sort(
      (a, b) => urgency(a) - urgency(b) || (b.used ?? 0) - (a.used ?? 0) || (nameOf(a) < nameOf(b) ? -1 : 1),
    );
  const untold = short.splice(MAX_TOLD).map(nameOf);
  const rest = `also running out: ${listText(untold, 5)}; look at each with: idmint keyspace show NAME`;
  return [...short.flatMap((forecast) => shortagesOf(forecast, nowMs)), ...(untold.length > 0 ? [rest] : [])];
}

function endingOf(forecast: Forecast, nowMs: number): string | undefined {
  const { runsOutMs, left, renewsMs, endsMs } = forecast;
  const { ids = 0 } = roomUsed(forecast);
  const timeEnds = runsOutMs === endsMs && runsOutMs < nowMs + WARNING_MS;
  const period =
    renewsMs === undefined || timeEnds ? '' : ` until its next period begins at ${timeText(renewsMs)}`;
  let state: string;
  if (runsOutMs <= nowMs || left === 0n) state = `has run out${period}`;
  else if (runsOutMs < nowMs + WARNING_MS)
    state = `runs out in ${durationText((runsOutMs - nowMs) / 1000)}, at about ${timeText(runsOutMs)}`;
  else if (ids >= WARNING_SHARE)
    state = `has used ${percentText(ids)} of its IDs, and has ${countText(left ?? 0)} left${period}`;
  else return undefined;
  if (timeEnds)
    return `${state}; its time field ends, so make a new keyspace whose IDs lie above the old ones`;
  return `${state}; ${cureOf(forecast.definition)}`;
}

function cureOf({ settings: { name, kind, scramble, max, counter }, detached }: Definition): string {
  const replace = (by: string): string => `make a new keyspace ${by}, and retire this one`;
  if (kind === 'code') return replace('with a wider {counter} and another prefix');
  if (scramble) return replace('that starts above its max');
  if (counter && !detached)
    return "widen the counter's column in its database, and raise the keyspace's max if that is lower";
  if (max === `${MAX_ID}`) return replace('whose IDs you store in another column');
  return `check that your columns hold larger IDs, and then run: idmint keyspace update ${name} --max N`;
}

export function damage(names: readonly string[]): string[] {
  const [first] = names;
  if (first === undefined) return [];
  return [`the definition of keyspace ${quote(first)}${andOthers(names)} is damaged; ${HOW_TO_REPAIR}`];
}

export function failures(forecasts: readonly Forecast[]): string[] {
  const unread = forecasts.filter(({ failure }) => failure);
  return unread.slice(0, 1).map((forecast) => {
    const { failure = '', definition } = forecast;
    const source = definition.settings.counter ? "the counter's database" : 'the store';
    // An error message that has its own advice gives it after a semicolon.
    const advice = failure.includes('; ') ? '' : `; check that ${source} is up and is not overloaded`;
    return `keyspace ${quote(nameOf(forecast))}${andOthers(unread)} could not be read: ${failure}${advice}`;
  });
}

/** For the keyspaces that an outage has stopped. */
export function stoppage(names: readonly string[]): string[] {
  if (names.length === 0) return [];
  return [
    `${plural(names.length, 'keyspace')} cannot issue IDs without ZooKeeper: ${listText(names, 10)}; ` +
      'bring ZooKeeper back, and calls work again by themselves',
  ];
}

export function nearLimit(keyspaces: number, limit: number): string[] {
  if (keyspaces < WARNING_SHARE * limit) return [];
  return [
    `there are ${plural(keyspaces, 'keyspace')}, and the limit is ${countText(limit)}; ` +
      'in place of a keyspace for each tenant, make one keyspace with --scoped',
  ];
}
