import type { Batch } from '../core/batch';
import { backoffMs, sleep, systemClock, systemRandom } from '../core/environment';
import { IdmintError, toIdmintError } from '../core/errors';
import {
  type ConnectionOptions,
  channelArguments,
  metadataOf,
  serversOf,
  type UnaryCall,
} from './connection';
import type { DiscoverResponse__Output } from './generated/idmint/v1/DiscoverResponse';
import type { IdServiceClient } from './generated/idmint/v1/IdService';
import type { StreamRequest } from './generated/idmint/v1/StreamRequest';
import type { Topology__Output } from './generated/idmint/v1/Topology';
import { Link } from './link';
import { CLUSTER_HEADER } from './protocol';

/** One try of a unary call, which has no ping to show that the node is alive. */
const UNARY_TRY_MS = 2_000;
/** Of the owners of a keyspace that many serve, so that a client opens few connections. */
const OWNERS_TRIED = 3;

export type KeyspaceFacts = DiscoverResponse__Output;

interface Route {
  readonly facts: KeyspaceFacts;
  /** In this client's order of preference. */
  readonly owners: readonly Link[];
  /** The router's `changes` when it was asked for. */
  readonly asOf: number;
}

/** Picks the node for each call: an owner that is known to answer, else any such node, else each in turn. */
export class Router {
  private readonly seeds: readonly string[];
  private readonly links = new Map<string, Link>();
  private readonly routes = new Map<string, Route>();
  private readonly discovering = new Map<string, Promise<KeyspaceFacts>>();
  /** Spreads clients over the owners. */
  private readonly preference = systemRandom.fraction();
  private clusterId?: string;
  private version?: string;
  private changes = 0;
  private turn = 0;
  private closed?: IdmintError;

  constructor(
    private readonly options: ConnectionOptions,
    private readonly waitForReady: boolean,
  ) {
    this.seeds = serversOf(options);
    // Bad certificates and tokens fail here, not on some later call.
    channelArguments(options.tls);
    metadataOf(options.token);
    for (const seed of this.seeds) this.linkTo(seed);
  }

  /** One try. */
  async ask(keyspace: string, request: StreamRequest): Promise<Batch> {
    const route = this.routes.get(keyspace);
    const link = this.pick(route);
    try {
      const batch = await link.ask(request);
      if (route?.asOf !== this.changes) this.discover(keyspace, UNARY_TRY_MS, false).catch(() => undefined);
      return batch;
    } catch (error) {
      throw this.blame(link, error);
    }
  }

  /** How long to wait before another try; nothing if that is of no use. */
  readonly retryDelayMs = (failure: IdmintError, attempt: number): number | undefined => {
    if (failure.code !== 'UNAVAILABLE') return undefined;
    const noneAnswered = this.clusterId === undefined && failure.reason === 'NODE_UNREACHABLE';
    if (noneAnswered && !this.waitForReady && attempt + 1 >= this.seeds.length) return undefined;
    return backoffMs(systemRandom, attempt, 4, 400);
  };

  /** Tries until the time is up. */
  async unary<Response>(
    timeoutMs: number,
    call: (stub: IdServiceClient) => UnaryCall<Response>,
    retry = true,
  ): Promise<Response> {
    const deadlineMs = systemClock.monotonicMs() + timeoutMs;
    for (let attempt = 0; ; attempt++) {
      const link = this.pick(undefined);
      try {
        // Only a stream's first answer says which cluster the node belongs to.
        if (link.state !== 'up') await link.ask({ ping: true });
        return await link.unary(UNARY_TRY_MS, call);
      } catch (error) {
        const failure = this.blame(link, error);
        const delayMs = retry ? this.retryDelayMs(failure, attempt) : undefined;
        if (delayMs === undefined) throw failure;
        if (systemClock.monotonicMs() + delayMs >= deadlineMs) throw timedOut(failure);
        await sleep(systemClock, delayMs);
      }
    }
  }

  /** As of the last change that this client has heard of. */
  async facts(keyspace: string, timeoutMs: number): Promise<KeyspaceFacts> {
    return this.currentFacts(keyspace) ?? this.discover(keyspace, timeoutMs, true);
  }

  currentFacts(keyspace: string): KeyspaceFacts | undefined {
    const route = this.routes.get(keyspace);
    return route?.asOf === this.changes ? route.facts : undefined;
  }

  close(error: IdmintError): void {
    this.closed = error;
    for (const link of this.links.values()) link.disconnect(error);
  }

  private pick(route: Route | undefined): Link {
    if (this.closed) throw this.closed;
    for (const owner of route?.owners ?? []) {
      if (owner.state === 'up') return owner;
      // An advertised address may be out of reach from here, so no call goes there on trust.
      owner.probe();
    }
    const links = [...this.links.values()];
    const up = links.find(({ state }) => state === 'up');
    if (up) return up;
    // The given addresses get every other turn, however many members there are.
    const turn = this.turn++;
    const candidates =
      turn % 2 === 0 || links.length === this.seeds.length ? links.slice(0, this.seeds.length) : links;
    return candidates[(links.length === this.seeds.length ? turn : turn >> 1) % candidates.length] as Link;
  }

  private blame(link: Link, error: unknown): IdmintError {
    if (this.closed) return this.closed;
    let failure = toIdmintError(error);
    if (failure.code === 'DEADLINE_EXCEEDED') {
      failure = new IdmintError('NODE_UNREACHABLE', `the idmint server at ${link.address} does not answer`);
    }
    if (failure.code === 'UNAVAILABLE' && link.state !== 'down') link.avoid();
    return failure;
  }

  private discover(keyspace: string, timeoutMs: number, retry: boolean): Promise<KeyspaceFacts> {
    const key = `${retry} ${keyspace}`;
    const asking =
      this.discovering.get(key) ??
      this.unary<KeyspaceFacts>(
        timeoutMs,
        (stub) =>
          (...rest) =>
            stub.discover({ keyspace }, ...rest),
        retry,
      )
        .then((facts) => this.learn(keyspace, facts))
        .finally(() => this.discovering.delete(key));
    this.discovering.set(key, asking);
    return asking;
  }

  private learn(keyspace: string, facts: KeyspaceFacts): KeyspaceFacts {
    const wanted = new Set([...this.seeds, ...facts.members]);
    for (const [address, link] of this.links) {
      // A link that is left alone ends its stream by itself; one that is up may be owed answers.
      if (wanted.has(address) || link.state === 'up') continue;
      link.disconnect(new IdmintError('NODE_UNREACHABLE', `${address} has left the cluster`));
      this.links.delete(address);
    }
    for (const address of facts.members) this.linkTo(address);
    const first = Math.floor(this.preference * facts.owners.length);
    const owners = [...facts.owners.slice(first), ...facts.owners.slice(0, first)].slice(0, OWNERS_TRIED);
    // An answer from before the newest change is used, but asked for again.
    const asOf =
      facts.topology?.version === this.version || this.routes.get(keyspace)?.asOf === -1 ? this.changes : -1;
    this.routes.set(keyspace, { facts, owners: owners.map((address) => this.linkTo(address)), asOf });
    return facts;
  }

  private linkTo(address: string): Link {
    const { tls, token } = this.options;
    const link =
      this.links.get(address) ??
      new Link(address, {
        tls: () => tls,
        topology: (from, topology) => this.hear(from, topology),
        metadata: () => {
          const metadata = metadataOf(token);
          if (this.clusterId) metadata.set(CLUSTER_HEADER, this.clusterId);
          return metadata;
        },
      });
    this.links.set(address, link);
    return link;
  }

  /** The first cluster to answer is this client's for good: another's IDs would collide with its own. */
  private hear(address: string, { clusterId, version }: Topology__Output): IdmintError | undefined {
    this.clusterId ??= clusterId;
    if (clusterId !== this.clusterId) {
      return new IdmintError(
        'WRONG_CLUSTER',
        `${address} belongs to the cluster ${clusterId}, not to ${this.clusterId}`,
      );
    }
    if (version !== this.version) this.changes++;
    this.version = version;
    return undefined;
  }
}

export function timedOut(lastFailure: IdmintError | undefined): IdmintError {
  const why = lastFailure ? `: ${lastFailure.message}` : '';
  return new IdmintError('DEADLINE_EXCEEDED', `no answer in time${why}`, { cause: lastFailure });
}
