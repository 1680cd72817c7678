import type { Position } from '../allocation/scopes/scopes';
import { Scopes } from '../allocation/scopes/scopes';
import type { CallLabels } from '../allocation/scopes/series';
import type { Batch, Range } from '../base/batch';
import type { RateMeter } from '../base/rate-meter';
import { min } from '../base/spans';
import type { Member } from '../cluster/membership';
import type { Definition } from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import type { Counting, Issuer, Outlook, Placement, Traits } from '../kinds/issuer';
import type { Sources } from '../kinds/kind-module';
import { kindOf } from '../kinds/table';
/** Decides when numbers that are reserved already are printed. */
export type PrintGate = (print: () => Batch | Promise<Batch>) => Batch | Promise<Batch>;

export interface CallRules extends Pick<Traits, 'ranged' | 'maxCount'> {
  readonly retired: boolean;
  readonly numeric: boolean;
  readonly shards: number | undefined;
  readonly scoped: boolean;
  readonly gapless: boolean;
}

/** A keyspace that this node has been asked about. */
export class OpenKeyspace implements Placement {
  owners: readonly Member[] = [];
  /** Whether this node is among the owners. */
  owned = false;
  mayPrefetch = false;
  readonly issuer: Issuer;
  /** The counters of a scoped or gapless keyspace. */
  readonly scopes: Scopes | undefined;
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
    const { counting } = this.issuer;
    this.scopes =
      counting && hasTable(definition.settings) ? new Scopes(sources.scopes, this, counting) : undefined;
    this.rules = this.currentRules();
  }

  redefine(definition: Definition): void {
    this.definition = definition;
    this.rules = this.currentRules();
  }

  /** Issues on this node, whether or not it is an owner. */
  take(count: number, shard: number, labels: CallLabels, gate?: PrintGate): Batch | Promise<Batch> {
    const numbers = this.scopes ? this.scopes.take(count, shard, labels) : this.issuer.takeNumbers(count);
    if (numbers instanceof Promise || gate) return this.printLater(numbers, count, shard, labels.scope, gate);
    this.issued.total += count;
    return this.issuer.print(numbers, shard);
  }

  /** The last ID that was issued, as this node can tell. Nothing if there is none. */
  async current(counting: Counting, shard: number, scope?: string): Promise<Batch | undefined> {
    return this.lastAt(
      counting,
      await (this.scopes?.position(scope ?? '') ?? counting.position()),
      shard,
      scope,
    );
  }

  lastAt(
    counting: Counting,
    { period, used }: Position,
    shard: number,
    scope?: string,
  ): Batch | Promise<Batch> | undefined {
    // The margin of a restore may reach past the last ID.
    const index = min(used, counting.size) - 1n;
    return index < 0n ? undefined : this.issuer.print([counting.numbersOf(period, index, 1)], shard, scope);
  }

  async outlook(): Promise<Outlook> {
    const outlook = await this.issuer.outlook();
    if (!this.scopes) return outlook;
    const { scopes, receiptBytes } = await this.scopes.table.summary();
    // Each scope runs out by itself, so only a keyspace without scopes has one count of what is left.
    const left =
      this.rules.scoped || outlook.left === undefined ? undefined : await this.scopes.leftUnscoped();
    return { ...outlook, left, table: { scopes, receiptBytes } };
  }

  private currentRules(): CallRules {
    const { retired = false, settings } = this.definition;
    const { ranged, maxId, maxCount } = this.issuer.traits;
    const { shards, scoped = false, gapless = false } = settings;
    return { retired, ranged, numeric: maxId !== undefined, maxCount, shards, scoped, gapless };
  }

  private async printLater(
    numbers: Range[] | Promise<Range[]>,
    count: number,
    shard: number,
    scope: string | undefined,
    gate?: PrintGate,
  ): Promise<Batch> {
    const reserved = await numbers;
    this.issued.total += count;
    return gate
      ? gate(() => this.issuer.print(reserved, shard, scope))
      : this.issuer.print(reserved, shard, scope);
  }
}
