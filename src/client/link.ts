import type { ClientUnaryCall, Metadata } from '@grpc/grpc-js';
import { backoffMs, systemClock, systemRandom } from '../base/environment';
import { type IdmintError, toIdmintError } from '../base/errors';
import type { IdServiceClient } from '../protocol/generated/idmint/v1/IdService';
import type { Topology__Output } from '../protocol/generated/idmint/v1/Topology';
import { generationIn } from '../protocol/generations';
import { IdService } from '../protocol/id-service';
import { type ConnectionOptions, callUnary, type UnaryCall } from './connection';
import type { Departures } from './departures';
import { dial, type Line } from './dial';
import type { Call } from './merged-call';
import { NodeStream, silenceOf } from './node-stream';

/**
 * How many beats of silence (see `NodeStream`) mean that a node is gone.
 * A new connection gets more, for its handshakes. Each failure in a row adds more, in case the link is only slow.
 */
const PATIENCE = 3;
const CONNECT_PATIENCE = 7;
const MAX_PATIENCE = 25;
/**
 * A link is busy, and opens a second connection, after `BUSY_ROUNDS` rounds in a row in which no other link gets calls
 * and this one gets at least `BUSY_CALLS` calls that are not strict.
 */
const BUSY_ROUNDS = 100;
const BUSY_CALLS = 16;

const UNARY_PING_MS = 500;
/** A healthy node has answered or refused every call by then. */
const UNARY_LIMIT_MS = 20_000;

export interface LinkOptions {
  readonly departures: Departures;
  /** It is called for each connection, so that renewed certificates are used. */
  tls(): ConnectionOptions['tls'];
  metadata(): Metadata;
  /** Returns an error if nothing from this node may be used. */
  topology(address: string, topology: Topology__Output): IdmintError | undefined;
  /** The same, for the generation that comes with each answer. */
  generation?(address: string, generation: number): IdmintError | undefined;
}

/** The connection to one node, for a client or for a node that forwards. It never retries. */
export class Link {
  /** `new` until the node has answered or failed. */
  state: 'new' | 'up' | 'down' = 'new';
  /** The topology version that the node last reported. Absent until it has answered on this connection. */
  version?: string;
  /** The ping under way, if any. */
  pinging?: Promise<Link>;
  private twin?: Link;
  private line?: Line<IdServiceClient>;
  /** Newest first. Older ones may still be owed answers. */
  private streams: NodeStream[] = [];
  private outbox: Call[] = [];
  private busyRounds = 0;
  private failures = 0;
  private probing = false;
  private probeAtMs = 0;

  constructor(
    readonly address: string,
    private readonly options: LinkOptions,
  ) {}

  /** Calls that are made together share a message. */
  send(call: Call): void {
    if (this.outbox.push(call) > 1) return;
    const twinIsIdle = this.busyRounds >= BUSY_ROUNDS && this.twin?.idle === true;
    this.options.departures.add(this.flush, this.idle || twinIsIdle);
  }

  /** Waits for as long as the node answers pings, because the call may have to wait for a slow store. */
  unary<Response>(call: (stub: IdServiceClient) => UnaryCall<Response>): Promise<Response> {
    const { address, options } = this;
    let pinger: NodeJS.Timeout | undefined;
    return new Promise<Response>((resolve, reject) => {
      let sent: ClientUnaryCall | undefined;
      const giveUp = (error: IdmintError): void => {
        reject(error);
        sent?.cancel();
      };
      pinger = setInterval(() => this.ping().catch(giveUp), UNARY_PING_MS).unref();
      callUnary<Response>(address, options.metadata(), UNARY_LIMIT_MS, (...rest) => {
        sent = call(this.connect())(...rest);
        return sent.on('metadata', (headers: Metadata) => {
          const generation = generationIn(headers);
          const unusable = generation !== undefined && options.generation?.(address, generation);
          if (unusable) giveUp(unusable);
        });
      }).then(resolve, (error: IdmintError) =>
        reject(error.code === 'DEADLINE_EXCEEDED' ? silenceOf(address) : error),
      );
    }).finally(() => clearInterval(pinger));
  }

  /** Resolves once the node has answered. */
  ping(): Promise<Link> {
    const ask = async (): Promise<Link> => {
      await this.stream().ping();
      this.state = 'up';
      return this;
    };
    this.pinging ??= ask().finally(() => {
      this.pinging = undefined;
      this.probing = false;
    });
    return this.pinging;
  }

  /** Finds out in the background whether the node is up, unless it was tried a moment ago. */
  probe(): void {
    if (this.pinging || systemClock.monotonicMs() < this.probeAtMs) return;
    this.probing = true;
    this.ping().catch(() => undefined);
  }

  /** Marks the node as down until a ping or a request gets through. */
  avoid(): void {
    this.state = 'down';
    this.probeAtMs = systemClock.monotonicMs() + backoffMs(systemRandom, this.failures++, 250, 4_000);
  }

  /** Fails what is under way. The link can be used again, on a new connection. */
  disconnect(error: IdmintError): void {
    const { streams, twin, line } = this;
    this.streams = [];
    this.twin = this.line = this.version = undefined;
    for (const stream of streams) stream.abort(error);
    twin?.disconnect(error);
    line?.hangUp();
  }

  private readonly flush = (spread: boolean): void => {
    const calls = this.outbox;
    this.outbox = [];
    let loose = 0;
    for (const call of calls) if (!call.strict) loose++;
    this.busyRounds = loose >= BUSY_CALLS && !spread ? this.busyRounds + 1 : 0;
    const twin = this.busyRounds >= BUSY_ROUNDS ? this.secondLink() : undefined;
    if (!twin?.idle) {
      this.write(calls);
      return;
    }
    // On one connection, this process and the node take turns at being idle. On two, each has a message to work on.
    let moved = this.idle ? loose >> 1 : loose;
    const [first, second]: [Call[], Call[]] = [[], []];
    for (const call of calls) (!call.strict && moved-- > 0 ? second : first).push(call);
    this.write(first);
    twin.write(second);
  };

  private get idle(): boolean {
    return this.streams[0]?.idle ?? true;
  }

  /** A second link to the same address. It is `undefined` until the node has answered on it. */
  private secondLink(): Link | undefined {
    this.twin ??= new Link(this.address, this.options);
    if (this.twin.state === 'up') return this.twin;
    this.twin.probe();
    return undefined;
  }

  private write(calls: Call[]): void {
    // A client that was closed meanwhile must not connect again.
    if (calls.every(({ settled }) => settled)) return;
    try {
      this.stream().send(calls);
    } catch (thrown) {
      const error = toIdmintError(thrown);
      for (const call of calls) if (!call.settled) call.refuse(error);
    }
  }

  private connect(): IdServiceClient {
    this.line ??= dial(IdService, this.address, this.options.tls());
    return this.line.stub;
  }

  private patience(): number {
    // A probe keeps the process alive while nobody waits for it, so it stays short.
    if (this.probing) return CONNECT_PATIENCE;
    const least = this.version === undefined ? CONNECT_PATIENCE : PATIENCE;
    return Math.min(MAX_PATIENCE, least + 2 * this.failures);
  }

  private stream(): NodeStream {
    const current = this.streams[0];
    if (current?.open) return current;
    const { address, options } = this;
    const next = new NodeStream(address, this.connect().exchange(options.metadata()), {
      patience: () => this.patience(),
      topology: (topology) => {
        this.version = topology.version;
        return options.topology(address, topology);
      },
      generation: (generation) => options.generation?.(address, generation),
      served: () => {
        this.state = 'up';
        // Only IDs reset the count, so that a node that answers pings but refuses calls is tried less and less often.
        this.failures = 0;
      },
      handOver: (calls) => this.write(calls),
      failed: (error) => {
        // A busy node still works on the calls of the other streams.
        if (error.reason === 'BUSY') return;
        this.avoid();
        this.disconnect(error);
      },
    });
    this.streams = [next, ...this.streams.filter(({ over }) => !over)];
    return next;
  }
}
