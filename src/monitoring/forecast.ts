import { END_OF_TIME_MS, MIB } from '../base/limits';
import { max } from '../base/spans';
import type { Definition } from '../formats/definition';
import type { Outlook } from '../kinds/issuer';
import type { Usage__Output } from '../protocol/generated/idmint/v1/Usage';
import { WARNING_MS } from './thresholds';
import type { Traffic } from './traffic';

const NEVER = Number.POSITIVE_INFINITY;
/** With less history than this there is no forecast. */
const MIN_SECONDS = 600;
const MIN_IDS = 20;
/** A warning looks at most this many times as far ahead as its history looks back. So one burst raises none. */
const REACH = 20;
/** This many IDs last thirty years at a million a second, so they need no forecast. */
const ENDLESS = 10n ** 15n;

export interface Forecast {
  readonly definition: Definition;
  readonly rate: number;
  /** The IDs that are not issued yet, whether reserved or not. Absent if the keyspace does not count them. */
  readonly left?: bigint;
  /** How many IDs are issued, skipped or reserved. Members issue out of order, but none beyond this. */
  readonly reached?: bigint;
  /** The share of its IDs that are gone, from 0 to 1. */
  readonly used?: number;
  /** When `left` starts afresh. */
  readonly renewsMs?: number;
  /** Whether its period ends before its IDs do, if they go as fast as they have in this period so far. */
  readonly lastsPeriod?: boolean;
  /** Infinity for never, and while that is not known. */
  readonly runsOutMs: number;
  /** When its time field ends, if it has one. */
  readonly endsMs?: number;
  /** Whether there is too little history to say when its IDs are gone. */
  readonly tooEarly?: boolean;
  readonly table?: Outlook['table'];
  /** Why its counter could not be read. */
  readonly failure?: string;
}

/** @param outlook its `left` includes the IDs that members have reserved */
export function forecastOf(
  definition: Definition,
  outlook: Outlook,
  traffic: Traffic,
  nowMs: number,
): Forecast {
  const { left, size, period, endsMs, table } = outlook;
  const gone = left === undefined || !size ? undefined : max(0n, size - left);
  const used = gone === undefined ? undefined : Number(gone) / Number(size);
  const emptyMs = left === undefined ? NEVER : emptyAtMs(left, traffic, nowMs, period?.endMs);
  return {
    definition,
    rate: traffic.rate,
    left,
    reached: gone === undefined ? undefined : gone + traffic.reserved,
    used,
    renewsMs: period?.endMs,
    lastsPeriod: period && (used ?? 0) < (nowMs - period.startMs) / (period.endMs - period.startMs),
    runsOutMs: Math.min(emptyMs ?? NEVER, endsMs ?? NEVER),
    endsMs,
    tooEarly: emptyMs === undefined,
    table,
  };
}

/** When the IDs are gone. It is Infinity if they last until `renewsMs`, and nothing if it is too early to say. */
function emptyAtMs(
  left: bigint,
  { recent, long }: Traffic,
  nowMs: number,
  renewsMs = NEVER,
): number | undefined {
  if (left === 0n) return nowMs;
  const count = Number(left);
  if (long.seconds < MIN_SECONDS || long.ids < MIN_IDS) return left >= ENDLESS ? NEVER : undefined;
  const endAt = ({ ids, seconds }: Traffic['long']): number => {
    const endMs = nowMs + (1000 * count * seconds) / ids;
    return endMs < renewsMs ? endMs : NEVER;
  };
  // The recent history notices a caller that runs away, long before the average of a week does.
  const supported = [recent, long].filter(({ ids }) => ids >= MIN_IDS && count <= REACH * ids);
  if (supported.length > 0) return Math.min(...supported.map(endAt));
  return endAt(long) >= nowMs + WARNING_MS ? endAt(long) : undefined;
}

export function usageOf(forecast: Forecast): Usage__Output {
  const { definition, rate, left, used, runsOutMs, tooEarly, table, failure } = forecast;
  const foreseeable = runsOutMs <= END_OF_TIME_MS - 86_400_000;
  return {
    rate,
    left: left?.toString(),
    used,
    runsOut: foreseeable ? new Date(runsOutMs).toISOString() : undefined,
    tooEarly: tooEarly || undefined,
    scopes: definition.settings.scoped ? table?.scopes : undefined,
    receiptBytes: table?.receiptBytes.toString(),
    unknown: failure === undefined ? undefined : true,
  };
}

export type Room = 'ids' | 'scopes' | 'receipts';

/** The shares that the status and the alerts judge, from 0 to about 1. `ids` is absent if they will last the period. */
export function roomUsed({ definition, used, lastsPeriod, table }: Forecast): Partial<Record<Room, number>> {
  const { maxScopes, receiptRoom } = definition.settings;
  return {
    ids: lastsPeriod ? undefined : used,
    scopes: table && maxScopes ? table.scopes / maxScopes : undefined,
    receipts: table && receiptRoom ? table.receiptBytes / (receiptRoom * MIB) : undefined,
  };
}
