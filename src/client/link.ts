import type { Metadata } from '@grpc/grpc-js';
import { type Batch, sizeOf } from '../core/batch';
import { backoffMs, systemClock, systemRandom } from '../core/environment';
import { IdmintError } from '../core/errors';
import { type ConnectionOptions, callUnary, type UnaryCall } from './connection';
import { Conversation, silenceOf } from './conversation';
import { dial, type Line } from './dial';
import type { IdServiceClient } from './generated/idmint/v1/IdService';
import type { StreamRequest } from './generated/idmint/v1/StreamRequest';
import type { Topology__Output } from './generated/idmint/v1/Topology';
import { IdService } from './protocol';

/** In beats. A new connection has handshakes to get through, and each failure in a row buys a slow link more. */
const PATIENCE = 3;
const CONNECT_PATIENCE = 7;
const MAX_PATIENCE = 25;

export interface LinkOptions {
  /** Asked for each connection, so that renewed certificates are used. */
  tls(): ConnectionOptions['tls'];
  metadata(): Metadata;
  /** Returns an error if nothing from this node may be used. */
  topology(address: string, topology: Topology__Output): IdmintError | undefined;
}

/** The way to one node, for a client or for a node that forwards. It never retries. */
export class Link {
  /** `new` until the node has answered or failed. */
  state: 'new' | 'up' | 'down' = 'new';
  /** Of the topology as this node last told it. None until it has answered on this connection. */
  version?: string;
  /** The ping under way, if any. */
  pinging?: Promise<Link>;
  private twin?: Link;
  private line?: Line<IdServiceClient>;
  /** Newest first. Older ones may still be owed answers. */
  private conversations: Conversation[] = [];
  private failures = 0;
  private probing = false;
  private probeAtMs = 0;

  constructor(
    readonly address: string,
    private readonly options: LinkOptions,
  ) {}

  /** Resolves with exactly `request.count` IDs. */
  async ask(request: StreamRequest): Promise<Batch> {
    const batch = await this.conversation().ask(request);
    const size = sizeOf(batch);
    if (size !== (request.count ?? 0))
      throw new IdmintError('INTERNAL', `${this.address} sent ${size} IDs, not ${request.count}`);
    this.state = 'up';
    // A node that answers pings but refuses requests is tried less and less often.
    if (size > 0) this.failures = 0;
    return batch;
  }

  async unary<Response>(
    timeoutMs: number,
    call: (stub: IdServiceClient) => UnaryCall<Response>,
  ): Promise<Response> {
    const { address, options } = this;
    return callUnary(address, options.metadata(), timeoutMs, call(this.connect())).catch(
      (error: IdmintError) => Promise.reject(error.code === 'DEADLINE_EXCEEDED' ? silenceOf(address) : error),
    );
  }

  /** A second link to the same address once that has answered, and this one until then. */
  second(): Link {
    this.twin ??= new Link(this.address, this.options);
    if (this.twin.state === 'up') return this.twin;
    this.twin.probe();
    return this;
  }

  /** Resolves once the node has answered. */
  ping(): Promise<Link> {
    this.pinging ??= this.ask({ ping: true })
      .then(() => this)
      .finally(() => {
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
    for (const conversation of this.conversations.splice(0)) conversation.abort(error);
    this.twin?.disconnect(error);
    this.twin = undefined;
    this.line?.hangUp();
    this.line = this.version = undefined;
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

  private conversation(): Conversation {
    const current = this.conversations[0];
    if (current?.open) return current;
    const { address, options } = this;
    const next = new Conversation(address, this.connect().stream(options.metadata()), {
      patience: () => this.patience(),
      topology: (topology) => {
        this.version = topology.version;
        return options.topology(address, topology);
      },
      failed: (error) => {
        this.avoid();
        this.disconnect(error);
      },
    });
    this.conversations = [next, ...this.conversations.filter(({ over }) => !over)];
    return next;
  }
}
