import { asksTooMuch } from '../../base/errors';
import type { Caller } from '../access/access';
import type { Gateway } from '../gateway';
import { canShare, execute, type KeyCommand } from './key-commands';
import type { Outbox, Slot } from './outbox';
import { refusal } from './wire';

export interface Waiter extends Slot {
  readonly command: KeyCommand;
  readonly caller: Caller;
  readonly startMs: number;
}

interface Queue {
  readonly key: string;
  /** Oldest first. */
  waiters: Waiter[];
  /** How many commands may share the next call. */
  groupSize: number;
}

/**
 * Runs one connection's commands on counters.
 *
 * 1. A key has one call under way at most, so its commands take effect in order, whichever node serves them.
 * 2. Neighbours in a key's queue share a call. So a pipeline costs one write to the store, not one for each command.
 * 3. Different keys do not wait for each other.
 */
export class KeyQueues {
  private readonly queues = new Map<string, Queue>();
  private unstarted: Queue[] = [];

  /** @param onLateReplies called when replies have become ready after `start` returned */
  constructor(
    private readonly gateway: Gateway,
    private readonly outbox: Outbox,
    private readonly onLateReplies: () => void,
  ) {}

  add(waiter: Waiter): void {
    const { key } = waiter.command;
    const known = this.queues.get(key);
    if (known) {
      known.waiters.push(waiter);
      return;
    }
    const queue = { key, waiters: [waiter], groupSize: Number.POSITIVE_INFINITY };
    this.queues.set(key, queue);
    this.unstarted.push(queue);
    this.outbox.keyCount++;
  }

  /** Begins to serve the new commands. Call it after adding all that have arrived, so that they can share calls. */
  start(): void {
    const { unstarted } = this;
    if (unstarted.length === 0) return;
    this.unstarted = [];
    for (const queue of unstarted) this.serve(queue);
  }

  /** Forgets the commands whose calls have not begun. */
  drop(): void {
    for (const queue of this.queues.values()) queue.waiters = [];
  }

  private serve(queue: Queue): void {
    while (queue.waiters.length > 0) {
      const group = takeGroup(queue);
      try {
        const replies = execute(this.gateway, (group[0] as Waiter).caller, group.map(commandOf), () =>
          this.outbox.recipientOf(group.at(-1) as Waiter),
        );
        if (replies instanceof Promise) {
          void this.serveAfter(queue, group, replies);
          return;
        }
        this.answer(queue, group, replies);
      } catch (error) {
        this.refuse(queue, group, error);
      }
    }
    this.queues.delete(queue.key);
    this.outbox.keyCount--;
  }

  private async serveAfter(queue: Queue, group: Waiter[], replies: Promise<string[]>): Promise<void> {
    try {
      this.answer(queue, group, await replies);
    } catch (error) {
      this.refuse(queue, group, error);
    }
    this.serve(queue);
    this.onLateReplies();
  }

  private answer(queue: Queue, group: Waiter[], replies: string[]): void {
    for (let i = 0; i < group.length; i++) (group[i] as Waiter).reply = replies[i];
    queue.groupSize *= 2;
    this.measure(group);
  }

  private refuse(queue: Queue, group: Waiter[], thrown: unknown): void {
    const { gateway } = this;
    const { method } = (group[0] as Waiter).command.operation;
    const error = gateway.explain(method, thrown);
    this.outbox.freeRoomOf(group.at(-1) as Waiter);
    if (asksTooMuch(error) && group.length > 1) {
      // Together the commands asked for too many IDs, but fewer of them may succeed.
      queue.waiters = group.concat(queue.waiters);
      queue.groupSize = group.length >> 1;
      return;
    }
    const reply = refusal(error);
    for (const waiter of group) waiter.reply = reply;
    gateway.metrics.countError(method, error, group.length);
    this.measure(group);
  }

  private measure(group: Waiter[]): void {
    const { metrics, node } = this.gateway;
    const { command, startMs } = group[0] as Waiter;
    metrics.observeMany(command.operation.method, node.env.clock.monotonicMs() - startMs, group.length);
  }
}

const commandOf = ({ command }: Waiter): KeyCommand => command;

function takeGroup({ waiters, groupSize }: Queue): Waiter[] {
  const { command, caller } = waiters[0] as Waiter;
  let size = 1;
  for (; size < waiters.length && size < groupSize; size++) {
    const next = waiters[size] as Waiter;
    if (next.caller !== caller || !canShare(command, next.command)) break;
  }
  return waiters.splice(0, size);
}
