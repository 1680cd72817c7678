import type { ServerDuplexStream } from '@grpc/grpc-js';
import { IdmintError, toIdmintError } from '../../base/errors';
import type { Topology__Output } from '../../protocol/generated/idmint/v1/Topology';
import type { Caller } from '../access/access';
import type { Recipient } from '../budgets/answer-budget';
import { type PausedStream, REQUEST_BYTES } from '../budgets/call-budget';
import type { Gateway } from '../gateway';
import { callerOf, statusOf } from './calls';

/** The room that one answer holds in the node's budget. */
export interface Room extends Recipient {
  readonly onFree: (() => void)[];
}

/** What both kinds of stream share: who is calling, back pressure, and an end that leaves no answer owed. */
export abstract class RequestStream<Request, Response> implements PausedStream {
  readonly connection: string;
  /** Calls that have been read, and whose answers have not left this process. */
  protected owed = 0;
  private readonly rooms = new Set<Room>();
  private caller?: Caller;
  private accessRevision = -1;
  private topology?: Topology__Output;
  /** Set once no more requests are taken; `error` is the status to end with. */
  private ending?: { readonly error?: IdmintError };
  private closed = false;

  constructor(
    protected readonly gateway: Gateway,
    protected readonly call: ServerDuplexStream<Request, Response>,
  ) {
    this.connection = call.getPeer();
    call.on('data', (request: Request) => this.read(request));
    call.on('end', () => this.end());
    call.on('close', () => this.close());
    this.identify();
  }

  get full(): boolean {
    return !this.gateway.calls.hasRoom(this.connection);
  }

  resume(): void {
    this.call.resume();
  }

  drain(): void {
    this.end(new IdmintError('STOPPING', 'this node is stopping; open a new stream to another node'));
  }

  /** Starts the calls of one request, after counting them with `owe`. */
  protected abstract take(request: Request, caller: Caller): void;

  protected owe(calls: number): void {
    this.owed += calls;
    this.gateway.calls.take(this.connection, calls * REQUEST_BYTES);
  }

  /** Records that the answers to this many calls have left this process. */
  protected paid(calls: number): void {
    if (this.closed) return;
    this.owed -= calls;
    this.gateway.calls.release(this.connection, calls * REQUEST_BYTES);
    this.endIfPaid();
  }

  protected newRoom(patient: boolean): Room {
    const onFree: (() => void)[] = [];
    const onDone = (action: () => void): void => {
      if (this.rooms.has(room)) onFree.push(action);
      else action();
    };
    const room: Room = { connection: this.connection, patient, onFree, onDone };
    this.rooms.add(room);
    return room;
  }

  protected freeRoom(room: Room): void {
    if (this.rooms.delete(room)) for (const action of room.onFree) action();
  }

  /** Returns the topology only for the stream's first answer, and for the first answer after a change. */
  protected newTopology(): Topology__Output | undefined {
    const { topology } = this.gateway.node.minter;
    if (topology === this.topology) return undefined;
    this.topology = topology;
    return topology;
  }

  protected end(error?: IdmintError): void {
    if (this.ending) return;
    this.ending = { error };
    // Requests that were not taken are read and dropped, which frees their memory.
    this.gateway.calls.unpause(this);
    this.call.resume();
    this.endIfPaid();
  }

  /** Ends the stream without the answers that it owes. */
  protected abort(error: IdmintError): void {
    this.end(error);
    if (!this.call.writableEnded) this.call.emit('error', statusOf(error));
  }

  private read(request: Request): void {
    const { gateway, call } = this;
    // The caller is identified again after each change of the tokens, so that a withdrawn token ends its streams.
    if (!this.ending && this.accessRevision !== gateway.access.revision) this.identify();
    if (this.ending || call.destroyed) return;
    if (!this.full) {
      this.take(request, this.caller as Caller);
    } else if (gateway.calls.pause(this)) {
      call.pause().unshift(request);
    } else {
      this.refuse(
        new IdmintError('BUSY', 'this node has too many streams waiting to be read; use fewer at once'),
      );
    }
  }

  private identify(): void {
    const { gateway } = this;
    try {
      this.caller = callerOf(gateway, this.call);
      this.accessRevision = gateway.access.revision;
    } catch (error) {
      this.refuse(error);
    }
  }

  /** Ends the stream with this error, once the calls that it has taken are answered. */
  protected refuse(thrown: unknown): void {
    const error = toIdmintError(thrown);
    this.gateway.metrics.observe('Stream', 0, error);
    this.end(error);
  }

  private endIfPaid(): void {
    if (!this.ending || this.owed > 0 || this.call.writableEnded) return;
    if (this.ending.error) this.call.emit('error', statusOf(this.ending.error));
    else this.call.end();
  }

  private close(): void {
    this.gateway.calls.unpause(this);
    this.gateway.calls.release(this.connection, this.owed * REQUEST_BYTES);
    this.closed = true;
    for (const room of this.rooms) this.freeRoom(room);
  }
}
