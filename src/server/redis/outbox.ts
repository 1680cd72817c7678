import type { Socket } from 'node:net';
import type { Recipient } from '../budgets/answer-budget';
import { type CallBudget, REQUEST_BYTES } from '../budgets/call-budget';

/** What a key's call takes while it waits for the store or an owner, beside its commands. */
const KEY_BYTES = 2 * REQUEST_BYTES;

/** The place of one reply in a connection's order. */
export interface Slot {
  /** The bytes that the command and its reply are expected to take. */
  readonly weight: number;
  /** Absent until it is ready. */
  reply: string | undefined;
}

/** Sends a connection's replies in the order of its commands, and counts them in the node's budgets until then. */
export class Outbox {
  /** The weight of the replies that are not yet handed to the socket. */
  weight = 0;
  /** How many keys those replies wait for. */
  keyCount = 0;
  /** Oldest first. */
  private readonly slots: Slot[] = [];
  /** What frees the room that large replies hold in an answer budget. */
  private readonly rooms = new Map<Slot, (() => void)[]>();
  /** What the socket has been given and has not sent. */
  private unsentBytes = 0;
  private countedBytes = 0;

  constructor(
    private readonly socket: Socket,
    private readonly calls: CallBudget,
  ) {}

  /** Whether every reply has been handed to the socket. */
  get isEmpty(): boolean {
    return this.slots.length === 0;
  }

  add(slot: Slot): void {
    this.slots.push(slot);
    this.weight += slot.weight;
  }

  /** For a call whose last reply goes into this slot. */
  recipientOf(slot: Slot): Recipient {
    const actions: (() => void)[] = [];
    this.rooms.set(slot, actions);
    const onDone = (action: () => void): void => {
      if (this.socket.destroyed) action();
      else actions.push(action);
    };
    return { connection: this.socket, onDone, asText: true, patient: true };
  }

  freeRoomOf(slot: Slot): void {
    const actions = this.rooms.get(slot) ?? [];
    this.rooms.delete(slot);
    for (const action of actions) action();
  }

  /** Sends the replies at the front that are ready, in one write. */
  flush(): void {
    const { slots, socket } = this;
    let replies = '';
    let ready = 0;
    for (; ready < slots.length; ready++) {
      const { reply, weight } = slots[ready] as Slot;
      if (reply === undefined) break;
      replies += reply;
      this.weight -= weight;
    }
    if (ready > 0) {
      const sent = slots.splice(0, ready);
      const holders = this.rooms.size > 0 ? sent.filter((slot) => this.rooms.has(slot)) : undefined;
      // A joined string keeps all its pieces, so one that must wait takes less memory as a buffer.
      const data = socket.writableLength > 0 ? Buffer.from(replies, 'latin1') : replies;
      // Large replies are counted in an answer budget already.
      const bytes = REQUEST_BYTES + (holders?.length ? 0 : replies.length);
      this.unsentBytes += bytes;
      socket.write(data, 'latin1', () => {
        this.unsentBytes -= bytes;
        if (holders) for (const slot of holders) this.freeRoomOf(slot);
        this.count();
      });
    }
    this.count();
  }

  /** Call it once the socket is closed. */
  close(): void {
    for (const slot of this.rooms.keys()) this.freeRoomOf(slot);
    this.count();
  }

  /** Tells the node's budget what is owed now. */
  count(): void {
    const { socket, calls } = this;
    const owed =
      this.slots.length * REQUEST_BYTES +
      this.keyCount * KEY_BYTES +
      (socket.writableLength > 0 ? this.unsentBytes : 0);
    const change = (socket.destroyed ? 0 : owed) - this.countedBytes;
    this.countedBytes += change;
    if (change > 0) calls.take(socket, change);
    else if (change < 0) calls.release(socket, -change);
  }
}
