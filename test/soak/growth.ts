import type { Memory } from '../support/memory';

export const MAX_LIVE_GROWTH_MIB = 2;
/** The heap's size moves in steps, whatever is live in it. */
export const MAX_RESIDENT_GROWTH_MIB = 40;

/**
 * From the second quarter of a run to the last; the first warms up. It compares the lowest
 * readings, since calls under way add to some and a leak adds to all.
 */
export function growthOf(readings: Memory[]) {
  const size = Math.floor(readings.length / 4);
  const rise = (field: keyof Memory) => {
    const values = readings.map((reading) => reading[field]);
    return Math.min(...values.slice(-size)) - Math.min(...values.slice(size, 2 * size));
  };
  return { liveMiB: rise('liveMiB'), residentMiB: rise('residentMiB') };
}
