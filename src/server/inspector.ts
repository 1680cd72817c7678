import type { GetStatusResponse__Output } from '../client/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../client/generated/idmint/v1/Keyspace';
import type { Member__Output } from '../client/generated/idmint/v1/Member';
import type { NodeHealth__Output } from '../client/generated/idmint/v1/NodeHealth';
import type { ClusterContext } from '../cluster/context';
import type { Member } from '../cluster/membership';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { inBatches, within } from '../core/async';
import { quote } from '../core/errors';
import { type Definition, spreadOf } from '../core/keyspace';
import { plural } from '../core/wording';
import type { Registry } from '../issuers/registry';
import { type Forecast, Forecaster, LISTED_KEYSPACES, type Reports, usageOf } from './forecaster';
import type { Minter } from './minter';
import type { Peers, Report } from './peers';
import { WARNING_MS } from './status-view';

/** Well within the time that a peer waits for a report. */
const CLAIM_WAIT_MS = 1_000;

/** Says how this node, a keyspace or the whole cluster is doing. */
export class Inspector {
  private readonly startedMs: number;
  private readonly forecaster: Forecaster;

  constructor(
    private readonly cluster: ClusterContext,
    private readonly registry: Registry,
    private readonly minter: Minter,
    private readonly peers: Peers,
    private readonly standalone: boolean,
  ) {
    this.startedMs = cluster.env.clock.monotonicMs();
    this.forecaster = new Forecaster(cluster, registry);
  }

  /** True while the node can issue, with or without the store. */
  get ready(): boolean {
    const { guard } = this.cluster;
    const { generators, keyspaces } = this.registry;
    if (this.minter.phase !== 'serving' || guard.frozen) return false;
    return (
      guard.store.session !== 0 ||
      [...generators.values()].some(({ pool }) => pool.remainingMs() > 0) ||
      [...keyspaces.values()].some(({ issuer }) => issuer.segments?.inHand)
    );
  }

  /** Until the first worker ID or segment would run out without the store. Nothing if none would. */
  autonomySeconds(includes: (definition: Definition) => boolean = () => true): number | undefined {
    let seconds = Number.POSITIVE_INFINITY;
    for (const { pool } of this.registry.generators.values())
      seconds = Math.min(seconds, Math.max(0, pool.remainingMs() / 1000));
    for (const { definition, keeps, issuer, issued } of this.registry.keyspaces.values()) {
      if (!includes(definition)) continue;
      // One that is used up would stop with the store as well.
      if (!keeps || !issuer.segments?.left || issued.total === 0) continue;
      // It is the call after the last ID that fails, and in an idle keyspace that is far off.
      seconds = Math.min(seconds, (Number(issuer.segments.inHand) + 1) / issued.perSecond());
    }
    return Number.isFinite(seconds) ? Math.floor(seconds) : undefined;
  }

  health(): NodeHealth__Output {
    const { env, guard, time } = this.cluster;
    const pools = [...this.registry.generators.values()].map(({ pool }) => pool);
    return {
      ready: this.ready,
      storeConnected: guard.store.session !== 0,
      frozen: guard.frozen,
      clockSkewSeconds: Math.round(time.skewMs) / 1000,
      autonomySeconds: this.autonomySeconds(),
      pools: pools.map(({ format, leases }) => ({
        pool: format.key,
        workerIds: leases.map(({ worker }) => worker),
      })),
      uptimeSeconds: Math.floor((env.clock.monotonicMs() - this.startedMs) / 1000),
    };
  }

  async report(only?: string): Promise<Report> {
    // A new layout's first claim may be under way, which is no reason for alarm.
    const claims = [...this.registry.generators.values()]
      .filter(({ pool }) => pool.leases.length === 0)
      .map(({ pool }) => pool.tending.settled());
    await within(this.cluster.env.clock, CLAIM_WAIT_MS, Promise.all(claims)).catch(() => undefined);
    const traffic = [...this.registry.keyspaces]
      // Even one that has issued nothing, since it may be refusing every call.
      .filter(([name]) => (only ?? name) === name)
      .map(([name, { issued, issuer }]) => ({
        keyspace: name,
        rate: issued.perSecond(),
        inHand: `${issuer.segments?.inHand ?? 0}`,
      }));
    return { health: this.health(), traffic };
  }

  /** Without usage. */
  describe(definition: Definition): Keyspace__Output {
    const { settings, retired = false } = definition;
    const owners =
      settings.spread === 'all'
        ? []
        : this.cluster.membership.ring.owners(settings.name, spreadOf(definition));
    const detached = settings.counter === undefined ? undefined : (definition.detached ?? false);
    return { spec: settings, retired, detached, owners: owners.map(({ name }) => name), usage: null };
  }

  async keyspace(name: string): Promise<Keyspace__Output> {
    const definition = await this.cluster.catalogue.find(name);
    const reports = await this.gather(this.cluster.membership.ring.members, name);
    return { ...this.describe(definition), usage: usageOf(await this.forecaster.ofOne(definition, reports)) };
  }

  async status(): Promise<GetStatusResponse__Output> {
    const { guard, membership, catalogue, time } = this.cluster;
    const { ring } = membership;
    const reports = await this.gather(ring.members);
    const shares = ring.shares();
    const members = ring.members.map(({ name, address, weight }, i) => {
      return { name, address, weight, share: shares[i] as number, health: reports[i]?.health ?? null };
    });
    const forecasts = await this.forecaster.ofMany(reports);
    // Without a sound store every read fails, and the member's own problem says that better.
    const unread =
      guard.store.session === 0 || guard.frozen ? [] : forecasts.filter(({ failure }) => failure);
    return {
      clusterId: guard.latest.clusterId,
      standalone: this.standalone,
      members,
      keyspaces: forecasts
        .slice(0, LISTED_KEYSPACES)
        .map((forecast) => ({ ...this.describe(forecast.definition), usage: usageOf(forecast) })),
      keyspaceCount: catalogue.size,
      problems: [
        ...members.flatMap(problemsOf),
        ...failuresOf(unread),
        ...endingsOf(forecasts, time.safeMs()),
      ],
    };
  }

  /** Of the keyspaces that `status` examines. */
  async forecasts(): Promise<Forecast[]> {
    return this.forecaster.ofMany(await this.gather(this.cluster.membership.ring.members));
  }

  private gather(members: readonly Member[], keyspace?: string): Promise<Reports> {
    return inBatches(members, async (member) =>
      this.cluster.membership.isSelf(member)
        ? this.report(keyspace)
        : this.peers.report(member, keyspace).catch(() => undefined),
    );
  }
}

/** Follows the name of the first of `items`. */
const andMore = ({ length }: readonly unknown[]): string =>
  length > 1 ? ` and ${plural(length - 1, 'other')}` : '';

function failuresOf(unread: readonly Forecast[]): string[] {
  return unread
    .slice(0, 1)
    .map(
      ({ definition, failure }) =>
        `keyspace ${quote(definition.settings.name)}${andMore(unread)} could not be read: ${failure}`,
    );
}

function endingsOf(forecasts: readonly Forecast[], nowMs: number): string[] {
  return forecasts
    .filter(({ runsOutMs }) => runsOutMs < nowMs + WARNING_MS)
    .sort((a, b) => a.runsOutMs - b.runsOutMs)
    .slice(0, LISTED_KEYSPACES)
    .map(({ definition, runsOutMs }) => {
      const state = runsOutMs <= nowMs ? 'has run out' : `runs out at ${new Date(runsOutMs).toISOString()}`;
      return `keyspace ${quote(definition.settings.name)} ${state}`;
    });
}

function problemsOf({ name, address, health }: Member__Output): string[] {
  if (!health) return [`${name} does not answer at ${address}`];
  if (health.frozen) return [`${name} is frozen: ${health.frozen}`];
  const lacking = health.pools.filter(({ workerIds }) => workerIds.length === 0);
  return [
    !health.storeConnected && `${name} has no connection to the store`,
    Math.abs(health.clockSkewSeconds) * 1000 > MAX_SKEW_MS &&
      `${name}'s clock is ${Math.round(health.clockSkewSeconds)} s from the store's`,
    lacking[0] &&
      `${name} has no worker ID of ${lacking[0].pool}${andMore(lacking)}, and uses the fallback counter`,
    !health.ready && `${name} is not ready`,
  ].filter((problem) => typeof problem === 'string');
}
