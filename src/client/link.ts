import type { Metadata } from '@grpc/grpc-js';
import { type Batch, sizeOf } from '../core/batch';
import { backoffMs, systemClock, systemRandom } from '../core/environment';
import { IdmintError } from '../core/errors';
import { type ConnectionOptions, callUnary, channelArguments, type UnaryCall } from './connection';
import { Conversation } from './conversation';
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
  private stub?: IdServiceClient;
  private connected = false;
  private conversations: Conversation[] = [];
  private failures = 0;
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
    this.probeAtMs = 0;
    // A node that answers pings but refuses requests is tried less and less often.
    if (size > 0) this.failures = 0;
    return batch;
  }

  unary<Response>(
    timeoutMs: number,
    call: (stub: IdServiceClient) => UnaryCall<Response>,
  ): Promise<Response> {
    return callUnary(this.address, this.options.metadata(), timeoutMs, call(this.connect()));
  }

  /** Finds out in the background whether the node is up, unless it was tried a moment ago. */
  probe(): void {
    if (systemClock.monotonicMs() < this.probeAtMs) return;
    this.probeAtMs = Number.POSITIVE_INFINITY;
    this.ask({ ping: true }).catch(() => {
      if (!Number.isFinite(this.probeAtMs)) this.avoid();
    });
  }

  /** Marks the node as down until a probe or a request gets through. */
  avoid(): void {
    this.state = 'down';
    this.probeAtMs = systemClock.monotonicMs() + backoffMs(systemRandom, this.failures++, 250, 4_000);
  }

  /** Fails what is under way. The link can be used again, on a new connection. */
  disconnect(error: IdmintError): void {
    for (const conversation of this.conversations.splice(0)) conversation.abort(error);
    this.stub?.close();
    this.stub = undefined;
    this.connected = false;
  }

  private connect(): IdServiceClient {
    this.stub ??= new IdService(this.address, ...channelArguments(this.options.tls()));
    return this.stub;
  }

  private conversation(): Conversation {
    const [current] = this.conversations;
    if (current?.open) return current;
    const { address, options } = this;
    const next = new Conversation(address, this.connect().stream(options.metadata()), {
      patience: () =>
        this.connected ? PATIENCE : Math.min(MAX_PATIENCE, CONNECT_PATIENCE + 2 * this.failures),
      topology: (topology) => {
        this.connected = true;
        return options.topology(address, topology);
      },
      failed: (error) => {
        this.avoid();
        this.disconnect(error);
      },
    });
    // The one before may still be owed answers.
    this.conversations = current ? [next, current] : [next];
    return next;
  }
}
