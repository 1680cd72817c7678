import type { Environment } from '../../base/environment';
import type { Membership } from '../../cluster/membership';
import type { Marks } from '../../marks/mark';
import { MarkSupply } from './mark-supply';
import type { SegmentsOptions } from './segments';
import { Segments } from './segments';
export interface CounterParts {
  readonly env: Environment;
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
    const { marks, membership, nodeId } = this.parts;
    return new MarkSupply(marks.ofCounter(keyspace, period), limit, { nodeId, name: membership.self.name });
  }

  segments(options: SegmentsOptions): Segments {
    return new Segments(this.parts.env, this.parts.membership, options);
  }
}
