import { chunks } from '../base/async';
import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { catalogueRecord } from '../cluster/catalogue-records';
import { layOut, readStoreTime } from '../cluster/setup';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { MAX_AHEAD_MS } from '../formats/tick-format';
import { type Cluster, type ClusterRecord, clusterRecord, type StoredCluster } from '../marks/cluster-record';
import { GuardedStore } from '../store/guarded-store';
import { PATHS } from '../store/paths';
import { put, putEmpty, requireRecord } from '../store/records';
import { failedWith } from '../store/store';
import type { OfflineParts } from './offline-tables';
import type { RestorePlan } from './restore-plan';
import { restoreTables } from './restore-tables';

/**
 * How far past the store's clock an issued timestamp may lie.
 * It is the sum of a node's clock skew, a fallback window, and the time that a generator may run ahead.
 */
export const TIME_MARGIN_MS = MAX_SKEW_MS + 2 * MAX_AHEAD_MS;
/** Keeps a transaction below ZooKeeper's 1 MiB, however many holders its marks have. */
const WRITES_PER_COMMIT = 100;

/**
 * A store that a restore or a recovery has frozen, to write a plan into it.
 * Every write is conditional on this freeze, so two runs cannot mix, and neither can thaw what the other has begun.
 */
export class FrozenStore {
  private constructor(
    /** Its store has the condition. */
    readonly parts: OfflineParts,
    private readonly cluster: StoredCluster,
    private readonly storeNowMs: () => number,
    private readonly isExact: boolean,
  ) {}

  /**
   * @param cluster with the reason in `frozen`
   * @param isExact whether all horizons are known. If not, the clocks say which timestamps may have been issued.
   */
  static async freeze(
    parts: OfflineParts,
    found: StoredCluster | undefined,
    { clusterId, record }: Cluster,
    isExact: boolean,
  ): Promise<FrozenStore> {
    const { env, store } = parts;
    const path = PATHS.cluster(clusterId);
    if (!found) await layOut(store, clusterId, record);
    const storeNowMs = await readTime(env, parts, isExact);
    const upgrade = found && record.upgraded && !found.record.upgraded ? [putEmpty(PATHS.tables)] : [];
    const [freeze] = await store
      .commit([put(clusterRecord, path, record, found?.version ?? 0), ...upgrade])
      .catch(explainConflict);
    const version = freeze?.version as number;
    const guarded = new GuardedStore(store, [{ type: 'check', path, version }]);
    return new FrozenStore({ ...parts, store: guarded }, { clusterId, record, version }, storeNowMs, isExact);
  }

  async refuseIfOvertaken(): Promise<void> {
    await this.parts.store.commit([]).catch(explainConflict);
  }

  /** Writes the plan, and thaws the store in a new generation. */
  async finish(plan: RestorePlan, complete: (record: ClusterRecord) => ClusterRecord): Promise<void> {
    await this.write(plan, complete).catch(explainConflict);
  }

  private async write(plan: RestorePlan, complete: (record: ClusterRecord) => ClusterRecord): Promise<void> {
    const { store } = this.parts;
    const { clusterId, record, version } = this.cluster;
    // The tables come before their definitions, so that a second run never takes a table for lost.
    await restoreTables(this.parts, plan.tables, plan.saved);
    for (const chunk of chunks(plan.writes, WRITES_PER_COMMIT)) await store.commit(chunk);
    const head = await requireRecord(store, catalogueRecord, PATHS.keyspaces);
    const storeMs = this.storeNowMs();
    const thawed = complete({
      ...record,
      // The generation is a time, because a count would repeat if the store is from before an earlier restore.
      generation: Math.max(record.generation + 1, storeMs),
      ...(!this.isExact && {
        notBeforeMs: Math.max(record.notBeforeMs, storeMs + TIME_MARGIN_MS),
        poolsNotBeforeMs: plan.poolsNotBeforeMs,
      }),
      recovered: undefined,
      rebuild: undefined,
      frozen: undefined,
    });
    await store.commit([
      put(catalogueRecord, PATHS.keyspaces, { serial: head.record.serial + 1, recent: [] }, head.version),
      put(clusterRecord, PATHS.cluster(clusterId), thawed, version),
    ]);
  }
}

async function readTime(env: Environment, { store }: OfflineParts, isExact: boolean): Promise<() => number> {
  const time = await readStoreTime(env, store);
  if (time.trusted) return () => Math.floor(time.nowMs() - time.skewMs);
  if (isExact) return () => Math.floor(time.safeMs());
  throw new IdmintError(
    'INVALID_REQUEST',
    `this machine's clock is ${Math.round(time.skewMs / 1000)} s from the store's; correct both clocks first`,
  );
}

function explainConflict(error: unknown): never {
  if (!failedWith(error, 'conflict')) throw error;
  throw new IdmintError(
    'BUSY',
    'the store changed meanwhile, most likely by another recovery or restore; check idmint status, and run this again if the cluster is still frozen',
  );
}
