import { inBatches } from '../../base/async';
import type { Environment } from '../../base/environment';
import type { Membership } from '../../cluster/membership';
import type { Upgrade } from '../../cluster/upgrade';
import { type Bases, baseOf, basesAt, lastPeriodsOf } from '../../formats/bases';
import type { Mark, Marks } from '../../marks/mark';
import { type MarkRecord, markRecord } from '../../marks/mark-record';
import { PATHS } from '../../store/paths';
import { requireRecord } from '../../store/records';
import type { Store } from '../../store/store';
import { MarkSupply } from './mark-supply';
import { OPEN_PERIODS, type Opening, PeriodBirth } from './periods';
import { Segments, type SegmentsOptions } from './segments';

export interface CounterParts {
  readonly env: Environment;
  readonly store: Store;
  readonly upgrade: Upgrade;
  readonly marks: Marks;
  readonly membership: Membership;
  /** Names this node among a counter's holders. */
  readonly nodeId: string;
}

/** How far the marks of a retired keyspace have come. */
export interface Reached {
  readonly counts: Bases;
  readonly firstOpenPeriod?: number | undefined;
}

/** Opens the counters that idmint keeps in its own store. A keyspace goes by its stored name. */
export class Counters {
  constructor(private readonly parts: CounterParts) {}

  /**
   * The indexes below `limit()` of a keyspace's counter, or of one period of it.
   * @param day what to keep in the mark as the day of the last code
   */
  supply(
    keyspace: string,
    limit: () => bigint,
    opening?: () => Opening,
    day?: () => number | undefined,
  ): MarkSupply {
    const { membership, nodeId } = this.parts;
    return new MarkSupply(this.mark(keyspace, opening), limit, { nodeId, name: membership.self.name }, day);
  }

  mark(keyspace: string, opening?: () => Opening): Mark {
    const { marks } = this.parts;
    const period = opening?.().period;
    return opening && period
      ? marks.ofPeriod(keyspace, period, new PeriodBirth(this.parts, keyspace, opening))
      : marks.ofCounter(keyspace);
  }

  /**
   * How far a retired keyspace has come.
   * @param seal whether to make sure first that no node moves its marks again, or makes another
   */
  async reached(keyspace: string, seal: boolean): Promise<Reached> {
    const { store } = this.parts;
    const read = async (period?: number): Promise<MarkRecord> => {
      if (seal)
        await this.mark(keyspace, () => ({ period: period ?? 0, currentPeriod: 0 })).move(() => ({
          sealed: true,
        }));
      return (await requireRecord(store, markRecord, PATHS.counter(keyspace, period))).record;
    };
    // The keyspace's own mark comes first, so that the list of periods is final.
    const { value, bases, firstOpenPeriod = 0 } = await read();
    const used = (await store.list(PATHS.counter(keyspace))).map(Number).sort((a, b) => a - b);
    const counts = new Map(
      await inBatches(used, async (period) => [period, (await read(period)).value] as const),
    );
    // Up to two of them are not past yet.
    const open = used.slice(-OPEN_PERIODS - 2);
    return {
      counts: basesAt(
        [0, ...lastPeriodsOf(bases), ...open.flatMap((period) => [period - 1, period])],
        (period) => (period === 0 ? value : (counts.get(period) ?? baseOf(bases, period))),
      ),
      firstOpenPeriod: Math.max(firstOpenPeriod, (used.at(-OPEN_PERIODS - 3) ?? -1) + 1) || undefined,
    };
  }

  segments(options: SegmentsOptions): Segments {
    return new Segments(this.parts, options);
  }
}
