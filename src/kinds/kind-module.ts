import type { Counters } from '../allocation/counters/counters';
import type { ExternalParts } from '../allocation/external/external-counter';
import type { ScopesParts } from '../allocation/scopes/scopes';
import type { Generators } from '../allocation/ticks/generators';
import type { Environment } from '../base/environment';
import type { Timekeeper } from '../cluster/timekeeper';
import type { Definition, Settings } from '../formats/definition';
import type { KeyspaceSpec } from '../formats/keyspace-spec';
import type { TickFormat } from '../formats/tick-format';
import type { Timeline } from '../formats/timeline';
import type { Issuer, Placement } from './issuer';

/** Where issuers get their numbers from. */
export interface Sources {
  readonly env: Environment;
  readonly time: Timekeeper;
  readonly counters: Counters;
  readonly scopes: ScopesParts;
  readonly externals: ExternalParts;
  readonly generators: Generators;
}

/** A keyspace's counter, as a backup holds it and a restore moves it on. */
export interface CounterShape {
  /** How many IDs it has, in all or in each period. */
  readonly size: bigint;
  /** Set if it restarts. Each period then has a mark of its own, below the keyspace's. */
  readonly periods?: Timeline;
}

/** All that is particular to one kind of keyspace. No member is optional, so that none can be forgotten. */
export interface KindModule<S extends Settings> {
  /** The settings that it takes, beside `name`, `kind` and `spread`. */
  readonly settings: readonly (keyof KeyspaceSpec)[];
  /** Checks that the settings fit together, and fills in the defaults. */
  settle(spec: KeyspaceSpec): S;
  /** Completes a new keyspace: adds what is fixed at creation, and refuses what only an existing keyspace may have. */
  complete(definition: Definition<S>, nowMs: number): Definition<S>;
  /** What is wrong with a stored definition whose settings are valid, if anything. */
  faultIn(definition: Definition<S>): string | undefined;
  /** Nothing if the keyspace has no mark of its own. */
  counter(definition: Definition<S>): CounterShape | undefined;
  /** Nothing if the keyspace needs no worker ID. */
  tickFormat(definition: Definition<S>): TickFormat | undefined;
  /** What its first ID will look like. */
  example(definition: Definition<S>, nowMs: number): string;
  issuer(placement: Placement<S>, sources: Sources): Issuer;
}
