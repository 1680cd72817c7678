import type { Member } from '../cluster/membership';
import type { CallerUsage__Output } from '../protocol/generated/idmint/v1/CallerUsage';
import type { NodeHealth__Output } from '../protocol/generated/idmint/v1/NodeHealth';
import type { Traffic__Output } from '../protocol/generated/idmint/v1/Traffic';

/** What a node says of itself. */
export interface Report {
  readonly health: NodeHealth__Output;
  readonly traffic: Traffic__Output[];
  readonly callers: CallerUsage__Output[];
}

/** Asks other nodes how they are. */
export interface Reporters {
  /** The member's `Inspector.report`. It settles in bounded time. */
  report(member: Member, keyspace?: string): Promise<Report>;
}
