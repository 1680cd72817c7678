import type { Environment } from '../core/environment';
import { IdmintError } from '../core/errors';
import { Routine } from '../core/routine';
import { failedWith, type Operation, type Outcome, type Store, StoreError } from '../store/store';
import { type ClusterRecord, clusterRecord, PATHS, put, readRecord, type Stored } from './records';
import type { Witness } from './witness';

const POLL_MS = 10_000;
const FROZEN_POLL_MS = 1_000;

/** Proof that the store was found whole on one session, with the cluster's record at one version. */
export interface Permit extends Stored<ClusterRecord> {
  readonly clusterId: string;
  readonly session: number;
}

export async function readCluster(
  store: Store,
): Promise<(Stored<ClusterRecord> & { clusterId: string }) | undefined> {
  const [clusterId] = await store.list(PATHS.clusters);
  const stored = clusterId && (await readRecord(store, clusterRecord, PATHS.cluster(clusterId)));
  return stored ? { ...stored, clusterId } : undefined;
}

/**
 * Keeps this node from reserving in a store that has lost writes.
 *
 * 1. Every session is checked against the witness before its first write.
 * 2. Every write is conditional on the cluster's record, so one node's freeze stops all nodes,
 *    and a store that was wiped and set up again accepts nothing.
 */
export class Guard {
  /** Why nothing may be issued. */
  frozen?: string;
  /** Set after the first check. */
  latest!: Permit;
  private valid?: Permit;
  /** Outlives the evidence, which other nodes' writes may cover before the freeze lands. */
  private loss?: { readonly generation: number; readonly reason: string };
  private readonly checking: Routine;
  private readonly resetListeners: (() => void)[] = [];

  constructor(
    private readonly env: Environment,
    readonly store: Store,
    readonly witness: Witness,
  ) {
    this.checking = new Routine(env, 'check the store for lost writes', () => this.check());
  }

  /** On a freeze, a thaw or a restore: whatever was reserved or read before no longer counts. */
  onReset(listener: () => void): void {
    this.resetListeners.push(listener);
  }

  /** Rejects unless the store holds this node's cluster. It may be frozen. */
  identify(): Promise<void> {
    return this.checking.run();
  }

  async permit(): Promise<Permit> {
    if (!this.frozen && this.store.session !== 0 && this.valid?.session !== this.store.session) {
      await this.identify().catch((error: unknown) => {
        if (!this.frozen) throw error;
      });
    }
    this.refuseIfFrozen();
    if (this.valid?.session !== this.store.session) {
      throw new StoreError('unavailable', 'this node has no connection to its store, and cannot reserve IDs');
    }
    return this.valid;
  }

  refuseIfFrozen(): void {
    if (this.frozen) throw new IdmintError('FROZEN', `issuing is frozen: ${this.frozen}`);
  }

  /** Resolves with nothing if a condition failed and nothing was written: take a new permit, and read again. */
  async commit(permit: Permit, operations: readonly Operation[]): Promise<Outcome[] | undefined> {
    if (permit !== this.valid || permit.session !== this.store.session) return undefined;
    const fence = { type: 'check', path: PATHS.cluster(permit.clusterId), version: permit.version } as const;
    try {
      return (await this.store.commit([fence, ...operations])).slice(1);
    } catch (error) {
      if (!failedWith(error, 'conflict', 'missing')) throw error;
      if ((await this.store.read(fence.path))?.version !== permit.version) this.valid = undefined;
      return undefined;
    }
  }

  stop(): Promise<void> {
    return this.checking.stop();
  }

  private async check(): Promise<number> {
    const { store, witness } = this;
    const { session } = store;
    const found = await readCluster(store);
    const known = witness.clusterId;
    if (!found || (known && known !== found.clusterId && !found.record.formerIds.includes(known))) {
      const reason = strangerReason(known, found?.clusterId);
      this.enter(undefined, reason);
      throw new IdmintError('NOT_SET_UP', reason);
    }
    if (this.valid?.session === session && this.valid.version === found.version) return POLL_MS;

    const { clusterId, record, version } = found;
    if (this.loss && record.generation > this.loss.generation) this.loss = undefined;
    const lost = this.loss || record.frozen ? undefined : await witness.findLoss(store, record);
    if (store.session !== session)
      throw new StoreError('unavailable', 'the connection to the store was lost');
    if (lost) {
      const reason = `the store has lost confirmed writes (${lost}); stop all nodes and run idmint restore`;
      this.loss = { generation: record.generation, reason };
    }
    const frozen = record.frozen ?? this.loss?.reason;
    if (!frozen) await witness.adopt(clusterId, record);
    if (clusterId !== this.latest?.clusterId) store.watch(PATHS.cluster(clusterId), this.checking.kick);
    this.enter({ ...found, session }, frozen);
    if (frozen && !record.frozen)
      await store.commit([put(PATHS.cluster(clusterId), { ...record, frozen }, version)]);
    return frozen ? FROZEN_POLL_MS : POLL_MS;
  }

  private enter(permit: Permit | undefined, frozen: string | undefined): void {
    const before = this.latest;
    const restored = permit !== undefined && permit.record.generation !== before?.record.generation;
    const reset = restored || Boolean(frozen) !== Boolean(this.frozen);
    this.latest = permit ?? before;
    this.valid = frozen ? undefined : permit;
    this.frozen = frozen;
    if (!reset || !this.latest) return;
    if (frozen) this.env.log.error({ reason: frozen }, 'issuing is frozen');
    else if (before)
      this.env.log.warn({ generation: this.latest.record.generation }, 'the store is whole again');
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
