import type { CallRequest } from '../client/exchange-messages';
import type { NodeHealth__Output } from '../client/generated/idmint/v1/NodeHealth';
import type { Traffic__Output } from '../client/generated/idmint/v1/Traffic';
import type { Member } from '../cluster/membership';
import type { Batch } from '../core/batch';

export interface Report {
  readonly health: NodeHealth__Output;
  readonly traffic: Traffic__Output[];
}

/** The network between nodes. Each call settles in bounded time, and is never sent twice. */
export interface Peers {
  /** False from a failure until the member answers again. */
  reachable(member: Member): boolean;
  /** The member's `Minter.issue`, as forwarded. Calls that are made together share a message. */
  issue(member: Member, request: CallRequest): Promise<Batch>;
  /** The member's `Admin.catchUp`. */
  sync(member: Member, advanced?: string): Promise<string>;
  /** The member's `Inspector.report`. */
  report(member: Member, keyspace?: string): Promise<Report>;
}
