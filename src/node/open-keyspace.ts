import type { Segments } from '../allocation/counters/segments';
import type { Position } from '../allocation/scopes/counts';
import type { Numbered } from '../allocation/scopes/entries';
import { Scopes } from '../allocation/scopes/scopes';
import type { CallLabels } from '../allocation/scopes/series';
import type { Batch, Range } from '../base/batch';
import { IdmintError, isDamage, quote } from '../base/errors';
import type { RateMeter } from '../base/rate-meter';
import { max } from '../base/spans';
import type { Member } from '../cluster/membership';
import { baseOf } from '../formats/bases';
import type { DecodedId } from '../formats/decoded';
import { type Definition, eraOf } from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import type { Counting, Issuer, Outlook, Placement, Traits } from '../kinds/issuer';
import type { Sources } from '../kinds/kind-module';
import { kindOf } from '../kinds/table';
import { sealedCounter } from '../marks/mark';
import type { Form__Output } from '../protocol/generated/idmint/v1/Form';

/** Can delay the step that turns reserved numbers into IDs, until there is room for the answer. */
export type PrintGate = (print: () => Batch | Promise<Batch>) => Batch | Promise<Batch>;

export interface CallOptions extends CallLabels {
  readonly form?: Form__Output;
}

export interface CallRules extends Pick<Traits, 'ranged' | 'consecutive' | 'maxCount'> {
  readonly retired: boolean;
  readonly numeric: boolean;
  readonly shards: number | undefined;
  readonly scoped: boolean;
  readonly gapless: boolean;
  /** Whether a call may name a date. */
  readonly dated: boolean;
}

/** The time since a keyspace's owners last changed, or since this node opened it. */
export interface Tenure {
  /** On the monotonic clock. */
  readonly sinceMs: number;
  /** How many IDs this node had issued by then. */
  readonly issuedBefore: number;
}

/** A keyspace that this node has been asked about. */
export class OpenKeyspace implements Placement {
  owners: readonly Member[] = [];
  /** Whether this node is among the owners. */
  owned = false;
  mayPrefetch = false;
  tenure: Tenure;
  readonly issuer: Issuer;
  /** The issuers of the keyspaces whose table this one has taken over. They only print. */
  private forebears?: Issuer[];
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
    private readonly sources: Sources,
  ) {
    this.tenure = this.newTenure();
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

  assign(owners: readonly Member[]): void {
    const isSame = ({ instance }: Member, i: number): boolean => instance === this.owners[i]?.instance;
    if (owners.length !== this.owners.length || !owners.every(isSame)) this.tenure = this.newTenure();
    this.owners = owners;
  }

  /** Issues on this node, whether or not it is an owner. */
  take(count: number, shard: number, options: CallOptions, gate?: PrintGate): Batch | Promise<Batch> {
    // The numbers of a scope are always one unbroken run.
    if (this.scopes) return this.takeInScope(this.scopes, count, shard, options, gate);
    const numbers =
      options.form === 'FORM_RUN'
        ? (this.issuer.segments as Segments).takeRun(count)
        : this.issuer.takeNumbers(count, options.date);
    if (numbers instanceof Promise || gate) return this.printLater(numbers, count, shard, gate);
    this.issued.total += count;
    return this.issuer.print(numbers, shard);
  }

  /** The last ID that was issued, as this node can tell. Nothing if there is none. */
  async current(counting: Counting, shard: number, { scope, date }: CallLabels): Promise<Batch | undefined> {
    const dating = counting.datingOf(date);
    const position = this.scopes?.position(scope ?? '', dating) ?? counting.position(dating);
    return this.lastAt(await position.catch((error: unknown) => this.explain(error)), shard, scope);
  }

  lastAt({ period, day, used }: Position, shard: number, scope?: string): Batch | Promise<Batch> | undefined {
    if (used <= baseOf(this.definition.starts, period)) return undefined;
    return this.printNumbered({ period, day, from: used - 1n, shard, era: eraOf(this.definition) }, 1, scope);
  }

  /** Prints indexes in the form of the keyspace that issued them, which may be one that this keyspace continues. */
  printNumbered(
    numbered: Omit<Numbered, 'count' | 'dated'>,
    count: number,
    scope: string | undefined,
  ): Batch | Promise<Batch> {
    const issuer = this.issuerOf(numbered.era);
    const counting = issuer.counting as Counting;
    // The margin of a restore may reach past the last ID.
    const first = numbered.from < counting.size ? numbered : { ...numbered, from: counting.size - 1n };
    return issuer.print([counting.numbersOf(first, count)], numbered.shard, scope);
  }

  issuerOf(era: number): Issuer {
    const { forebears } = this.definition;
    if (!forebears) return this.issuer;
    const { sources, owners, issued } = this;
    this.forebears ??= forebears.map((name) => {
      const definition = sources.scopes.catalogue.require(name);
      return kindOf(definition).issuer({ definition, owners, issued, mayPrefetch: false }, sources);
    });
    return this.forebears[era] ?? this.issuer;
  }

  /** @param revealVolume whether to give the fields that `scramble` is there to hide */
  decode(id: string, revealVolume: boolean): DecodedId {
    const { issuer, definition } = this;
    // A printed scope may begin or end with a space.
    const decoded = issuer.decode(/\{scope\}/i.test(definition.settings.template ?? '') ? id : id.trim());
    if (revealVolume || !definition.scrambleKey) return decoded;
    const { index, counter, sequence, ...harmless } = decoded;
    return harmless;
  }

  async outlook(): Promise<Outlook> {
    const outlook = await this.issuer.outlook();
    if (!this.scopes) return outlook;
    const { scopes, receiptBytes } = await this.scopes.table.summary();
    // Each scope runs out by itself, so only a keyspace without scopes has one count of what is left.
    const left =
      this.rules.scoped || outlook.left === undefined
        ? undefined
        : max(0n, this.scopes.numbering.size - (await this.scopes.positionUnscoped()).used);
    return { ...outlook, left, table: { scopes, receiptBytes } };
  }

  private newTenure(): Tenure {
    return { sinceMs: this.sources.env.clock.monotonicMs(), issuedBefore: this.issued.total };
  }

  private currentRules(): CallRules {
    const { retired = false, settings } = this.definition;
    const { ranged, consecutive = false, maxId, maxCount, dated = false } = this.issuer.traits;
    const { shards, scoped = false, gapless = false } = settings;
    const numeric = maxId !== undefined;
    return { retired, ranged, consecutive, numeric, maxCount, shards, scoped, gapless, dated };
  }

  /** To a node that has not heard of a delete, the keyspace's missing records look like damage. */
  private async explain(error: unknown): Promise<never> {
    const { catalogue } = this.sources.scopes;
    const { settings, deletions = 0 } = this.definition;
    if (isDamage(error)) await catalogue.lookUp();
    if ((catalogue.deletionsOf(settings.name) ?? 0) <= deletions) throw error;
    catalogue.require(settings.name);
    throw new IdmintError('BUSY', `keyspace ${quote(settings.name)} was deleted and made again; try again`);
  }

  private async takeInScope(
    scopes: Scopes,
    count: number,
    shard: number,
    labels: CallLabels,
    gate?: PrintGate,
  ): Promise<Batch> {
    let numbered: Numbered;
    try {
      numbered = await scopes.take(count, shard, labels);
    } catch (error) {
      return this.explain(error);
    }
    // The receipt belongs to a keyspace that continues this one, and only that keyspace can print its IDs.
    if (numbered.era > eraOf(this.definition)) throw sealedCounter(this.definition.settings.name);
    this.issued.total += count;
    return gate
      ? gate(this.printNumbered.bind(this, numbered, count, labels.scope))
      : this.printNumbered(numbered, count, labels.scope);
  }

  private async printLater(
    numbers: Range[] | Promise<Range[]>,
    count: number,
    shard: number,
    gate?: PrintGate,
  ): Promise<Batch> {
    let reserved: Range[];
    try {
      reserved = await numbers;
    } catch (error) {
      return this.explain(error);
    }
    this.issued.total += count;
    return gate ? gate(() => this.issuer.print(reserved, shard)) : this.issuer.print(reserved, shard);
  }
}
