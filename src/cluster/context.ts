import type { Environment } from '../core/environment';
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
}
