import { inBatches, within } from '../base/async';
import { quote } from '../base/errors';
import { plural } from '../base/wording';
import type { Member } from '../cluster/membership';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { type Definition, spreadOf } from '../formats/definition';
import type { IdNode } from '../node/id-node';
import type { GetStatusResponse__Output } from '../protocol/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../protocol/generated/idmint/v1/Keyspace';
import type { Member__Output } from '../protocol/generated/idmint/v1/Member';
import type { NodeHealth__Output } from '../protocol/generated/idmint/v1/NodeHealth';
import { type Forecast, Forecaster, LISTED_KEYSPACES, type Reports, roomUsed, usageOf } from './forecaster';
import type { Report, Reporters } from './report';
import { WARNING_MS } from './status-view';

/** This is well below the time that a peer waits for a report. */
const CLAIM_WAIT_MS = 1_000;
/** A keyspace that has used this share of its room for scopes or receipts needs attention. */
const WARNING_SHARE = 0.8;

/** Says how this node, a keyspace or the whole cluster is doing. */
export class Inspector {
  private readonly startedMs: number;
  private readonly forecaster: Forecaster;

  constructor(
    private readonly node: IdNode,
    private readonly reporters: Reporters,
  ) {
    this.startedMs = node.env.clock.monotonicMs();
    this.forecaster = new Forecaster(node);
  }

  /** The time until the first worker ID or segment would run out without the store. Nothing if none would. */
  autonomySeconds(includes: (definition: Definition) => boolean = () => true): number | undefined {
    let seconds = Number.POSITIVE_INFINITY;
    for (const pool of this.node.generators.pools())
      seconds = Math.min(seconds, Math.max(0, pool.remainingMs() / 1000));
    for (const { definition, mayPrefetch, issuer, issued } of this.node.registry.keyspaces.values()) {
      if (!includes(definition)) continue;
      // A keyspace that is used up is skipped, because it would stop even with the store.
      if (!mayPrefetch || !issuer.segments?.left || issued.total === 0) continue;
      // Add 1, because only the call after the last ID fails. In an idle keyspace that call is far off.
      seconds = Math.min(seconds, (issuer.segments.reservedCount + 1) / issued.perSecond());
    }
    return Number.isFinite(seconds) ? Math.floor(seconds) : undefined;
  }

  health(): NodeHealth__Output {
    const { env, store, fence, time } = this.node;
    const pools = this.node.generators.pools();
    return {
      ready: this.node.ready,
      storeConnected: store.session !== 0,
      frozen: fence.frozen,
      journalProblem: this.journalProblem(),
      // A node that started on an empty store has no skew yet.
      clockSkewSeconds: Math.round(time.skewMs || 0) / 1000,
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
    const claims = this.node.generators
      .pools()
      .filter((pool) => pool.leases.length === 0)
      .map((pool) => pool.tending.settled());
    await within(this.node.env.clock, CLAIM_WAIT_MS, Promise.all(claims)).catch(() => undefined);
    const traffic = [...this.node.registry.keyspaces]
      // A keyspace that has issued nothing is reported too, because it may be refusing every call.
      .filter(([name]) => (only ?? name) === name)
      .map(([name, { issued, issuer }]) => ({
        keyspace: name,
        rate: issued.perSecond(),
        inHand: `${issuer.segments?.reservedCount ?? 0}`,
      }));
    return { health: this.health(), traffic };
  }

  /** Describes a keyspace, without its usage. */
  describe(definition: Definition): Keyspace__Output {
    const { settings, retired = false } = definition;
    const owners =
      settings.spread === 'all' ? [] : this.node.membership.ring.owners(settings.name, spreadOf(definition));
    const detached = settings.counter === undefined ? undefined : (definition.detached ?? false);
    return { spec: settings, retired, detached, owners: owners.map(({ name }) => name), usage: null };
  }

  async keyspace(name: string): Promise<Keyspace__Output> {
    const definition = await this.node.catalogue.find(name);
    const reports = await this.gather(this.node.membership.ring.members, name);
    return { ...this.describe(definition), usage: usageOf(await this.forecaster.ofOne(definition, reports)) };
  }

  async status(): Promise<GetStatusResponse__Output> {
    const { store, fence, membership, catalogue, time } = this.node;
    const { ring } = membership;
    const reports = await this.gather(ring.members);
    const shares = ring.shares();
    const members = ring.members.map(({ name, address, weight }, i) => {
      return { name, address, weight, share: shares[i] as number, health: reports[i]?.health ?? null };
    });
    // A node that started on an empty store knows no members.
    if (members.length === 0) members.push({ ...membership.self, share: 0, health: this.health() });
    const forecasts = await this.forecaster.ofMany(reports);
    // If the store is disconnected or frozen, every read fails. The member's own problem explains that better.
    const unread = store.session === 0 || fence.frozen ? [] : forecasts.filter(({ failure }) => failure);
    return {
      clusterId: fence.cluster.clusterId,
      standalone: this.node.standalone,
      members,
      keyspaces: forecasts
        .slice(0, LISTED_KEYSPACES)
        .map((forecast) => ({ ...this.describe(forecast.definition), usage: usageOf(forecast) })),
      keyspaceCount: catalogue.size,
      problems: [
        ...members.flatMap(problemsOf),
        ...damageOf(catalogue.damagedNames().sort()),
        ...failuresOf(unread),
        ...endingsOf(forecasts, time.safeMs()),
        ...crowdingsOf(forecasts),
      ],
    };
  }

  /** The forecasts of the keyspaces that `status` examines. */
  async forecasts(): Promise<Forecast[]> {
    return this.forecaster.ofMany(await this.gather(this.node.membership.ring.members));
  }

  journalProblem(): string | undefined {
    const { fence, keeper } = this.node;
    const lacks = fence.journal?.state.copy?.lacks;
    const copy = keeper?.failure ?? (lacks && `it lacks ${lacks}`);
    return fence.journal?.failure ?? (copy && `its journal has no recent and whole full copy: ${copy}`);
  }

  private gather(members: readonly Member[], keyspace?: string): Promise<Reports> {
    return inBatches(members, async (member) =>
      this.node.membership.isSelf(member)
        ? this.report(keyspace)
        : this.reporters.report(member, keyspace).catch(() => undefined),
    );
  }
}

/** A text such as " and 2 others", to put after the name of the first item. */
const andMore = ({ length }: readonly unknown[]): string =>
  length > 1 ? ` and ${plural(length - 1, 'other')}` : '';

function damageOf(names: readonly string[]): string[] {
  return names
    .slice(0, 1)
    .map(
      (name) =>
        `the definition of keyspace ${quote(name)}${andMore(names)} is damaged; recover with idmint restore`,
    );
}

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

function crowdingsOf(forecasts: readonly Forecast[]): string[] {
  return forecasts
    .flatMap((forecast) => {
      const { name } = forecast.definition.settings;
      const { scopes = 0, receipts = 0 } = roomUsed(forecast);
      const problem = (used: number, what: string, flag: string): string[] =>
        used < WARNING_SHARE
          ? []
          : [
              `keyspace ${quote(name)} has used ${Math.floor(used * 100)}% of its room for ${what}; raise it with: idmint keyspace update ${name} ${flag}`,
            ];
      return [
        ...problem(scopes, 'scopes', '--max-scopes N'),
        ...problem(receipts, 'receipts', '--receipt-room MIB'),
      ];
    })
    .slice(0, LISTED_KEYSPACES);
}

function problemsOf({ name, address, health }: Member__Output): string[] {
  if (!health) return [`${name} does not answer at ${address}`];
  if (health.frozen) return [`${name} is frozen: ${health.frozen}`];
  const lacking = health.pools.filter(({ workerIds }) => workerIds.length === 0);
  return [
    health.journalProblem !== undefined && `${name}: ${health.journalProblem}`,
    !health.storeConnected && `${name} has no connection to the store`,
    Math.abs(health.clockSkewSeconds) * 1000 > MAX_SKEW_MS &&
      `${name}'s clock is ${Math.round(health.clockSkewSeconds)} s from the store's`,
    lacking[0] &&
      `${name} has no worker ID of ${lacking[0].pool}${andMore(lacking)}, and uses the fallback counter`,
    !health.ready && `${name} is not ready`,
  ].filter((problem) => typeof problem === 'string');
}
