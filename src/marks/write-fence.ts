import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { PATHS } from '../store/paths';
import { put } from '../store/records';
import { failedWith, type Operation, type Outcome, type Store, StoreError } from '../store/store';
import { type ClusterRecord, clusterRecord, readCluster } from './cluster-record';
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
import type { Witness } from './witness';

const POLL_MS = 10_000;
const FROZEN_POLL_MS = 1_000;

/**
 * Keeps this node from reserving in a store that has lost writes.
 *
 * 1. Every session is checked against the witness before its first write.
 * 2. Every write is conditional on the cluster's record, so one node's freeze stops all nodes,
 *    and a store that was wiped and set up again accepts nothing.
 */
export class WriteFence {
  private state: FenceState = { status: 'unchecked' };
  private readonly writes: GroupCommit;
  private readonly checking: BackgroundTask;
  private readonly resetListeners: (() => void)[] = [];

  constructor(
    private readonly env: Environment,
    private readonly store: Store,
    private readonly witness: Witness,
  ) {
    this.writes = new GroupCommit(env.clock, store, {
      current: () => this.currentPermit(),
      refused: (permit) => this.apply({ type: 'record changed', permit }),
    });
    this.checking = new BackgroundTask(env, 'check the store for lost writes', () => this.check());
  }

  /** Why issuing is frozen, if it is. */
  get frozen(): string | undefined {
    return this.state.status === 'frozen' ? this.state.reason : undefined;
  }

  /** Absent until the first check. */
  get clusterId(): string | undefined {
    return this.state.last?.clusterId;
  }

  /** The cluster as the last check found it. The first check is done before a node serves. */
  get cluster(): Permit {
    if (this.state.last) return this.state.last;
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

  /** Resolves with nothing if a condition failed and nothing was written: take a new permit, and read again. */
  commit(permit: Permit, operations: readonly Operation[]): Promise<Outcome[] | undefined> {
    return this.writes.commit(permit, operations);
  }

  stop(): Promise<void> {
    return this.checking.stop();
  }

  /** The permit, if it needs no check of the store. */
  currentPermit(): Permit | undefined {
    const { state } = this;
    return state.status === 'open' && state.last.session === this.store.session ? state.last : undefined;
  }

  private async check(): Promise<number> {
    const { store, witness } = this;
    const { session } = store;
    const found = await readCluster(store);
    const known = witness.clusterId;
    if (!found || (known && known !== found.clusterId && !found.record.formerIds.includes(known))) {
      const reason = strangerReason(known, found?.clusterId);
      this.apply({ type: 'foreign store', reason });
      throw new IdmintError('NOT_SET_UP', reason);
    }
    const current = this.currentPermit();
    if (current?.session === session && current.version === found.version) return POLL_MS;

    const { clusterId, record, version } = found;
    const loss = lossIn(this.state, record.generation) ?? (await this.findLoss(record));
    if (store.session !== session)
      throw new StoreError('unavailable', 'the connection to the store was lost');
    if (!record.frozen && !loss) await witness.adopt(clusterId, record);
    if (clusterId !== this.clusterId) store.watch(PATHS.cluster(clusterId), this.checking.kick);
    this.apply({ type: 'checked', found: { ...found, session }, loss });
    if (loss && !record.frozen) {
      const freeze = put(
        clusterRecord,
        PATHS.cluster(clusterId),
        { ...record, frozen: loss.reason },
        version,
      );
      await store.commit([freeze]).catch((error: unknown) => {
        // Another node has most likely frozen the cluster first. If not, the next check tries again.
        if (!failedWith(error, 'conflict')) throw error;
      });
    }
    return this.frozen ? FROZEN_POLL_MS : POLL_MS;
  }

  private async findLoss(record: ClusterRecord): Promise<Loss | undefined> {
    const lost = record.frozen ? undefined : await this.witness.findLoss(this.store, record);
    if (!lost) return undefined;
    const reason = `the store has lost confirmed writes (${lost}); stop all nodes and run idmint restore`;
    return { generation: record.generation, reason };
  }

  private apply(event: FenceEvent): void {
    const before = this.state;
    const after = nextState(before, event);
    this.state = after;
    if (!isReset(before, after)) return;
    if (after.status === 'frozen') this.env.log.error({ reason: after.reason }, 'issuing is frozen');
    else if (before.last)
      this.env.log.warn({ generation: this.cluster.record.generation }, 'the store is whole again');
    for (const listener of this.resetListeners) listener();
  }
}

function strangerReason(known: string | undefined, found: string | undefined): string {
  if (!known) return 'the store holds no idmint cluster; make one, once, with idmint init';
  return (
    `this node belongs to the cluster ${known}, and the store holds ${found ? `the cluster ${found}` : 'none'}; ` +
    'if the store was wiped, recover with idmint restore FILE; to join another cluster, use a new --data-dir'
  );
}
