import type { Environment } from '../../base/environment';
import type { Membership } from '../../cluster/membership';
import type { Upgrade } from '../../cluster/upgrade';
import type { Marks } from '../../marks/mark';
import type { Store } from '../../store/store';
import { MarkSupply } from './mark-supply';
import { periodOpening } from './periods';
import type { SegmentsOptions } from './segments';
import { Segments } from './segments';
export interface CounterParts {
  readonly env: Environment;
  readonly store: Store;
  readonly upgrade: Upgrade;
  readonly marks: Marks;
  readonly membership: Membership;
  /** Names this node among a counter's holders. */
  readonly nodeId: string;
}

/** Opens the counters that idmint keeps in its own store. */
export class Counters {
  constructor(private readonly parts: CounterParts) {}

  /** The indexes below `limit()` of a keyspace's counter, or of one period of it. */
  supply(keyspace: string, limit: () => bigint, period?: number): MarkSupply {
    const { store, upgrade, marks, membership, nodeId } = this.parts;
    const mark = period
      ? marks.ofPeriod(keyspace, period, () => periodOpening(store, upgrade, keyspace, period))
      : marks.ofCounter(keyspace);
    return new MarkSupply(mark, limit, { nodeId, name: membership.self.name });
  }

  segments(options: SegmentsOptions): Segments {
    return new Segments(this.parts, options);
  }
}
