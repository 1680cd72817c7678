import type { Socket } from 'node:net';
import { messageOf } from '../../base/errors';
import type { Caller } from '../access/access';
import { TEXT_BYTES } from '../budgets/answer-budget';
import type { PausedStream } from '../budgets/call-budget';
import type { Gateway } from '../gateway';
import { interpret } from './commands';
import { KeyQueues, type Waiter } from './key-queues';
import { Outbox, type Slot } from './outbox';
import { RequestReader } from './request-reader';
import { Session } from './session';
import { failure, refusal, sizeOf, type Words } from './wire';

/**
 * The weight of the commands that one connection has under way. A heavier command goes alone.
 * So a large reply never holds room in a budget while an earlier reply, which must be sent first, waits for that room.
 */
const WINDOW_BYTES = 4_096 * TEXT_BYTES;
/** A connection looks at the node's budget again after this many commands, so that it keeps to its share. */
const COMMANDS_PER_LOOK = 16;
/** A paused connection holds only the bytes that it has not decoded, which is far less than a gRPC stream holds. */
const PAUSED_PLACES = 1 / 16;
/** A client that never reads would otherwise hold its replies' memory for good. Node.js may wait twice as long. */
const STALLED_MS = 60_000;
/** How long a client gets to hang up. Closing at once could reset the connection, and lose the last replies. */
const LINGER_MS = 500;

/** A command on a counter, or a reply that needs no call. */
type Entry = Waiter | (Slot & { readonly command?: undefined });

/** One client: reads its requests while there is room for them, and ends without leaving a reply owed. */
export class Connection implements PausedStream {
  private readonly reader = new RequestReader();
  private readonly session: Session;
  private readonly outbox: Outbox;
  private readonly queues: KeyQueues;
  /** A command that was read, but did not fit into the window or the node's budget. */
  private heldBack: Entry | undefined = undefined;
  /** Set once no more requests are taken. */
  private ending = false;
  private inputEnded = false;
  private paused = false;
  private advanceSet = false;

  constructor(
    private readonly gateway: Gateway,
    /** It stands for the connection in the node's budgets. */
    readonly connection: Socket,
    id: number,
  ) {
    const socket = connection;
    this.session = new Session(gateway, socket, id);
    this.outbox = new Outbox(socket, gateway.calls);
    this.queues = new KeyQueues(gateway, this.outbox, this.advanceSoon);
    socket.on('data', (chunk: Buffer) => {
      if (this.ending) return;
      this.reader.push(chunk);
      this.advance();
    });
    socket.on('end', () => {
      this.inputEnded = true;
      this.advance();
    });
    // A connection reset is not this node's error, and the "close" event follows it.
    socket.on('error', () => undefined);
    socket.on('close', () => this.close());
    socket.setTimeout(STALLED_MS).on('timeout', () => {
      if (socket.writableLength > 0 || !this.outbox.isEmpty) socket.destroy();
    });
  }

  get full(): boolean {
    return !this.gateway.calls.hasRoom(this.connection);
  }

  resume(): void {
    this.paused = false;
    this.advance();
  }

  /** Answers the commands that have begun, and hangs up. The others draw nothing. */
  drain(): void {
    this.ending = true;
    this.gateway.calls.unpause(this);
    this.resume();
  }

  private readonly advanceSoon = (): void => {
    if (this.advanceSet) return;
    // All replies that one write to the store brings arrive in this turn, so they can share a packet.
    this.advanceSet = true;
    this.gateway.node.env.clock.soon(() => {
      this.advanceSet = false;
      this.advance();
    });
  };

  private advance(): void {
    const { connection: socket, outbox } = this;
    if (!socket.writable) return;
    do {
      this.pauseIfFull();
      if (!this.paused) this.takeCommands();
      this.queues.start();
      outbox.flush();
    } while (this.heldBack && !this.paused && this.fits(this.heldBack));
    const blocked = this.paused || this.heldBack !== undefined;
    // Requests that come after the end are read and dropped, so that the client's write does not block.
    if (blocked && !this.ending) socket.pause();
    else if (socket.isPaused()) socket.resume();
    if (this.ending && !blocked && outbox.isEmpty)
      socket.end(() => this.gateway.node.env.clock.after(LINGER_MS, () => socket.destroy()));
  }

  /** Without room in the node's budget, the connection waits for `resume`. It ends if too many are waiting already. */
  private pauseIfFull(): void {
    if (this.paused || this.ending || !this.full) return;
    this.paused = this.gateway.calls.pause(this, PAUSED_PLACES);
    this.ending = !this.paused;
  }

  private fits({ weight }: Slot): boolean {
    return this.outbox.isEmpty || this.outbox.weight + weight <= WINDOW_BYTES;
  }

  private takeCommands(): void {
    const startMs = this.gateway.node.env.clock.monotonicMs();
    let taken = 0;
    for (let slot = this.heldBack ?? this.nextSlot(startMs); slot; slot = this.nextSlot(startMs)) {
      const hasRoom = this.fits(slot) && (++taken % COMMANDS_PER_LOOK !== 0 || this.isWithinShare());
      this.heldBack = hasRoom ? undefined : slot;
      if (this.heldBack) return;
      this.outbox.add(slot);
      if (slot.command) this.queues.add(slot);
    }
  }

  private isWithinShare(): boolean {
    this.outbox.count();
    return !this.full;
  }

  private nextSlot(startMs: number): Entry | undefined {
    // The reply to an EXEC has begun, so its commands run even if the connection is ending.
    let words = this.session.transaction.next();
    try {
      if (!this.ending) words ??= this.reader.next();
    } catch (error) {
      this.ending = true;
      return ready(failure(messageOf(error)));
    }
    if (words) return this.slotFor(words, startMs);
    this.ending ||= this.inputEnded;
    return undefined;
  }

  private slotFor(words: Words, startMs: number): Entry {
    const { session } = this;
    try {
      const command = interpret(words, session);
      this.ending ||= session.quit;
      if (typeof command === 'string') return ready(command);
      const weight = sizeOf(words) + TEXT_BYTES * (command.operation.listsIds ? command.count : 1);
      return { weight, reply: undefined, command, caller: session.caller as Caller, startMs };
    } catch (error) {
      return ready(refusal(this.gateway.explain(undefined, error)));
    }
  }

  private close(): void {
    this.gateway.calls.unpause(this);
    this.queues.drop();
    this.session.transaction.forget();
    this.outbox.close();
  }
}

const ready = (reply: string): Entry => ({ weight: TEXT_BYTES + reply.length, reply });
