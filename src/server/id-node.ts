import type { ClusterContext } from '../cluster/context';
import type { Identity } from '../cluster/membership';
import type { Registry } from '../issuers/registry';
import type { Admin } from './admin';
import type { Forwarder } from './forwarder';
import type { Inspector } from './inspector';
import type { Minter } from './minter';

/** A node without its transports. */
export interface IdNode {
  readonly cluster: ClusterContext;
  readonly registry: Registry;
  readonly forwarder: Forwarder;
  readonly minter: Minter;
  readonly admin: Admin;
  readonly inspector: Inspector;
  /** Joins the cluster and claims worker IDs. */
  start(identity: Identity): Promise<void>;
  /** Gives back its segments and leaves the ring. It still answers the calls that reach it. */
  leave(): Promise<void>;
  /** Refuses all calls, and gives back its worker IDs. The stores stay open. */
  stop(): Promise<void>;
}
