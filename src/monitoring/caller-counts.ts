import type { Clock } from '../base/environment';
import { RateMeter } from '../base/rate-meter';
import type { CallerUsage__Output } from '../protocol/generated/idmint/v1/CallerUsage';

/** The status and the metrics name no more callers than this. */
export const LISTED_CALLERS = 20;
/** A node reports more than are listed, because a caller may be among the busiest only in the sum of all nodes. */
export const REPORTED_CALLERS = 200;

/** How many IDs each caller has got from this node. A call counts where it arrives, not where it is forwarded to. */
export class CallerCounts {
  private readonly meters = new Map<string, RateMeter>();

  constructor(private readonly clock: Clock) {}

  /** Tokens with one name share a meter, so the count goes on when a token is rotated. */
  meterOf(name: string): RateMeter {
    const meter = this.meters.get(name) ?? new RateMeter(this.clock);
    this.meters.set(name, meter);
    return meter;
  }

  keepOnly(names: ReadonlySet<string>): void {
    for (const name of this.meters.keys()) if (!names.has(name)) this.meters.delete(name);
  }

  /** Callers move when the members change. Their fading rate here must not be added to their full rate elsewhere. */
  restartRates(): void {
    for (const meter of this.meters.values()) meter.restart();
  }

  /** Callers without an ID come last. They are included so that Prometheus sees their first IDs as an increase. */
  busiest(most: number): CallerUsage__Output[] {
    const all = Array.from(this.meters, ([name, meter]) => ({
      name,
      rate: meter.perSecond(),
      issued: `${meter.total}`,
    }));
    return all.sort(byRate).slice(0, most);
  }
}

/** The busiest callers of the cluster, from what each node has reported. */
export function sumCallers(reported: readonly CallerUsage__Output[]): CallerUsage__Output[] {
  const sums = new Map<string, CallerUsage__Output>();
  for (const { name, rate, issued } of reported) {
    if (issued === '0') continue;
    const sum = sums.get(name) ?? { rate: 0, issued: '0' };
    sums.set(name, { name, rate: sum.rate + rate, issued: `${BigInt(sum.issued) + BigInt(issued)}` });
  }
  return [...sums.values()].sort(byRate).slice(0, LISTED_CALLERS);
}

/** All rates are 0 just after they restart, and the totals then decide. */
const byRate = (a: CallerUsage__Output, b: CallerUsage__Output): number =>
  b.rate - a.rate || Number(b.issued) - Number(a.issued);
