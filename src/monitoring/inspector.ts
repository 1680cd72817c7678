import { inBatches, within } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import type { Member } from '../cluster/membership';
import { type Definition, spreadOf } from '../formats/definition';
import type { IdNode } from '../node/id-node';
import type { GetStatusResponse__Output } from '../protocol/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../protocol/generated/idmint/v1/Keyspace';
import type { NodeHealth__Output } from '../protocol/generated/idmint/v1/NodeHealth';
import { CallerCounts, REPORTED_CALLERS, sumCallers } from './caller-counts';
import { type Forecast, usageOf } from './forecast';
import { Forecaster } from './forecaster';
import { damage, failures, nearLimit, shortages, shortagesOf, stoppage } from './keyspace-problems';
import { memberProblems, missingProblems } from './member-problems';
import type { Report, Reporters } from './report';
import { hasStopped } from './stopped';
import { sumTraffic, type Traffic, TrafficMeters } from './traffic';

/** This is well below the time that a peer waits for a report. */
const CLAIM_WAIT_MS = 1_000;
/** A silent store must not delay the status. The last known missing members are shown instead. */
const ATTENDANCE_WAIT_MS = 2_000;
/** A meter spreads its events evenly over the time between two readings, so that time must be short. */
const READ_METERS_MS = 30_000;

/** Which keyspaces a status lists. Its problems always cover all of them. */
export interface Listing {
  includes(definition: Definition): boolean;
  readonly skip: number;
  readonly most: number;
}
const FIRST_HUNDRED: Listing = { includes: () => true, skip: 0, most: 100 };

/** What the members have answered. */
interface Gathered {
  /** One for each member; nothing for a member that did not answer. */
  readonly reports: readonly (Report | undefined)[];
  readonly traffic: ReadonlyMap<string, Traffic>;
  isStopped(definition: Definition): boolean;
}

/** Says how this node, a keyspace or the whole cluster is doing. */
export class Inspector {
  private readonly startedMs: number;
  private readonly forecaster: Forecaster;
  private readonly meters: TrafficMeters;

  constructor(
    private readonly node: IdNode,
    private readonly reporters: Reporters,
    readonly callers = new CallerCounts(node.env.clock),
  ) {
    this.startedMs = node.env.clock.monotonicMs();
    this.forecaster = new Forecaster(node);
    this.meters = new TrafficMeters(node);
    node.membership.onChange(() => callers.restartRates());
    new BackgroundTask(node.env, 'read the meters', async () => {
      // The results are not needed. Reading a meter is what brings its rate up to date.
      this.meters.report();
      callers.busiest(0);
      return node.lifecycle.phase === 'stopped' ? Number.POSITIVE_INFINITY : READ_METERS_MS;
    }).kick();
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
      pools: pools.map((pool) => ({
        pool: pool.format.key,
        // In an outage, a node keeps leases whose time has run out.
        workerIds: pool.remainingMs() > 0 ? pool.leases.map(({ worker }) => worker) : [],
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
    const traffic = this.meters.report(only);
    const callers = only === undefined ? this.callers.busiest(REPORTED_CALLERS) : [];
    return { health: this.health(), traffic, callers };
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
    const { env, catalogue, membership } = this.node;
    const definition = await catalogue.find(name);
    const gathered = await this.gather(membership.ring.members, name);
    const [forecast] = await this.forecaster.of([definition], gathered.traffic, env.clock.monotonicMs());
    return this.withUsage(forecast as Forecast, gathered);
  }

  async status(listing = FIRST_HUNDRED): Promise<GetStatusResponse__Output> {
    const { env, store, fence, membership, attendance, catalogue, time, standalone } = this.node;
    const startMs = env.clock.monotonicMs();
    if (attendance && store.session !== 0)
      await within(env.clock, ATTENDANCE_WAIT_MS, attendance.checking.run()).catch(() => undefined);
    const { ring } = membership;
    const missing = attendance?.missing() ?? [];
    const gathered = await this.gather(ring.members);
    const { reports } = gathered;
    const shares = ring.shares();
    const members = ring.members.map(({ name, address, weight }, i) => {
      return { name, address, weight, share: shares[i] as number, health: reports[i]?.health ?? null };
    });
    // A node that started on an empty store knows no members.
    if (members.length === 0) members.push({ ...membership.self, share: 0, health: this.health() });
    const { forecasts, listed } = await this.rankedForecasts(gathered, listing, startMs);
    const stopped = forecasts.map(({ definition }) => definition).filter(gathered.isStopped);
    const nowMs = time.safeMs();
    return {
      clusterId: fence.cluster.clusterId,
      standalone,
      members,
      missingMembers: missing.map(({ name, address, missingSinceMs }) => {
        return { name, address, since: new Date(missingSinceMs).toISOString() };
      }),
      keyspaces: listed.map((forecast) => this.withUsage(forecast, gathered)),
      keyspaceCount: catalogue.size,
      rate: forecasts.reduce((sum, { rate }) => sum + rate, 0),
      callers: sumCallers(reports.flatMap((report) => report?.callers ?? [])),
      problems: [
        ...memberProblems(members, standalone),
        // A freeze stops all keyspaces, and its own problem says so.
        ...(fence.frozen || standalone ? [] : stoppage(stopped.map(({ settings }) => settings.name))),
        ...missingProblems(missing, nowMs),
        ...damage(catalogue.damagedNames().sort()),
        // If the store is disconnected or frozen, every read fails. The member's own problem explains that better.
        ...(store.session === 0 || fence.frozen ? [] : failures(forecasts)),
        ...shortages(forecasts, nowMs),
        ...nearLimit(catalogue.size, catalogue.limit),
      ],
    };
  }

  /** The forecasts of all keyspaces. */
  async forecasts(): Promise<Forecast[]> {
    return this.forecaster.ofAll((await this.gather(this.node.membership.ring.members)).traffic);
  }

  /** The forecasts of some keyspaces, from counters that are read now. */
  async forecastsOf(definitions: readonly Definition[]): Promise<Forecast[]> {
    if (definitions.length === 0) return [];
    const { traffic } = await this.gather(this.node.membership.ring.members);
    return this.forecaster.of(definitions, traffic, this.node.env.clock.monotonicMs());
  }

  /** Those that need attention come first, and then the busiest. The listed ones are read after `startMs`. */
  private async rankedForecasts(
    { traffic, isStopped }: Gathered,
    { includes, skip, most }: Listing,
    startMs: number,
  ): Promise<{ forecasts: Forecast[]; listed: Forecast[] }> {
    const all = await this.forecaster.ofAll(traffic);
    const nowMs = this.node.time.safeMs();
    // An outage stops every idle counter, and those must not push the busy keyspaces off the list.
    const troubled = new Set(
      all.filter((one) => (one.rate > 0 && isStopped(one.definition)) || shortagesOf(one, nowMs).length > 0),
    );
    all.sort(
      (a, b) =>
        Number(troubled.has(b)) - Number(troubled.has(a)) ||
        b.rate - a.rate ||
        (a.definition.settings.name < b.definition.settings.name ? -1 : 1),
    );
    const chosen = all.filter(({ definition }) => includes(definition)).slice(skip, skip + most);
    const readable = chosen.filter(({ failure }) => !failure).map(({ definition }) => definition);
    const fresh = new Map(
      (await this.forecaster.of(readable, traffic, startMs)).map((one) => [one.definition, one]),
    );
    const latest = (forecast: Forecast): Forecast => fresh.get(forecast.definition) ?? forecast;
    return { forecasts: all.map(latest), listed: chosen.map(latest) };
  }

  private withUsage(forecast: Forecast, { isStopped }: Gathered): Keyspace__Output {
    const stopped = isStopped(forecast.definition) || undefined;
    const runningOut = shortagesOf(forecast, this.node.time.safeMs()).length > 0 || undefined;
    return { ...this.describe(forecast.definition), usage: { ...usageOf(forecast), stopped, runningOut } };
  }

  journalProblem(): string | undefined {
    const { fence, keeper } = this.node;
    const lacks = fence.journal?.state.copy?.lacks;
    const copy = keeper?.failure ?? (lacks && `it lacks ${lacks}`);
    return (
      fence.journal?.failure ?? (copy && `the full copy in its journal is out of date or incomplete: ${copy}`)
    );
  }

  private async gather(members: readonly Member[], keyspace?: string): Promise<Gathered> {
    const reports = await inBatches(members, async (member) =>
      this.node.membership.isSelf(member)
        ? this.report(keyspace)
        : this.reporters.report(member, keyspace).catch(() => undefined),
    );
    const healths = reports.flatMap((report) => report?.health ?? []);
    const traffic = sumTraffic(reports.flatMap((report) => report?.traffic ?? []));
    const isStopped = (definition: Definition): boolean =>
      hasStopped(definition, healths, traffic.get(definition.settings.name));
    return { reports, traffic, isStopped };
  }
}
