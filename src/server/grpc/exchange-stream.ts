import type { ServerDuplexStream } from '@grpc/grpc-js';
import { type Batch, BatchCursor } from '../../base/batch';
import { IdmintError } from '../../base/errors';
import { pacerOf } from '../../base/pacer';
import { AnswerWriter, type CallRequest, decodeCalls } from '../../protocol/exchange-messages';
import type { ExchangeRequest__Output } from '../../protocol/generated/idmint/v1/ExchangeRequest';
import type { ExchangeResponse } from '../../protocol/generated/idmint/v1/ExchangeResponse';
import type { Caller } from '../access/access';
import type { Answer, Gateway } from '../gateway';
import { tellGeneration } from './calls';
import { RequestStream, type Room } from './request-stream';

/** A stream that owes answers and has sent nothing for a whole tick sends an empty message. */
const TICK_MS = 100;
/** Long answers are cut into parts, so that short ones and heartbeats never wait for long behind them. */
const IDS_PER_MESSAGE = 4_096;
/** Messages with more calls take turns. If many were started together, the node would miss its heartbeats. */
const CALLS_AT_ONCE = 64;
/** Starting a call that has to wait takes about as long as printing this many IDs. */
const WORK_PER_CALL = 8;

/** An answer that holds room in the node's budget, and is sent as there is space in a message. */
interface LongAnswer {
  readonly number: number;
  readonly cursor: BatchCursor;
  readonly room: Room;
}

/** `IdService.Exchange`: each request holds many calls, and each response holds all the answers that are ready. */
export class ExchangeStream extends RequestStream<ExchangeRequest__Output, ExchangeResponse> {
  private nextNumber = 0;
  /** The next message, how many answers it completes, and the room that those hold. */
  private writer = new AnswerWriter();
  private completed = 0;
  private roomsToFree: Room[] = [];
  private readonly long: LongAnswer[] = [];
  /** The room of the call that is being started, if its answer is not small. */
  private room: Room | undefined = undefined;
  /** Whether a message is due even if it has no answers. */
  private pinged = false;
  private writing = false;
  private flushSet = false;
  private sentSinceTick = false;
  /** The generation that the stream's headers have reported to the client. */
  private generation: number | undefined = undefined;

  constructor(gateway: Gateway, call: ServerDuplexStream<ExchangeRequest__Output, ExchangeResponse>) {
    super(gateway, call);
    const ticker = setInterval(() => this.tick(), TICK_MS).unref();
    call.on('close', () => clearInterval(ticker));
  }

  protected take(request: ExchangeRequest__Output, caller: Caller): void {
    const { gateway } = this;
    if (!caller.peer) this.generation ??= tellGeneration(gateway, this.call);
    if (this.abortIfOutdated()) return;
    const { clock } = gateway.node.env;
    const startMs = clock.monotonicMs();
    let calls: CallRequest[];
    try {
      calls = decodeCalls(request);
    } catch (error) {
      this.refuse(error);
      return;
    }
    this.owe(calls.length);
    this.pinged ||= calls.length === 0;
    const firstNumber = this.nextNumber;
    this.nextNumber += calls.length;
    if (calls.length <= CALLS_AT_ONCE) this.start(calls, firstNumber, caller, startMs);
    else
      void pacerOf(clock).run(
        calls.length * WORK_PER_CALL,
        this.start.bind(this, calls, firstNumber, caller, startMs),
      );
  }

  private start(calls: readonly CallRequest[], firstNumber: number, caller: Caller, startMs: number): void {
    const { gateway } = this;
    if (!this.call.writable) return;
    let atOnce = 0;
    for (let i = 0; i < calls.length; i++) {
      const call = calls[i] as CallRequest;
      const number = firstNumber + i;
      this.room = undefined;
      try {
        const result = gateway.issue(caller, call, this.recipient);
        if (result instanceof Promise) {
          gateway.follow('Stream', startMs, result, this.answerTo(number, this.room));
        } else {
          this.add(number, result, this.room);
          atOnce++;
        }
      } catch (error) {
        gateway.refuse('Stream', startMs, error, this.answerTo(number, this.room));
      }
    }
    this.flush();
    gateway.metrics.observeMany('Stream', gateway.node.env.clock.monotonicMs() - startMs, atOnce);
  }

  /** Headers are sent only once, so a client learns of a new generation by opening a new stream. */
  private abortIfOutdated(): boolean {
    const { generation } = this;
    if (generation === undefined || generation === this.gateway.node.fence.cluster.record.generation)
      return false;
    this.abort(
      new IdmintError(
        'STARTING',
        'the cluster was restored or recovered after this stream was opened; open a new stream',
      ),
    );
    return true;
  }

  private readonly recipient = (): Room => {
    this.room = this.newRoom(false);
    return this.room;
  };

  private answerTo(number: number, room: Room | undefined): Answer<Batch> {
    return (error, batch) => {
      if (error) this.addRefusal(number, error, room);
      else this.add(number, batch, room);
      if (this.flushSet) return;
      // All answers that one write to the store brings arrive in this turn, so they can share a message.
      this.flushSet = true;
      this.gateway.node.env.clock.soon(this.flush);
    };
  }

  private add(number: number, batch: Batch, room: Room | undefined): void {
    if (room) {
      this.long.push({ number, cursor: new BatchCursor(batch), room });
    } else {
      this.writer.add(number, batch);
      this.completed++;
    }
  }

  private addRefusal(number: number, error: IdmintError, room: Room | undefined): void {
    this.writer.refuse(number, error);
    this.completed++;
    if (room) this.roomsToFree.push(room);
  }

  /** One message is written at a time, so the answers that come meanwhile share the next. */
  private readonly flush = (): void => {
    this.flushSet = false;
    if (this.writing || !this.call.writable || this.abortIfOutdated()) return;
    this.addLongAnswers();
    const { writer, completed, roomsToFree } = this;
    if (writer.size === 0 && !this.pinged) return;
    this.writer = new AnswerWriter();
    this.completed = 0;
    this.roomsToFree = [];
    this.pinged = false;
    this.writing = this.sentSinceTick = true;
    const message = writer.finish();
    message.topology = this.newTopology();
    this.call.write(message, () => {
      this.writing = false;
      for (const room of roomsToFree) this.freeRoom(room);
      this.paid(completed);
      this.flush();
    });
  };

  private addLongAnswers(): void {
    const { writer, long } = this;
    let done = 0;
    for (const full = writer.size + IDS_PER_MESSAGE; done < long.length && writer.size < full; ) {
      const { number, cursor, room } = long[done] as LongAnswer;
      writer.add(number, cursor.take(Math.min(cursor.left, IDS_PER_MESSAGE)));
      if (cursor.left > 0) continue;
      this.roomsToFree.push(room);
      done++;
    }
    this.completed += done;
    if (done > 0) long.splice(0, done);
  }

  private tick(): void {
    if (!this.sentSinceTick && (this.owed > 0 || this.call.isPaused())) {
      this.pinged = true;
      this.flush();
    }
    this.sentSinceTick = false;
  }
}
