import type { ClusterContext } from '../cluster/context';
import type { Member } from '../cluster/membership';
import { andThen, inBatches } from '../core/async';
import type { Batch } from '../core/batch';
import { messageOf } from '../core/errors';
import { type Definition, isKind, spreadOf, templateOf, type UuidSettings } from '../core/keyspace';
import { Layout } from '../core/layout';
import { RateMeter } from '../core/rate-meter';
import type { TickFormat } from '../core/tick-format';
import { CodeIssuer, tickFormatOf } from './code';
import { Generator } from './generator';
import type { Issuer, Placement } from './issuer';
import { SequenceIssuer } from './sequence';
import { SnowflakeIssuer } from './snowflake';
import { UuidIssuer } from './uuid';

/** A keyspace that this node has been asked about. */
export class OpenKeyspace implements Placement {
  owners: readonly Member[] = [];
  /** Whether this node is among the owners. */
  owned = false;
  keeps = false;
  readonly issuer: Issuer;

  constructor(
    public definition: Definition,
    readonly issued: RateMeter,
    makeIssuer: (placement: Placement) => Issuer,
  ) {
    this.issuer = makeIssuer(this);
  }

  /** Issues on this node, whether or not it is an owner. */
  take(count: number, shard: number): Batch | Promise<Batch> {
    return andThen(this.issuer.take(count, shard), (batch) => {
      this.issued.total += count;
      return batch;
    });
  }
}

/** This node's issuers and generators, kept in step with the catalogue and the ring. */
export class Registry {
  readonly keyspaces = new Map<string, OpenKeyspace>();
  readonly generators = new Map<string, Generator>();
  /** By generator: the keyspaces in service that draw from it. */
  private readonly users = new Map<string, Set<string>>();
  private closing: Promise<unknown> = Promise.resolve();
  private started = false;
  private keeping = true;

  constructor(
    private readonly cluster: ClusterContext,
    private readonly workerIds: number,
  ) {
    cluster.catalogue.onChange((definitions) => this.redefine(definitions));
    cluster.guard.onReset(() => this.forget());
    cluster.membership.onChange(() => {
      for (const keyspace of this.keyspaces.values()) this.place(keyspace);
      // One who left may have freed a worker ID.
      for (const { pool } of this.generators.values()) pool.tending.kick();
    });
    cluster.time.onStep((stepMs) => {
      for (const { pool } of this.generators.values()) pool.followStep(stepMs);
    });
  }

  open(definition: Definition): OpenKeyspace {
    const { name } = definition.settings;
    let keyspace = this.keyspaces.get(name);
    if (!keyspace) {
      keyspace = new OpenKeyspace(definition, new RateMeter(this.cluster.env.clock), (placed) =>
        this.issuerFor(placed),
      );
      this.keyspaces.set(name, keyspace);
      this.place(keyspace);
    }
    return keyspace;
  }

  /** Claims worker IDs before any call needs them, so that they are there when the store is not. */
  async claimWorkerIds(): Promise<void> {
    this.started = true;
    for (const definition of this.cluster.catalogue.all()) this.prepare(definition);
    await Promise.allSettled([...this.generators.values()].map(({ pool }) => pool.tending.run()));
  }

  /** After time out of touch, in which another node may have owned a keyspace or advanced it. */
  async review(): Promise<void> {
    await inBatches([...this.keyspaces.values()], async ({ issuer, definition }) =>
      issuer.segments?.review(spreadOf(definition) === 1),
    );
  }

  /** From now on counters reserve only what callers are waiting for. */
  async giveBackSegments(): Promise<void> {
    this.keeping = false;
    await inBatches([...this.keyspaces.values()], (keyspace) => this.place(keyspace));
  }

  async giveBackWorkerIds(): Promise<void> {
    this.started = false;
    await Promise.allSettled([
      this.closing,
      ...[...this.generators.values()].map((generator) => generator.close(true)),
    ]);
  }

  /** Resolves once the worker IDs of the keyspaces that were retired so far are given back. */
  async settled(): Promise<void> {
    await this.closing;
  }

  private redefine(definitions: readonly Definition[]): void {
    for (const definition of definitions) {
      this.prepare(definition);
      const keyspace = this.keyspaces.get(definition.settings.name);
      if (!keyspace) continue;
      keyspace.definition = definition;
      this.place(keyspace);
    }
  }

  private prepare(definition: Definition): void {
    const format = formatOf(definition);
    if (!format) return;
    if (definition.retired) this.leaveGenerator(format, definition.settings.name);
    else if (this.started) this.generatorFor(format, definition);
  }

  private leaveGenerator(format: TickFormat, name: string): void {
    const key = keyOf(format);
    const users = this.users.get(key);
    if (!users?.delete(name) || users.size > 0) return;
    this.closing = Promise.allSettled([this.closing, this.generators.get(key)?.close(true)]);
    this.generators.delete(key);
    this.users.delete(key);
  }

  /** Never rejects: a give-back that fails only leaves a gap. */
  private async place(keyspace: OpenKeyspace): Promise<void> {
    const { env, membership } = this.cluster;
    const { definition, keeps } = keyspace;
    const { name, strict } = definition.settings;
    keyspace.owners = membership.ring.owners(name, spreadOf(definition));
    keyspace.owned = keyspace.owners.some(membership.isSelf);
    keyspace.keeps = keyspace.owned && this.keeping && !strict && !definition.retired;
    if (!keeps || keyspace.keeps) return;
    await keyspace.issuer.segments?.release().catch((error: unknown) => {
      env.log.warn(
        { keyspace: name, cause: messageOf(error) },
        'could not give back unused IDs; they leave a gap',
      );
    });
  }

  /** A store that lost writes no longer vouches for anything in hand, so none of it is used or given back. */
  private forget(): void {
    for (const keyspace of this.keyspaces.values()) {
      keyspace.keeps = false;
      keyspace.issuer.segments?.drop();
    }
    for (const generator of this.generators.values()) void generator.close(false);
    this.keyspaces.clear();
    this.generators.clear();
    this.users.clear();
  }

  private generatorFor(format: TickFormat, { settings, retired }: Definition): Generator {
    const key = keyOf(format);
    const known = this.generators.get(key);
    const generator = known ?? new Generator(this.cluster, format, this.workerIds);
    // A retired keyspace only decodes, which takes no worker ID.
    if (retired) return generator;
    this.generators.set(key, generator);
    this.users.set(key, (this.users.get(key) ?? new Set<string>()).add(settings.name));
    if (!known) generator.pool.tending.kick();
    return generator;
  }

  private issuerFor(placement: Placement): Issuer {
    const { cluster } = this;
    const { definition } = placement;
    const format = formatOf(definition);
    const generator = format && this.generatorFor(format, definition);
    if (isKind(definition, 'snowflake'))
      return new SnowflakeIssuer(new Layout(definition.settings), generator as Generator);
    if (isKind(definition, 'code'))
      return new CodeIssuer(cluster, placement, templateOf(definition), generator);
    if (isKind(definition, 'sequence')) return new SequenceIssuer(cluster, placement);
    return new UuidIssuer(cluster.env.clock, (definition.settings as UuidSettings).version);
  }
}

const keyOf = ({ key, firstWorker, fallbackWorker, lastTick }: TickFormat): string =>
  `${key} ${firstWorker} ${fallbackWorker} ${lastTick}`;

function formatOf(definition: Definition): TickFormat | undefined {
  const { datacenter, workers } = definition.settings;
  if (isKind(definition, 'snowflake')) return new Layout(definition.settings).format(datacenter, workers);
  return isKind(definition, 'code') ? tickFormatOf(templateOf(definition)) : undefined;
}
