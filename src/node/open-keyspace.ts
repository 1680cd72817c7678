import type { Batch, Range } from '../base/batch';
import type { RateMeter } from '../base/rate-meter';
import type { Member } from '../cluster/membership';
import type { Definition } from '../formats/definition';
import type { Issuer, Placement, Traits } from '../kinds/issuer';
import type { Sources } from '../kinds/kind-module';
import { kindOf } from '../kinds/table';
/** Decides when numbers that are reserved already are printed. */
export type PrintGate = (print: () => Batch | Promise<Batch>) => Batch | Promise<Batch>;

export interface CallRules extends Pick<Traits, 'ranged' | 'maxCount'> {
  readonly retired: boolean;
  readonly numeric: boolean;
  readonly shards: number | undefined;
}

/** A keyspace that this node has been asked about. */
export class OpenKeyspace implements Placement {
  owners: readonly Member[] = [];
  /** Whether this node is among the owners. */
  owned = false;
  mayPrefetch = false;
  readonly issuer: Issuer;
  /**
   * What each call is checked against.
   * It is one object, because with many keyspaces each object visited is a cache miss.
   */
  rules: CallRules;

  constructor(
    public definition: Definition,
    readonly issued: RateMeter,
    sources: Sources,
  ) {
    this.issuer = kindOf(definition).issuer(this, sources);
    this.rules = this.currentRules();
  }

  redefine(definition: Definition): void {
    this.definition = definition;
    this.rules = this.currentRules();
  }

  /** Issues on this node, whether or not it is an owner. */
  take(count: number, shard: number, gate?: PrintGate): Batch | Promise<Batch> {
    const numbers = this.issuer.takeNumbers(count);
    if (numbers instanceof Promise || gate) return this.printLater(numbers, count, shard, gate);
    this.issued.total += count;
    return this.issuer.print(numbers, shard);
  }

  private currentRules(): CallRules {
    const { retired = false, settings } = this.definition;
    const { ranged, maxId, maxCount } = this.issuer.traits;
    return { retired, ranged, numeric: maxId !== undefined, maxCount, shards: settings.shards };
  }

  private async printLater(
    numbers: Range[] | Promise<Range[]>,
    count: number,
    shard: number,
    gate?: PrintGate,
  ): Promise<Batch> {
    const reserved = await numbers;
    this.issued.total += count;
    return gate ? gate(() => this.issuer.print(reserved, shard)) : this.issuer.print(reserved, shard);
  }
}
