import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { LOST_RACE, retryLostRaces } from '../base/race';
import { PATHS } from '../store/paths';
import { put } from '../store/records';
import { failedWith, type Operation, type Outcome, type Store, StoreError } from '../store/store';
import { type Cluster, clusterRecord, readCluster, type StoredCluster } from './cluster-record';
import {
  type FenceEvent,
  type FenceState,
  isReset,
  type Loss,
  lossIn,
  nextState,
  type Permit,
} from './fence-state';
import { GroupCommit } from './group-commit';
import type { JournalEntry } from './journal/entries';
import type { Journal } from './journal/journal';
import type { Witness } from './witness';

const POLL_MS = 10_000;
const FROZEN_POLL_MS = 1_000;

/**
 * Keeps this node from reserving in a store that has lost writes.
 *
 * 1. Every session is checked against the journal before its first write.
 * 2. Every write is conditional on the cluster's record, so one node's freeze stops all nodes,
 *    and a store that was wiped and set up again accepts nothing.
 * 3. Every confirmed write is in the journal before its caller hears of it.
 */
export class WriteFence {
  private state: FenceState = { status: 'unchecked' };
  private readonly writes: GroupCommit;
  private readonly checking: BackgroundTask;
  private readonly resetListeners: (() => void)[] = [];

  /**
   * @param witness absent for a standalone server, whose store checks itself
   * @param prepare is awaited before the fence opens after a freeze
   */
  constructor(
    private readonly env: Environment,
    private readonly store: Store,
    private readonly witness?: Witness,
    private readonly prepare?: () => Promise<void>,
  ) {
    this.writes = new GroupCommit(env.clock, store, {
      current: () => this.currentPermit(),
      refused: (permit) => this.apply({ type: 'record changed', permit }),
      journal: (entries) => this.journal?.append(entries),
    });
    this.checking = new BackgroundTask(env, 'check the store for lost writes', () =>
      retryLostRaces(env, "other changes to the cluster's record keep coming first", () => this.check()),
    );
  }

  get journal(): Journal | undefined {
    return this.witness?.journal;
  }

  /** Why issuing is frozen, if it is. */
  get frozen(): string | undefined {
    return this.state.status === 'frozen' ? this.state.reason : undefined;
  }

  /** Absent until the first check. */
  get clusterId(): string | undefined {
    return this.state.last?.clusterId;
  }

  /** The cluster as the last check found it, or else as the journal has it. A node serves only once it has one. */
  get cluster(): Cluster {
    const cluster = this.state.last ?? this.journal?.state.cluster;
    if (cluster) return cluster;
    throw new IdmintError('STARTING', 'this node is starting');
  }

  /** Calls `listener` on a freeze, a thaw or a restore. Whatever was reserved or read before is then invalid. */
  onReset(listener: () => void): void {
    this.resetListeners.push(listener);
  }

  /** Rejects unless the store holds this node's cluster. A frozen cluster is accepted. */
  identify(): Promise<void> {
    return this.checking.run();
  }

  async permit(): Promise<Permit> {
    if (!this.frozen) this.journal?.refuseIfFailing();
    if (!this.frozen && this.store.session !== 0 && !this.currentPermit()) {
      await this.identify().catch((error: unknown) => {
        if (!this.frozen) throw error;
      });
    }
    this.refuseIfFrozen();
    const permit = this.currentPermit();
    if (permit) return permit;
    throw new StoreError('unavailable', 'this node has no connection to its store, and cannot reserve IDs');
  }

  refuseIfFrozen(): void {
    if (this.frozen) throw new IdmintError('FROZEN', `issuing is frozen: ${this.frozen}`);
  }

  /** Call this when a record seems damaged. If the whole store is gone, the freeze explains that better. */
  async refuseIfStoreIsLost(): Promise<void> {
    await this.identify().catch(() => undefined);
    this.refuseIfFrozen();
  }

  /**
   * Resolves with nothing if a condition failed and nothing was written: take a new permit, and read again.
   * @param entries for the journal, once the write is confirmed
   */
  commit(
    permit: Permit,
    operations: readonly Operation[],
    entries?: readonly JournalEntry[],
  ): Promise<Outcome[] | undefined> {
    return this.writes.commit(permit, operations, entries);
  }

  /** Freezes the cluster, because a record that was read with this permit is behind what this node wrote to it. */
  reportLoss(permit: Permit, lost: string): never {
    if (permit !== this.currentPermit())
      throw new StoreError('unavailable', 'the connection to the store was lost');
    this.apply({ type: 'record lost', loss: lossOf(permit, lost) });
    this.checking.kick();
    throw new IdmintError('FROZEN', `issuing is frozen: ${this.frozen}`);
  }

  stop(): Promise<void> {
    return this.checking.stop();
  }

  /** The permit, if it needs no check of the store. */
  currentPermit(): Permit | undefined {
    const { state } = this;
    const isOpen = state.status === 'open' && state.last.session === this.store.session;
    return isOpen && this.journal?.failure === undefined ? state.last : undefined;
  }

  private async check(): Promise<number | typeof LOST_RACE> {
    const { store, witness } = this;
    const { session } = store;
    const found = await this.readOwnCluster();
    const { status, last } = this.state;
    if (status === 'open' && last.session === session && last.version === found.version) return POLL_MS;

    const { clusterId, record } = found;
    let loss = lossIn(this.state, record.generation);
    let tally: Permit['tally'];
    if (witness && !loss && !record.frozen) {
      const verdict = await witness.examine(found);
      if (!verdict) return LOST_RACE;
      if ('tally' in verdict) tally = verdict.tally;
      // A recovery may have ended meanwhile. The others then speak of a later generation than was read here.
      else if ((await readCluster(store))?.version !== found.version) return LOST_RACE;
      else loss = lossOf(found, verdict.lost);
    }
    if (this.frozen && !loss && !record.frozen) await this.prepare?.();
    if (store.session !== session)
      throw new StoreError('unavailable', 'the connection to the store was lost');
    if (clusterId !== this.clusterId) store.watch(PATHS.cluster(clusterId), this.checking.kick);
    loss ??= lossIn(this.state, record.generation);
    this.apply({ type: 'checked', found: { ...found, session, tally }, loss });
    if (loss && !record.frozen) await this.freezeStore(found, loss);
    // A recovery must not bring a cluster back that has moved.
    if (record.moved && !this.journal?.state.cluster?.record.moved)
      this.journal?.remember([{ type: 'cluster', clusterId, record }]);
    return this.frozen ? FROZEN_POLL_MS : POLL_MS;
  }

  private async readOwnCluster(): Promise<StoredCluster> {
    const found = await readCluster(this.store);
    const known = this.journal?.identity.record.clusterId;
    if (found && (!known || known === found.clusterId || found.record.formerIds.includes(known)))
      return found;
    const reason = strangerReason(known, found?.clusterId);
    this.apply({ type: 'foreign store', reason });
    throw new IdmintError('NOT_SET_UP', reason);
  }

  private async freezeStore({ clusterId, record, version }: StoredCluster, { reason }: Loss): Promise<void> {
    const freeze = put(clusterRecord, PATHS.cluster(clusterId), { ...record, frozen: reason }, version);
    await this.store.commit([freeze]).catch((error: unknown) => {
      // Another node has most likely frozen the cluster first. If not, the next check tries again.
      if (!failedWith(error, 'conflict')) throw error;
    });
  }

  private apply(event: FenceEvent): void {
    const before = this.state;
    const after = nextState(before, event);
    this.state = after;
    if (!isReset(before, after)) return;
    if (after.status === 'frozen') {
      // A node that belongs to no cluster yet ends with this reason.
      if (after.last ?? this.journal?.state.cluster)
        this.env.log.error({ reason: after.reason }, 'issuing is frozen');
    } else if (before.status !== 'unchecked')
      this.env.log.warn({ generation: this.cluster.record.generation }, 'the store is whole again');
    for (const listener of this.resetListeners) listener();
  }
}

function lossOf({ record: { generation } }: Cluster, lost: string): Loss {
  return {
    generation,
    reason: `the store has lost confirmed writes (${lost}); rebuild it with idmint recover`,
  };
}

function strangerReason(known: string | undefined, found: string | undefined): string {
  if (!known) return 'the store holds no idmint cluster; make one, once, with idmint init';
  return (
    `this node belongs to the cluster ${known}, and the store holds ${found ? `the cluster ${found}` : 'none'}; ` +
    'if the store was wiped, rebuild it with idmint recover; to join another cluster, use a new --data-dir'
  );
}
