import { backoffMs, systemRandom } from '../base/environment';
import { IdmintError, toIdmintError } from '../base/errors';
import type { DiscoverResponse__Output } from '../protocol/generated/idmint/v1/DiscoverResponse';
import type { IdServiceClient } from '../protocol/generated/idmint/v1/IdService';
import type { Topology__Output } from '../protocol/generated/idmint/v1/Topology';
import { olderGeneration } from '../protocol/generations';
import { CLUSTER_HEADER, GENERATION_HEADER } from '../protocol/headers';
import { type ConnectionOptions, metadataOf, serversOf, type UnaryCall } from './connection';
import { Departures } from './departures';
import { Link } from './link';

/** A client tries at most this many owners of a keyspace, or members in a search, so that it opens few connections. */
const MAX_PROBED = 3;
/** Only this many routes are looked up at once, so that the look-ups do not delay the first use of many keyspaces. */
const MAX_REFRESHING = 4;

export type KeyspaceFacts = DiscoverResponse__Output;

export interface Route {
  readonly facts: KeyspaceFacts;
  /**
   * These two are copied from `facts`.
   * Each call reads them, and with many keyspaces each object visited is a cache miss.
   */
  readonly strict: boolean;
  version: string | undefined;
  /** In this client's order of preference. Routes with the same owners share one list. */
  owners: readonly Link[];
}

/**
 * Picks the node for each try. Requests go only to nodes that have answered as members of this cluster:
 * an advertised address may be out of reach from here, or lead somewhere else.
 */
export class Router {
  /** The links to the addresses in the `servers` option. */
  private readonly seeds: readonly Link[];
  /** The links to the addresses that the members advertise. */
  private members: readonly Link[] = [];
  private readonly links = new Map<string, Link>();
  private readonly departures = new Departures();
  private readonly routes = new Map<string, Route>();
  private readonly ownerLists = new Map<string, readonly Link[]>();
  private readonly discovering = new Map<string, Promise<KeyspaceFacts>>();
  /** Spreads clients over the owners. */
  private readonly preference = systemRandom.fraction();
  private clusterId?: string;
  /** The newest generation of that cluster that any node has reported. */
  private generation = 0;
  private searching?: Promise<Link>;
  private searches = 0;
  private closed?: IdmintError;

  constructor(
    private readonly options: ConnectionOptions,
    private readonly waitForReady: boolean,
    /** It is called before any answer of the new generation is used. */
    private readonly onNewGeneration: () => void,
  ) {
    this.seeds = serversOf(options).map((address) => this.linkTo(address));
  }

  /** Tries a unary call once: on the keyspace's owner if that is known, and otherwise on any node. */
  async unary<Response>(
    call: (stub: IdServiceClient) => UnaryCall<Response>,
    keyspace = '',
  ): Promise<Response> {
    const link = this.pick(this.routes.get(keyspace)) ?? (await this.search());
    return link.unary(call).catch((error: unknown) => Promise.reject(this.blame(link, error)));
  }

  /** How long to wait before another try, or `undefined` if a retry cannot help. */
  readonly retryDelayMs = (failure: IdmintError, attempt: number): number | undefined => {
    const delayMs = backoffMs(systemRandom, attempt, 4, 400);
    // Back off as well. Otherwise all waiting calls would retry together whenever the rate allows one of them.
    if (failure.retryAfterMs) return Math.max(failure.retryAfterMs, delayMs);
    if (failure.code !== 'UNAVAILABLE') return undefined;
    const noneAnswered = this.clusterId === undefined && failure.reason === 'NODE_UNREACHABLE';
    if (noneAnswered && !this.waitForReady && attempt + 1 >= this.seeds.length) return undefined;
    return delayMs;
  };

  routeOf(keyspace: string): Route | undefined {
    return this.routes.get(keyspace);
  }

  /** Asks once for the keyspace's facts and route. Callers who ask meanwhile share the request. */
  discover(keyspace: string, via?: Link): Promise<KeyspaceFacts> {
    const call =
      (stub: IdServiceClient): UnaryCall<KeyspaceFacts> =>
      (metadata, options, done) =>
        stub.discover({ keyspace }, metadata, options, done);
    const ask = async (): Promise<KeyspaceFacts> =>
      this.learn(keyspace, await (via ? via.unary(call) : this.unary(call)));
    const asking = this.discovering.get(keyspace) ?? ask().finally(() => this.discovering.delete(keyspace));
    this.discovering.set(keyspace, asking);
    return asking;
  }

  close(error: IdmintError): void {
    this.closed = error;
    for (const link of this.links.values()) link.disconnect(error);
  }

  /** Picks an owner that is up, or else any node that is up. */
  pick(route: Route | undefined): Link | undefined {
    if (this.closed) throw this.closed;
    for (const owner of route?.owners ?? []) {
      if (owner.state === 'up') return owner;
      owner.probe();
    }
    for (const link of this.links.values()) if (link.state === 'up') return link;
    return undefined;
  }

  /**
   * Pings the next seed and a few members, and resolves with the first that answers. Only the seed's failure rejects.
   */
  search(): Promise<Link> {
    this.searching ??= new Promise<Link>((resolve, reject) => {
      const turn = this.searches++;
      (this.seeds[turn % this.seeds.length] as Link).ping().then(resolve, reject);
      for (const member of someOf(this.members, turn * MAX_PROBED)) {
        member.probe();
        member.pinging?.then(resolve, () => undefined);
      }
    })
      .then((link) => (this.closed ? Promise.reject(this.closed) : link))
      .finally(() => {
        this.searching = undefined;
      });
    return this.searching;
  }

  /** Makes the next try avoid a node that could not serve. Returns the error for the caller. */
  blame(link: Link, error: unknown, route?: Route): IdmintError {
    if (this.closed) return this.closed;
    const failure = toIdmintError(error);
    // A busy node is alive, and may be working on other calls. Only another owner can do better.
    if (failure.reason === 'BUSY') {
      if (route?.owners[0] === link) route.owners = [...route.owners.slice(1), link];
      return failure;
    }
    if (failure.code !== 'UNAVAILABLE' || link.state === 'down') return failure;
    link.avoid();
    // Behind an address that no member advertises, a new connection may reach another node.
    const balancer = this.members.length > 0 && !this.members.includes(link);
    if (balancer || failure.reason === 'NODE_UNREACHABLE') link.disconnect(failure);
    return failure;
  }

  /**
   * Updates a stale route.
   * It asks the node that just answered, so that a lagging node cannot leave the route stale for ever.
   */
  refresh(keyspace: string, route: Route | undefined, link: Link): void {
    const { version } = link;
    if (version === undefined) return;
    // Equal strings compare fastest once they are the same object.
    if (route?.version === version) route.version = version;
    else if (this.discovering.size < MAX_REFRESHING) this.discover(keyspace, link).catch(() => undefined);
  }

  private learn(keyspace: string, facts: KeyspaceFacts): KeyspaceFacts {
    this.members = facts.members.map((address) => this.linkTo(address));
    const wanted = new Set([...this.seeds, ...this.members]);
    for (const link of this.links.values()) {
      // A link that is up may still be owed answers, and a link with a ping under way will soon be up or down.
      if (wanted.has(link) || link.state === 'up' || link.pinging) continue;
      link.disconnect(new IdmintError('NODE_UNREACHABLE', `${link.address} has left the cluster`));
      this.links.delete(link.address);
      this.ownerLists.clear();
      for (const [other, { owners }] of this.routes) if (owners.includes(link)) this.routes.delete(other);
    }
    const addresses = someOf(facts.owners, Math.floor(this.preference * facts.owners.length));
    const owners = this.ownerLists.get(addresses.join()) ?? addresses.map((address) => this.linkTo(address));
    this.ownerLists.set(addresses.join(), owners);
    this.routes.set(keyspace, { facts, strict: facts.strict, version: facts.topology?.version, owners });
    return facts;
  }

  private linkTo(address: string): Link {
    const { tls, token } = this.options;
    const link =
      this.links.get(address) ??
      new Link(address, {
        departures: this.departures,
        tls: () => tls,
        topology: (from, topology) => this.checkCluster(from, topology),
        generation: (from, generation) => this.checkGeneration(from, generation),
        metadata: () => {
          const metadata = metadataOf(token);
          if (this.clusterId) metadata.set(CLUSTER_HEADER, this.clusterId);
          if (this.generation) metadata.set(GENERATION_HEADER, `${this.generation}`);
          return metadata;
        },
      });
    this.links.set(address, link);
    return link;
  }

  /** The client stays with the first cluster that answers, because another cluster's IDs would collide with its IDs. */
  private checkCluster(address: string, { clusterId }: Topology__Output): IdmintError | undefined {
    this.clusterId ??= clusterId;
    if (clusterId === this.clusterId) return undefined;
    return new IdmintError(
      'WRONG_CLUSTER',
      `${address} belongs to the cluster ${clusterId}, but this client has been using ${this.clusterId}; check the address, or create a new client if you replaced the cluster`,
    );
  }

  /** A server that was replaced through a backup may go on serving under the same identity, and count the same IDs. */
  private checkGeneration(address: string, generation: number): IdmintError | undefined {
    if (generation < this.generation) return olderGeneration(address);
    if (generation > this.generation) {
      this.generation = generation;
      this.onNewGeneration();
    }
    return undefined;
  }
}

/** Up to `MAX_PROBED` items in a row from the index `first` on, wrapping around. */
function someOf<T>(all: readonly T[], first: number): T[] {
  return Array.from(
    { length: Math.min(MAX_PROBED, all.length) },
    (_, i) => all[(first + i) % all.length] as T,
  );
}
