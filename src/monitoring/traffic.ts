import { RateMeter } from '../base/rate-meter';
import type { IdNode } from '../node/id-node';
import type { OpenKeyspace, Tenure } from '../node/open-keyspace';
import type { History__Output } from '../protocol/generated/idmint/v1/History';
import type { Traffic__Output } from '../protocol/generated/idmint/v1/Traffic';

const RECENT_MS = 600_000;
/** A week evens out nights and weekends. */
const LONG_MS = 7 * 86_400_000;

/** One keyspace on all members. */
export interface Traffic {
  /** IDs a second. */
  readonly rate: number;
  readonly recent: History__Output;
  readonly long: History__Output;
  /** How many IDs the members have reserved and not yet issued. */
  readonly reserved: bigint;
}

const NO_HISTORY: History__Output = { ids: 0, seconds: 0 };
export const NO_TRAFFIC: Traffic = { rate: 0, recent: NO_HISTORY, long: NO_HISTORY, reserved: 0n };

/**
 * Measures this node's traffic in each keyspace. All members start afresh when a keyspace's owners change.
 * Otherwise the old owner's fading rate would be added to the new owner's full one.
 */
export class TrafficMeters {
  private readonly meters = new WeakMap<Tenure, readonly [recent: RateMeter, long: RateMeter]>();

  constructor(private readonly node: Pick<IdNode, 'env' | 'registry'>) {}

  report(only?: string): Traffic__Output[] {
    return [...this.node.registry.keyspaces]
      .filter(([name]) => (only ?? name) === name)
      .map(([keyspace, open]) => {
        const { recent, long } = this.historiesOf(open);
        const inHand = `${open.issuer.segments?.reservedCount ?? 0}`;
        return { keyspace, rate: recent.ids / recent.seconds, inHand, recent, long };
      });
  }

  private historiesOf({ tenure, issued }: OpenKeyspace): Pick<Traffic, 'recent' | 'long'> {
    const { clock } = this.node.env;
    const meterOf = (windowMs: number): RateMeter =>
      new RateMeter(clock, windowMs, undefined, tenure.sinceMs);
    const meters = this.meters.get(tenure) ?? [meterOf(RECENT_MS), meterOf(LONG_MS)];
    this.meters.set(tenure, meters);
    const read = (meter: RateMeter): History__Output => {
      meter.total = issued.total - tenure.issuedBefore;
      const { events, seconds } = meter.read();
      return { ids: events, seconds };
    };
    return { recent: read(meters[0]), long: read(meters[1]) };
  }
}

/** Adds up what the members report, by keyspace. */
export function sumTraffic(reported: readonly Traffic__Output[]): Map<string, Traffic> {
  const sums = new Map<string, Traffic & { olderRate: number }>();
  for (const entry of reported) {
    const sum = sums.get(entry.keyspace) ?? { ...NO_TRAFFIC, olderRate: 0 };
    // A 0.1.0 node reports only a rate.
    const olderRate = sum.olderRate + (entry.recent ? 0 : entry.rate);
    const recent = together(sum.recent, entry.recent);
    sums.set(entry.keyspace, {
      rate: olderRate + (recent.ids && recent.ids / recent.seconds),
      olderRate,
      recent,
      long: together(sum.long, entry.long),
      reserved: sum.reserved + BigInt(entry.inHand),
    });
  }
  return sums;
}

/** The longest time counts. A member that has served the keyspace only for a moment does not set the pace. */
function together(a: History__Output, b: History__Output | null): History__Output {
  return b ? { ids: a.ids + b.ids, seconds: Math.max(a.seconds, b.seconds) } : a;
}
