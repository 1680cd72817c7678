import type { Batch } from '../base/batch';
import type { Member } from '../cluster/membership';
import type { CallRequest } from '../protocol/exchange-messages';

/** The network between nodes. Each call settles in bounded time, and is never sent twice. */
export interface Peers {
  /** False from a failure until the member answers again. */
  reachable(member: Member): boolean;
  /** Forwards a call to the member's `Minter.issue`. Calls that are made together share a message. */
  issue(member: Member, request: CallRequest): Promise<Batch>;
  /** The member's `Admin.catchUp`. */
  sync(member: Member, advanced?: string): Promise<string>;
}
