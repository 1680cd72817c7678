import type { Batch } from '../base/batch';
import type { Member } from '../cluster/membership';
import type { Past } from '../kinds/issuer';
import type { KnownNode } from '../marks/journal/entries';
import type { Testimony } from '../marks/witness';
import type { CallRequest } from '../protocol/exchange-messages';
import type { JournalSource } from '../recovery/evidence';
import type { CurrentRequest } from './call-checks';

export interface ScopesAdvance {
  readonly name: string;
  /** A gapless keyspace without scopes has one, without a `scope`. */
  readonly targets: readonly (Past & { readonly scope?: string | undefined })[];
  readonly dryRun: boolean;
  /** The caller's name, for the ledger. */
  readonly caller: string;
}

/** The network between nodes. Each call settles in bounded time, and is never sent twice. */
export interface Peers extends JournalSource {
  /** The member's `Witness.hear`. */
  greet(member: Member, self: KnownNode): Promise<Testimony | undefined>;
  /** False from a failure until the member answers again. */
  reachable(member: Member): boolean;
  /** Forwards a call to the member's `Minter.issue`. Calls that are made together share a message. */
  issue(member: Member, request: CallRequest): Promise<Batch>;
  /** The member's `Minter.current`. */
  current(member: Member, request: CurrentRequest): Promise<Batch | undefined>;
  /** The member's `ScopeAdmin.advance`. */
  advanceScopes(member: Member, request: ScopesAdvance): Promise<number>;
  /** The member's `Admin.catchUp`. */
  sync(member: Member, advanced?: string): Promise<string>;
}
