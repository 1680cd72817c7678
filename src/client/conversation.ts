import type { ClientDuplexStream, ServiceError } from '@grpc/grpc-js';
import { type Batch, batchOf } from '../core/batch';
import { IdmintError } from '../core/errors';
import type { StreamRequest } from './generated/idmint/v1/StreamRequest';
import type { StreamResponse__Output } from './generated/idmint/v1/StreamResponse';
import type { Topology__Output } from './generated/idmint/v1/Topology';
import { errorOfRefusal, errorOfStatus } from './protocol';

/** Silence is counted in beats, not in time, so that a stall of this process is not blamed on the node. */
const BEAT_MS = 200;
/** Ten seconds: a stream must end well within the grace that a server gives an aged connection. */
const MAX_BEATS = 50;
/** A node that answers pings but sits on a request for ten seconds more would hold up its callers for good. */
const LAST_BEAT = 2 * MAX_BEATS;
/** Answers to pings that only this class wants. */
const UNTRACKED_ID = 0;

export interface ConversationEvents {
  /** The beats without a word after which the node counts as gone. */
  patience(): number;
  /** Returns an error if nothing from this node may be used. */
  topology(topology: Topology__Output): IdmintError | undefined;
  failed(error: IdmintError): void;
}

interface Pending {
  resolve(batch: Batch): void;
  reject(error: IdmintError): void;
}

/** One stream to one node. It ends by itself when idle, since an open stream keeps the process alive. */
export class Conversation {
  /** Whether it takes new requests. */
  open = true;
  over = false;
  private readonly pending = new Map<number, Pending>();
  private readonly timer = setInterval(() => this.beat(), BEAT_MS).unref();
  private lastId = UNTRACKED_ID;
  private beats = 0;
  private quietBeats = 0;

  constructor(
    private readonly address: string,
    private readonly call: ClientDuplexStream<StreamRequest, StreamResponse__Output>,
    private readonly events: ConversationEvents,
  ) {
    call.on('data', (answer: StreamResponse__Output) => this.hear(answer));
    // Answers that came before the error are still being handed over.
    call.on('error', (error: ServiceError) => setImmediate(() => this.fail(errorOfStatus(address, error))));
  }

  /** Takes `request` over. */
  ask(request: StreamRequest): Promise<Batch> {
    return new Promise((resolve, reject) => {
      if (this.pending.size === 0) this.quietBeats = 0;
      request.requestId = ++this.lastId;
      this.pending.set(this.lastId, { resolve, reject });
      this.call.write(request);
    });
  }

  abort(error: IdmintError): void {
    this.finish();
    for (const { reject } of this.pending.values()) reject(error);
    this.pending.clear();
    this.call.cancel();
  }

  private hear(answer: StreamResponse__Output): void {
    if (this.over) return;
    this.quietBeats = 0;
    const stranger = answer.topology && this.events.topology(answer.topology);
    if (stranger) {
      this.fail(stranger);
      return;
    }
    const pending = this.pending.get(answer.requestId);
    this.pending.delete(answer.requestId);
    const { refusal } = answer;
    if (refusal) pending?.reject(errorOfRefusal(refusal.code, refusal.reason, refusal.message));
    else pending?.resolve(batchOfAnswer(answer));
  }

  private beat(): void {
    this.quietBeats++;
    if (++this.beats >= MAX_BEATS) this.open = false;
    if (this.pending.size === 0) {
      if (this.open && this.quietBeats < 2) return;
      this.finish();
      // Unlike ending it, this needs no answer from a node that may have gone silent.
      this.call.cancel();
    } else if (this.quietBeats > this.events.patience() || this.beats > LAST_BEAT) {
      this.fail(silenceOf(this.address));
    } else if (this.quietBeats === 2) {
      // A node may rightly take seconds over a request, but answers a ping at once.
      this.call.write({ ping: true, requestId: UNTRACKED_ID });
    }
  }

  private fail(error: IdmintError): void {
    if (this.over) return;
    this.abort(error);
    this.events.failed(error);
  }

  private finish(): void {
    this.open = false;
    this.over = true;
    clearInterval(this.timer);
  }
}

export function silenceOf(address: string): IdmintError {
  return new IdmintError('NODE_UNREACHABLE', `the idmint server at ${address} does not answer`);
}

/** Its 64-bit fields are bigints already, whatever the generated types say. */
function batchOfAnswer({ ranges, ids, textIds }: StreamResponse__Output): Batch {
  if (textIds.length > 0) return { shape: 'texts', ids: textIds };
  if (ids.length > 0) return { shape: 'numbers', ids: new BigInt64Array(ids as unknown as bigint[]) };
  return batchOf(
    ranges.map(({ first, count, step }) => ({ first: BigInt(first), count, step: BigInt(step) })),
  );
}
