import { chunks } from '../base/async';
import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { catalogueRecord } from '../cluster/catalogue';
import { layOut, newCluster, readStoreTime } from '../cluster/setup';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { MAX_AHEAD_MS } from '../formats/tick-format';
import { clusterRecord, readCluster } from '../marks/cluster-record';
import { PATHS } from '../store/paths';
import { put, putEmpty, requireRecord } from '../store/records';
import type { Store } from '../store/store';
import { type Backup, hasFormat2 } from './backup';
import { planRestore } from './restore-plan';
import { restoreTables } from './restore-tables';

/**
 * How far past the store's clock an issued timestamp may lie.
 * It is the sum of a node's clock skew, a fallback window, and the time that a generator may run ahead.
 */
const TIME_MARGIN_MS = MAX_SKEW_MS + 2 * MAX_AHEAD_MS;
/** Keeps a transaction below ZooKeeper's 1 MiB, however many holders its marks have. */
const WRITES_PER_COMMIT = 100;
const UNDER_WAY = 'idmint restore is under way; if it was interrupted, run it again';
const UNDER_WAY_WITH_FILE = `${UNDER_WAY} with its backup FILE`;

export interface Restored {
  readonly clusterId: string;
  readonly keyspaces: number;
  readonly countersMoved: number;
  /** No time-based ID can be issued until this time has passed. */
  readonly resumesInMs: number;
}

/**
 * Makes a store that may have lost writes safe to use again, adding what a backup knows.
 * It only ever moves marks forward, and the cluster is frozen until its last write, so it can be run again.
 * The margins are as in `Margins`.
 * @param abandoned keyspaces whose definitions are lost, to be retired
 */
export async function restore(
  env: Environment,
  store: Store,
  backup: Backup | undefined,
  margin: bigint,
  ownMargins: ReadonlyMap<string, bigint> = new Map(),
  abandoned: readonly string[] = [],
): Promise<Restored> {
  const found = await readCluster(store);
  const clusterId = found?.clusterId ?? backup?.clusterId;
  if (!clusterId)
    throw new IdmintError('NOT_SET_UP', 'the store holds no cluster, so restore needs a backup FILE');
  refuseUnfit(env, backup, found?.record.frozen);
  const upgraded = isUpgradedAfter(found, backup);
  const plan = () =>
    planRestore(
      env,
      store,
      backup,
      { general: margin, own: ownMargins },
      abandoned,
      env.clock.wallMs() + TIME_MARGIN_MS,
      upgraded,
    );
  // Whatever the plan refuses is refused before anything is written.
  await plan();

  const path = PATHS.cluster(clusterId);
  const record = {
    ...(found?.record ?? newCluster(env.random)),
    upgraded: upgraded || undefined,
    frozen: backup ? UNDER_WAY_WITH_FILE : UNDER_WAY,
  };
  if (!found) await layOut(store, clusterId, record);
  const storeNow = await readAgreedTime(env, store);
  const upgrade = found && record.upgraded && !found.record.upgraded ? [putEmpty(PATHS.tables)] : [];
  const [freeze] = await store.commit([put(clusterRecord, path, record, found?.version ?? 0), ...upgrade]);

  // Plan again, now that no node can move a mark.
  const { keyspaces, counters, writes, tables } = await plan();
  // The tables come before their definitions, so that a second run never takes a table for lost.
  await restoreTables(env, store, { type: 'check', path, version: freeze?.version }, tables, backup?.tables);
  for (const chunk of chunks(writes, WRITES_PER_COMMIT)) await store.commit(chunk);

  const head = await requireRecord(store, catalogueRecord, PATHS.keyspaces);
  const storeMs = storeNow();
  const thawed = {
    ...record,
    // The generation is a time, because a count would repeat if the store is from before an earlier restore.
    generation: Math.max(record.generation + 1, storeMs),
    formerIds: [...new Set([...record.formerIds, backup?.clusterId ?? clusterId])].filter(
      (id) => id !== clusterId,
    ),
    notBeforeMs: Math.max(record.notBeforeMs, storeMs + TIME_MARGIN_MS),
    frozen: undefined,
  };
  // This write is conditional on this restore's own freeze, so it cannot thaw what another restore has half written.
  await store.commit([
    put(catalogueRecord, PATHS.keyspaces, { serial: head.record.serial + 1, recent: [] }, head.version),
    put(clusterRecord, path, thawed, freeze?.version),
  ]);
  return { clusterId, keyspaces, countersMoved: counters, resumesInMs: TIME_MARGIN_MS };
}

/** A store may be from before its own cluster's upgrade. Another cluster's backup must not shut out 0.1.0 nodes. */
function isUpgradedAfter(
  found: Awaited<ReturnType<typeof readCluster>>,
  backup: Backup | undefined,
): boolean {
  const needed = backup !== undefined && hasFormat2(backup);
  if (!found) return needed || backup?.upgraded === true;
  if (found.record.upgraded || !needed) return found.record.upgraded === true;
  if (found.clusterId === backup.clusterId) return true;
  throw new IdmintError(
    'NOT_UPGRADED',
    'the backup holds what idmint 0.1.0 cannot read, and that version made this cluster; run idmint upgrade first',
  );
}

function refuseUnfit({ clock }: Environment, backup: Backup | undefined, frozen: string | undefined): void {
  if (!backup && frozen === UNDER_WAY_WITH_FILE) {
    throw new IdmintError(
      'INVALID_REQUEST',
      'the restore of a backup was interrupted, and only part of it is in the store; give that FILE again',
    );
  }
  if (backup && Date.parse(backup.takenAt) > clock.wallMs() + MAX_SKEW_MS) {
    throw new IdmintError(
      'INVALID_REQUEST',
      `the backup was taken at ${backup.takenAt}, which is in this machine's future; set its clock right first`,
    );
  }
}

/** Resolves with a way to read the store's clock, which says what timestamps may have been issued. */
async function readAgreedTime(env: Environment, store: Store): Promise<() => number> {
  const time = await readStoreTime(env, store);
  if (time.trusted) return () => Math.floor(time.nowMs() - time.skewMs);
  throw new IdmintError(
    'INVALID_REQUEST',
    `this machine's clock is ${Math.round(time.skewMs / 1000)} s from the store's; set both right first`,
  );
}
