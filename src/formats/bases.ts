import { z } from 'zod';
import { max } from '../base/spans';

/**
 * The count at which a counter starts in a period that it has not used yet. The entries are sorted by period.
 * A period takes the first entry whose `lastPeriod` is not before it. If there is none, the period starts at 0.
 */
export type Bases = { readonly lastPeriod: number; readonly count: bigint }[];
export const basesShape = z.array(
  z.object({ lastPeriod: z.number(), count: z.string().regex(/^\d+$/).transform(BigInt) }),
);

export function baseOf(bases: Bases | undefined, period: number): bigint {
  return bases?.find(({ lastPeriod }) => lastPeriod >= period)?.count ?? 0n;
}

/** @param lastPeriods every period after which `countAt` may change */
export function basesAt(lastPeriods: readonly number[], countAt: (period: number) => bigint): Bases {
  const all = [...new Set(lastPeriods)].filter((period) => period >= 0).sort((a, b) => a - b);
  return all
    .map((lastPeriod) => ({ lastPeriod, count: countAt(lastPeriod) }))
    .filter(({ count }, i, bases) => count !== (bases[i + 1]?.count ?? 0n));
}

export const lastPeriodsOf = (bases: Bases = []): number[] => bases.map(({ lastPeriod }) => lastPeriod);

export function higherBases(a: Bases | undefined, b: Bases | undefined): Bases {
  return basesAt([...lastPeriodsOf(a), ...lastPeriodsOf(b)], (period) =>
    max(baseOf(a, period), baseOf(b, period)),
  );
}

/** Adds a margin to every period up to `lastPeriod`. */
export function raisedBases(bases: Bases, lastPeriod: number, margin: bigint): Bases {
  return basesAt([lastPeriod, ...lastPeriodsOf(bases)], (period) => baseOf(bases, period) + margin);
}
