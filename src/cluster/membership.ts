import { z } from 'zod';
import { inBatches } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { PATHS } from '../store/paths';
import { encode, FORMAT, readRecord } from '../store/records';
import { failedWith, type Store } from '../store/store';
import { Ring } from './ring';

const PREFIX = 'member-';
const POLL_MS = 10_000;
/** Time for every live node to see a change and act on it. */
export const SETTLE_MS = 1_000;

const memberRecord = z.object({
  name: z.string(),
  address: z.string(),
  weight: z.number(),
  /** Names the process. */
  instance: z.string(),
  /** Set when a process registers again: its first number, so that a reconnect does not make it look newer. */
  firstNumber: z.number().optional(),
  /** The newest format that it reads. Absent for idmint 0.1.0. */
  reads: z.number().optional(),
  /** Names its data directory. Absent for idmint 0.1.0. */
  nodeId: z.string().optional(),
});

export interface Member extends z.infer<typeof memberRecord> {
  readonly number: number;
}

export type Identity = Pick<Member, 'name' | 'address' | 'weight'>;

/** Tracks the live members. While the store is out of reach, the last known list stays in use. */
export class Membership {
  /** Set before joining; the address is known only once the node listens. */
  self!: Identity;
  ring = new Ring<Member>([]);
  /** The number of this process's newest registration. */
  number = 0;
  /** Until this time on the monotonic clock, other nodes may still use the earlier list of members. */
  settledAtMs = Number.NEGATIVE_INFINITY;
  readonly refreshing: BackgroundTask;
  private readonly instance: string;
  private firstNumber?: number;
  private registered?: { readonly child: string; readonly session: number };
  private wanted = false;
  /** By record name. A member's record never changes. */
  private known = new Map<string, Member>();
  private readonly listeners: (() => void)[] = [];

  constructor(
    private readonly env: Environment,
    private readonly store: Store,
    private readonly nodeId: string,
  ) {
    this.instance = env.random.hex(8);
    this.refreshing = new BackgroundTask(env, 'read the members', () => this.refresh());
    store.watch(PATHS.members, this.refreshing.kick);
    store.onSessionChange(() => {
      this.wanted = false;
      this.known = new Map();
    });
  }

  readonly isSelf = (member: Member): boolean => member.instance === this.instance;

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** Registers for the current session. */
  join(): Promise<void> {
    this.wanted = true;
    return this.refreshing.run();
  }

  async leave(): Promise<void> {
    await this.refreshing.stop();
    if (this.registered?.session === this.store.session) await this.remove(this.registered.child);
  }

  /** Every live process, including those that a newer process of the same name has displaced. */
  processes(): Member[] {
    return [...new Map([...this.known.values()].map((member) => [member.instance, member])).values()];
  }

  /** The other nodes that this one last knew, and those that the store lists. It may run before the store is checked. */
  async acquaintances(): Promise<Member[]> {
    const listed = await inBatches(await this.store.list(PATHS.members), (child) => this.read(child));
    const all = [...this.ring.members, ...listed].filter((member) => member !== undefined);
    const others = all.filter(({ nodeId }) => nodeId !== undefined && nodeId !== this.nodeId);
    return [...new Map(others.map((member) => [member.address, member])).values()];
  }

  private async refresh(): Promise<number> {
    // Until the session has been checked and joined, the store may be an empty or a foreign one.
    if (!this.wanted) return Number.POSITIVE_INFINITY;
    let children = await this.store.list(PATHS.members);
    if (this.registered?.session !== this.store.session || !children.includes(this.registered.child)) {
      await this.register();
      children = await this.store.list(PATHS.members);
    }
    const found = await inBatches(children.sort(), async (child) => [child, await this.read(child)] as const);
    this.known = new Map(found.filter((entry): entry is [string, Member] => entry[1] !== undefined));
    this.place();
    for (const [child, member] of this.known) {
      // An earlier session's record would linger, and look alive after this process has left.
      if (this.isSelf(member) && child !== this.registered?.child) await this.remove(child);
    }
    return POLL_MS;
  }

  private async register(): Promise<void> {
    const { session } = this.store;
    const data = encode(memberRecord, "this node's member record", {
      ...this.self,
      instance: this.instance,
      firstNumber: this.firstNumber,
      reads: FORMAT,
      nodeId: this.nodeId,
    });
    const [outcome] = await this.store.commit([
      { type: 'create', path: `${PATHS.members}/${PREFIX}`, data, mode: 'ephemeral-sequential' },
    ]);
    this.registered = { child: outcome?.path.slice(PATHS.members.length + 1) ?? '', session };
    this.number = outcome?.sequence ?? 0;
    this.firstNumber ??= this.number;
  }

  private async read(child: string): Promise<Member | undefined> {
    const known = this.known.get(child);
    if (known) return known;
    const stored = await readRecord(this.store, memberRecord, `${PATHS.members}/${child}`);
    return stored && { ...stored.record, number: Number(child.slice(PREFIX.length)) };
  }

  private async remove(child: string): Promise<void> {
    await this.store
      .commit([{ type: 'remove', path: `${PATHS.members}/${child}` }])
      .catch((error: unknown) => {
        if (!failedWith(error, 'missing')) throw error;
      });
  }

  private place(): void {
    const age = (member: Member): number => member.firstNumber ?? member.number;
    const oldestFirst = this.processes().sort((a, b) => age(a) - age(b));
    const members = [...new Map(oldestFirst.map((member) => [member.name, member])).values()];
    const before = new Set(this.ring.members.map(({ instance }) => instance));
    if (members.length === before.size && members.every(({ instance }) => before.has(instance))) return;
    const alone = [...this.ring.members, ...oldestFirst].every(this.isSelf);
    this.ring = new Ring(members, this.ring);
    if (!alone) this.settledAtMs = this.env.clock.monotonicMs() + SETTLE_MS;
    this.env.log.info({ members: members.length }, 'the members changed');
    for (const listener of this.listeners) listener();
  }
}
