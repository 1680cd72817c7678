import type { ClientDuplexStream, Metadata, ServiceError } from '@grpc/grpc-js';
import type { Batch } from '../base/batch';
import { asksTooMuch, IdmintError } from '../base/errors';
import { type AnswerReader, encodeCalls, readAnswers } from '../protocol/exchange-messages';
import type { ExchangeRequest } from '../protocol/generated/idmint/v1/ExchangeRequest';
import type { ExchangeResponse__Output } from '../protocol/generated/idmint/v1/ExchangeResponse';
import type { Topology__Output } from '../protocol/generated/idmint/v1/Topology';
import { generationIn } from '../protocol/generations';
import { errorOfStatus } from '../protocol/statuses';
import { type Call, mergeCalls } from './merged-call';
import { SentCalls } from './sent-calls';

/** Silence is counted in beats, not in time, so that a stall of this process is not blamed on the node. */
const BEAT_MS = 200;
/**
 * A stream takes new calls for ten seconds.
 * It must end well within the grace period that a server gives a connection that has reached its maximum age.
 */
const OPEN_BEATS = 50;
/** A stream fails after a minute. By then a healthy node has answered or refused every call. */
const LAST_BEAT = 300;

export interface NodeStreamEvents {
  /** How many beats of silence mean that the node is gone. */
  patience(): number;
  /** Returns an error if nothing from this node may be used. */
  topology(topology: Topology__Output): IdmintError | undefined;
  /** Like `topology`. It is asked for every message, because another node may have told of a newer generation. */
  generation(generation: number): IdmintError | undefined;
  /** The node has sent IDs. */
  served(): void;
  /** Passes on the calls that were still unsent when the stream stopped taking new ones. */
  handOver(calls: Call[]): void;
  /** Called before the calls under way are refused. */
  failed(error: IdmintError): void;
}

/** One `Exchange` stream to one node. It ends by itself when idle, since an open stream keeps the process alive. */
export class NodeStream implements AnswerReader {
  /** Whether it takes new calls. */
  open = true;
  over = false;
  private unsent: Call[] = [];
  private readonly sent = new SentCalls();
  private pings: { resolve(): void; reject(error: IdmintError): void }[] = [];
  private readonly timer = setInterval(() => this.beat(), BEAT_MS).unref();
  private generation: number | undefined = undefined;
  private writing = false;
  private beats = 0;
  private quietBeats = 0;
  /**
   * Whether the node has sent anything since the last beat.
   * A stream to a silent node stays open even if nobody waits, so that the silence is detected.
   */
  private heard = false;

  constructor(
    private readonly address: string,
    private readonly call: ClientDuplexStream<ExchangeRequest, ExchangeResponse__Output>,
    private readonly events: NodeStreamEvents,
  ) {
    call.on('metadata', (headers: Metadata) => {
      this.generation = generationIn(headers);
    });
    call.on('data', (message: ExchangeResponse__Output) => this.hear(message));
    // Wait one turn, because answers that came before the error are still being delivered.
    call.on('error', (error: ServiceError) => setImmediate(() => this.fail(errorOfStatus(address, error))));
  }

  /** Whether no call and no ping is waiting for the node. */
  get idle(): boolean {
    return this.sent.isEmpty && this.unsent.length === 0 && this.pings.length === 0;
  }

  /** The stream keeps the array, so the caller must not use it again. */
  send(calls: Call[]): void {
    if (this.idle) this.quietBeats = 0;
    if (this.unsent.length === 0) this.unsent = calls;
    else for (const call of calls) this.unsent.push(call);
    this.write();
  }

  /** Resolves with the node's next message. */
  ping(): Promise<void> {
    if (this.idle) {
      this.quietBeats = 0;
      this.call.write({});
    }
    return new Promise((resolve, reject) => this.pings.push({ resolve, reject }));
  }

  abort(error: IdmintError): void {
    this.end();
    for (const { reject } of this.pings.splice(0)) reject(error);
    const merged = this.sent.all();
    this.sent.clear();
    for (const each of merged) each.refuse(error);
    for (const call of this.unsent.splice(0)) if (!call.settled) call.refuse(error);
  }

  answered(number: number, part: Batch): void {
    if (this.sent.get(number)?.receive(part)) this.sent.remove(number);
  }

  refused(number: number, error: IdmintError): void {
    const merged = this.sent.get(number);
    if (!merged) return;
    this.sent.remove(number);
    if (merged.calls.length === 1 || !asksTooMuch(error)) {
      merged.refuse(error);
      return;
    }
    // Together the calls asked for too many IDs, but each may succeed alone.
    for (const call of merged.calls) call.alone = true;
    this.send(merged.calls);
  }

  /** One message is written at a time, so the calls that are made meanwhile share the next. */
  private write(): void {
    if (this.writing || this.over || this.unsent.length === 0) return;
    const merged = mergeCalls(this.unsent);
    if (merged.length === 0) return;
    const message = encodeCalls(merged);
    this.sent.add(merged);
    this.writing = true;
    this.call.write(message, this.written);
  }

  private readonly written = (): void => {
    this.writing = false;
    this.write();
  };

  private hear(message: ExchangeResponse__Output): void {
    if (this.over) return;
    this.quietBeats = 0;
    this.heard = true;
    const { events, generation } = this;
    // The cluster is checked first, so that the generation of another cluster never counts.
    const unusable =
      (message.topology && events.topology(message.topology)) ||
      (generation !== undefined && events.generation(generation));
    if (unusable) {
      this.fail(unusable);
      return;
    }
    if (this.pings.length > 0) for (const { resolve } of this.pings.splice(0)) resolve();
    if (message.ranges.length + message.numberParts.length + message.textParts.length > 0)
      this.events.served();
    readAnswers(message, this);
  }

  private beat(): void {
    this.quietBeats++;
    if (++this.beats === OPEN_BEATS) {
      this.open = false;
      if (this.unsent.length > 0) this.events.handOver(this.unsent.splice(0));
    }
    if (this.idle) {
      if (!this.open || this.quietBeats >= 2) this.end();
    } else if (this.quietBeats > this.events.patience() || this.beats > LAST_BEAT) {
      this.fail(silenceOf(this.address));
    } else if (this.heard && this.abandoned()) {
      this.end();
    }
    this.heard = false;
  }

  /** Whether all callers have given up. */
  private abandoned(): boolean {
    const gaveUp = (calls: readonly Call[]): boolean => calls.every(({ settled }) => settled);
    if (this.pings.length > 0 || !gaveUp(this.unsent)) return false;
    return this.sent.all().every(({ calls }) => gaveUp(calls));
  }

  private fail(error: IdmintError): void {
    if (this.over) return;
    this.end();
    this.events.failed(error);
    this.abort(error);
  }

  private end(): void {
    this.open = false;
    this.over = true;
    clearInterval(this.timer);
    // Unlike ending the call, cancelling needs no answer from a node that may have gone silent.
    this.call.cancel();
  }
}

export function silenceOf(address: string): IdmintError {
  return new IdmintError('NODE_UNREACHABLE', `the idmint server at ${address} does not answer`);
}
