import type { GetStatusResponse__Output } from '../client/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../client/generated/idmint/v1/Keyspace';
import type { Member__Output } from '../client/generated/idmint/v1/Member';
import type { NodeHealth__Output } from '../client/generated/idmint/v1/NodeHealth';
import type { Usage__Output } from '../client/generated/idmint/v1/Usage';
import type { ClusterContext } from '../cluster/context';
import type { Member } from '../cluster/membership';
import { inBatches } from '../cluster/records';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { quote } from '../core/errors';
import { type Definition, spreadOf } from '../core/keyspace';
import { END_OF_TIME_MS } from '../core/limits';
import type { Outlook } from '../issuers/issuer';
import type { Registry } from '../issuers/registry';
import type { Minter } from './minter';
import type { Peers, Report } from './peers';

const LISTED_KEYSPACES = 100;
/** A keyspace that runs out sooner needs attention. */
const WARNING_MS = 30 * 86_400_000;

interface Traffic {
  readonly rate: number;
  readonly inHand: bigint;
}
const NO_TRAFFIC: Traffic = { rate: 0, inHand: 0n };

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

  health(): NodeHealth__Output {
    const { env, guard, time } = this.cluster;
    const pools = [...this.registry.generators.values()].map(({ pool }) => pool);
    let autonomySeconds = Number.POSITIVE_INFINITY;
    for (const pool of pools)
      autonomySeconds = Math.min(autonomySeconds, Math.max(0, pool.remainingMs() / 1000));
    for (const { keeps, issuer, issued } of this.registry.keyspaces.values()) {
      // One that is used up would stop with the store as well.
      if (!keeps || !issuer.segments?.left || issued.total === 0) continue;
      autonomySeconds = Math.min(autonomySeconds, Number(issuer.segments.inHand) / issued.perSecond() || 0);
    }
    return {
      ready: this.ready,
      storeConnected: guard.store.session !== 0,
      frozen: guard.frozen,
      clockSkewSeconds: Math.round(time.skewMs) / 1000,
      autonomySeconds: Number.isFinite(autonomySeconds) ? Math.floor(autonomySeconds) : undefined,
      pools: pools.map(({ format, leases }) => ({
        pool: format.key,
        workerIds: leases.map(({ worker }) => worker),
      })),
      uptimeSeconds: Math.floor((env.clock.monotonicMs() - this.startedMs) / 1000),
    };
  }

  report(only?: string): Report {
    const traffic = [...this.registry.keyspaces]
      .filter(([name, { issued }]) => issued.total > 0 && (only ?? name) === name)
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
    return {
      ...this.describe(definition),
      usage: await this.usage(definition, traffic.get(name) ?? NO_TRAFFIC),
    };
  }

  async status(): Promise<GetStatusResponse__Output> {
    const { guard, membership, catalogue, time } = this.cluster;
    const { ring } = membership;
    const reports = await this.gather(ring.members);
    const shares = ring.shares();
    const members = ring.members.map(({ name, address, weight }, i) => {
      return { name, address, weight, share: shares[i] as number, health: reports[i]?.health ?? null };
    });
    const traffic = sumTraffic(reports);
    const trafficOf = ({ settings }: Definition): Traffic => traffic.get(settings.name) ?? NO_TRAFFIC;
    const all = catalogue.all();
    all.sort((a, b) => trafficOf(b).rate - trafficOf(a).rate || (a.settings.name < b.settings.name ? -1 : 1));
    // Those that are in use may run out, listed or not.
    const examined = await inBatches(
      all.slice(0, Math.max(LISTED_KEYSPACES, traffic.size)),
      async (definition) => {
        return { ...this.describe(definition), usage: await this.usage(definition, trafficOf(definition)) };
      },
    );
    const ending = examined.filter(
      ({ usage }) => Date.parse(usage.runsOut ?? '') < time.safeMs() + WARNING_MS,
    );
    return {
      clusterId: guard.latest.clusterId,
      standalone: this.standalone,
      members,
      keyspaces: examined.slice(0, LISTED_KEYSPACES),
      keyspaceCount: all.length,
      problems: [
        ...members.flatMap(problemsOf),
        ...ending.slice(0, LISTED_KEYSPACES).map(({ spec, usage }) => {
          const state = usage.left === '0' ? 'has run out' : `runs out at ${usage.runsOut}`;
          return `keyspace ${quote(spec?.name ?? '')} ${state}`;
        }),
      ],
    };
  }

  private async usage(definition: Definition, traffic: Traffic): Promise<Usage__Output> {
    const { rate, inHand } = traffic;
    if (definition.retired) return { rate: 0 };
    // The store may be out of reach, which is when the rest matters most.
    const outlook: Outlook = await this.registry
      .open(definition)
      .issuer.outlook()
      .catch(() => ({}));
    const endMs = runsOutMs(outlook, traffic, this.cluster.time.safeMs());
    return {
      rate,
      left: outlook.left === undefined ? undefined : `${outlook.left + inHand}`,
      runsOut: endMs <= END_OF_TIME_MS - 86_400_000 ? new Date(endMs).toISOString() : undefined,
    };
  }

  private gather(members: readonly Member[], keyspace?: string): Promise<(Report | undefined)[]> {
    return inBatches(members, async (member) =>
      this.cluster.membership.isSelf(member)
        ? this.report(keyspace)
        : this.peers.report(member, keyspace).catch(() => undefined),
    );
  }
}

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
  return [
    !health.storeConnected && `${name} has no connection to the store`,
    Math.abs(health.clockSkewSeconds) * 1000 > MAX_SKEW_MS &&
      `${name}'s clock is ${Math.round(health.clockSkewSeconds)} s from the store's`,
    ...health.pools.map(
      ({ pool, workerIds }) =>
        workerIds.length === 0 && `${name} has no worker ID of ${pool}, and uses the fallback counter`,
    ),
    !health.ready && `${name} is not ready`,
  ].filter((problem) => problem !== false);
}
