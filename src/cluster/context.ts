import type { Environment } from '../core/environment';
import type { Database } from '../store/databases/database';
import type { Catalogue } from './catalogue';
import type { Guard } from './guard';
import type { Membership } from './membership';
import type { Timekeeper } from './timekeeper';

/** One node's view of its cluster. A standalone server is a cluster of one. */
export interface ClusterContext {
  readonly env: Environment;
  readonly guard: Guard;
  readonly time: Timekeeper;
  readonly membership: Membership;
  readonly catalogue: Catalogue;
  /** By the name that this node's settings give each. */
  readonly databases: ReadonlyMap<string, Database>;
}
