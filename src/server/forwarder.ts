import type { ClusterContext } from '../cluster/context';
import type { Member } from '../cluster/membership';
import { asBatch, type Batch } from '../core/batch';
import type { Coalescer } from '../core/coalescer';
import { type ErrorCode, toIdmintError } from '../core/errors';
import { MAX_NEXT_COUNT } from '../core/limits';
import { MAX_WAIT_MS, waitingRoom } from '../issuers/issuer';
import type { OpenKeyspace } from '../issuers/registry';
import type { Peers } from './peers';

/** What the owner says of the request itself; any node would say the same. */
const FINAL: readonly ErrorCode[] = ['INVALID_ARGUMENT', 'OUT_OF_RANGE', 'FAILED_PRECONDITION', 'DATA_LOSS'];

/** Takes calls one hop to an owner, merged. If no owner answers, this node issues: unique still, order relaxed. */
export class Forwarder {
  readonly outcomes = { answered: 0, issued_here: 0 };
  private readonly lanes = new WeakMap<OpenKeyspace, Coalescer>();

  constructor(
    private readonly cluster: ClusterContext,
    private readonly peers: Peers,
  ) {}

  take(keyspace: OpenKeyspace, count: number, shard: number | undefined): Promise<Batch> {
    if (shard !== undefined) return this.send(keyspace, count, shard);
    let lane = this.lanes.get(keyspace);
    if (!lane) {
      lane = waitingRoom(this.cluster.env.clock, MAX_NEXT_COUNT, (total) =>
        this.send(keyspace, total, undefined),
      );
      this.lanes.set(keyspace, lane);
    }
    return lane.take(count, asBatch, MAX_WAIT_MS);
  }

  private async send(keyspace: OpenKeyspace, count: number, shard: number | undefined): Promise<Batch> {
    const owner = this.pickOwner(keyspace);
    if (owner) {
      try {
        const batch = await this.peers.issue(owner, {
          keyspace: keyspace.definition.settings.name,
          count,
          shardKey: shard?.toString(),
          form: keyspace.issuer.traits.ranged ? 'FORM_RANGES' : 'FORM_COMPACT',
        });
        this.outcomes.answered++;
        return batch;
      } catch (error) {
        if (FINAL.includes(toIdmintError(error).code)) throw error;
      }
    }
    this.outcomes.issued_here++;
    return keyspace.take(count, shard ?? 0);
  }

  private pickOwner({ owners, owned }: OpenKeyspace): Member | undefined {
    if (owned) return undefined;
    // Different nodes start with different owners, so that a spread keyspace's load is shared.
    const first = this.cluster.membership.number;
    for (let i = 0; i < owners.length; i++) {
      const owner = owners[(first + i) % owners.length] as Member;
      if (this.peers.reachable(owner)) return owner;
    }
    // Without the store there is no other way, so a doubtful owner is worth a try.
    return this.cluster.guard.store.session === 0 ? owners[first % owners.length] : undefined;
  }
}
