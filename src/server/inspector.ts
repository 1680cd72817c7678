import type { GetStatusResponse__Output } from '../client/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../client/generated/idmint/v1/Keyspace';
import type { Member__Output } from '../client/generated/idmint/v1/Member';
import type { NodeHealth__Output } from '../client/generated/idmint/v1/NodeHealth';
import type { Usage__Output } from '../client/generated/idmint/v1/Usage';
import type { ClusterContext } from '../cluster/context';
import type { Member } from '../cluster/membership';
import { inBatches } from '../cluster/records';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { messageOf, quote } from '../core/errors';
import { type Definition, spreadOf } from '../core/keyspace';
import { END_OF_TIME_MS } from '../core/limits';
import { plural } from '../core/wording';
import type { Outlook } from '../issuers/issuer';
import type { Registry } from '../issuers/registry';
import type { Minter } from './minter';
import type { Peers, Report } from './peers';

const LISTED_KEYSPACES = 100;
/** A keyspace that runs out sooner needs attention. */
const WARNING_MS = 90 * 86_400_000;
/** A silent store must not hold up the status that would say so. */
const READ_TIMEOUT_MS = 2_000;

interface Traffic {
  readonly rate: number;
  readonly inHand: bigint;
}
const NO_TRAFFIC: Traffic = { rate: 0, inHand: 0n };

export interface Forecast {
  readonly name: string;
  readonly rate: number;
  /** Reserved or not, if they are counted. */
  readonly left?: bigint;
  /** Infinity for never. */
  readonly runsOutMs: number;
  /** Why its counter could not be read. */
  readonly failure?: string;
}

/** When a keyspace runs out at this rate, or its time field ends; Infinity for never. */
export function runsOutMs(
  { left, renewsMs, endsMs }: Outlook,
  { rate, inHand }: Traffic,
  nowMs: number,
): number {
  const never = Number.POSITIVE_INFINITY;
  const emptyMs =
    left === undefined ? never : left + inHand === 0n ? nowMs : nowMs + (1000 * Number(left + inHand)) / rate;
  return Math.min(emptyMs < (renewsMs ?? never) ? emptyMs : never, endsMs ?? never);
}

/** Says how this node, a keyspace or the whole cluster is doing. It changes nothing. */
export class Inspector {
  private readonly startedMs: number;

  constructor(
    private readonly cluster: ClusterContext,
    private readonly registry: Registry,
    private readonly minter: Minter,
    private readonly peers: Peers,
    private readonly standalone: boolean,
  ) {
    this.startedMs = cluster.env.clock.monotonicMs();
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
  autonomySeconds(): number | undefined {
    let seconds = Number.POSITIVE_INFINITY;
    for (const { pool } of this.registry.generators.values())
      seconds = Math.min(seconds, Math.max(0, pool.remainingMs() / 1000));
    for (const { keeps, issuer, issued } of this.registry.keyspaces.values()) {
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

  report(only?: string): Report {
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
    return { spec: settings, retired, owners: owners.map(({ name }) => name), usage: null };
  }

  async keyspace(name: string): Promise<Keyspace__Output> {
    const definition = await this.cluster.catalogue.find(name);
    const traffic = sumTraffic(await this.gather(this.cluster.membership.ring.members, name));
    return { ...this.describe(definition), usage: usageOf(await this.forecast(definition, traffic)) };
  }

  async status(): Promise<GetStatusResponse__Output> {
    const { guard, membership, catalogue, time } = this.cluster;
    const { ring } = membership;
    const reports = await this.gather(ring.members);
    const shares = ring.shares();
    const members = ring.members.map(({ name, address, weight }, i) => {
      return { name, address, weight, share: shares[i] as number, health: reports[i]?.health ?? null };
    });
    const examined = await this.examine(reports);
    const warnings = examined
      .map(({ forecast }) => forecast)
      .filter(({ runsOutMs }) => runsOutMs < time.safeMs() + WARNING_MS)
      .sort((a, b) => a.runsOutMs - b.runsOutMs)
      .map((forecast) => {
        const gone = forecast.runsOutMs <= time.safeMs();
        return `keyspace ${quote(forecast.name)} ${gone ? 'has run out' : `runs out at ${usageOf(forecast).runsOut}`}`;
      });
    const unread = examined.map(({ forecast }) => forecast).filter(({ failure }) => failure);
    // A member's own problem says it better.
    if (unread[0] && guard.store.session !== 0 && !guard.frozen)
      warnings.unshift(
        `keyspace ${quote(unread[0].name)}${andMore(unread)} could not be read: ${unread[0].failure}`,
      );
    return {
      clusterId: guard.latest.clusterId,
      standalone: this.standalone,
      members,
      keyspaces: examined
        .slice(0, LISTED_KEYSPACES)
        .map(({ definition, forecast }) => ({ ...this.describe(definition), usage: usageOf(forecast) })),
      keyspaceCount: catalogue.all().length,
      problems: [...members.flatMap(problemsOf), ...warnings.slice(0, LISTED_KEYSPACES)],
    };
  }

  /** Of the keyspaces that `status` examines. */
  async forecasts(): Promise<Forecast[]> {
    const examined = await this.examine(await this.gather(this.cluster.membership.ring.members));
    return examined.map(({ forecast }) => forecast);
  }

  /** The busiest first: enough to fill a list, all that are in use, and one of each Snowflake timeline. */
  private examine(
    reports: readonly (Report | undefined)[],
  ): Promise<{ definition: Definition; forecast: Forecast }[]> {
    const traffic = sumTraffic(reports);
    const rateOf = ({ settings }: Definition): number => traffic.get(settings.name)?.rate ?? 0;
    const timelines = new Set<string>();
    const chosen = this.cluster.catalogue
      .all()
      .sort((a, b) => rateOf(b) - rateOf(a) || (a.settings.name < b.settings.name ? -1 : 1))
      .filter(({ settings: { name, layout, epoch, tick }, retired }, index) => {
        const timeline = [layout, epoch, tick].join();
        const first = layout !== undefined && !retired && !timelines.has(timeline);
        if (first) timelines.add(timeline);
        return first || index < LISTED_KEYSPACES || traffic.has(name);
      });
    return inBatches(chosen, async (definition) => ({
      definition,
      forecast: await this.forecast(definition, traffic),
    }));
  }

  /** Never rejects: the store may be out of reach, which is when the rest matters most. */
  private async forecast(definition: Definition, all: ReadonlyMap<string, Traffic>): Promise<Forecast> {
    const { name } = definition.settings;
    const traffic = all.get(name) ?? NO_TRAFFIC;
    const unknown = { name, rate: traffic.rate, runsOutMs: Number.POSITIVE_INFINITY };
    if (definition.retired) return { ...unknown, rate: 0 };
    try {
      const outlook = await this.outlookOf(name);
      return {
        ...unknown,
        left: outlook.left === undefined ? undefined : outlook.left + traffic.inHand,
        runsOutMs: runsOutMs(outlook, traffic, this.cluster.time.safeMs()),
      };
    } catch (error) {
      return { ...unknown, failure: messageOf(error) };
    }
  }

  private outlookOf(name: string): Promise<Outlook> {
    const { env, guard, catalogue } = this.cluster;
    // A store that lost writes would show more IDs left than there are.
    guard.refuseIfFrozen();
    // Looked up afresh: an issuer must never be made from a definition that a restore has replaced.
    const outlook = this.registry.open(catalogue.require(name)).issuer.outlook();
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(new Error(`no answer within ${READ_TIMEOUT_MS / 1000} s`));
      outlook.then(resolve, reject).finally(env.clock.after(READ_TIMEOUT_MS, giveUp, true));
    });
  }

  private gather(members: readonly Member[], keyspace?: string): Promise<(Report | undefined)[]> {
    return inBatches(members, async (member) =>
      this.cluster.membership.isSelf(member)
        ? this.report(keyspace)
        : this.peers.report(member, keyspace).catch(() => undefined),
    );
  }
}

function usageOf({ rate, left, runsOutMs }: Forecast): Usage__Output {
  const foreseeable = runsOutMs <= END_OF_TIME_MS - 86_400_000;
  return {
    rate,
    left: left?.toString(),
    runsOut: foreseeable ? new Date(runsOutMs).toISOString() : undefined,
  };
}

/** Follows the name of the first of `items`. */
const andMore = ({ length }: readonly unknown[]): string =>
  length > 1 ? ` and ${plural(length - 1, 'other')}` : '';

function sumTraffic(reports: readonly (Report | undefined)[]): Map<string, Traffic> {
  const sums = new Map<string, Traffic>();
  for (const { keyspace, rate, inHand } of reports.flatMap((report) => report?.traffic ?? [])) {
    const sum = sums.get(keyspace) ?? NO_TRAFFIC;
    sums.set(keyspace, { rate: sum.rate + rate, inHand: sum.inHand + BigInt(inHand) });
  }
  return sums;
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
