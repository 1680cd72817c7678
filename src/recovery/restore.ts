import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { durationText } from '../base/wording';
import { newCluster } from '../cluster/setup';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { DAY_MS } from '../formats/timeline';
import { type ClusterRecord, readCluster, type StoredCluster } from '../marks/cluster-record';
import type { Store } from '../store/store';
import { type Backup, hasFormat2 } from './backup';
import { FrozenStore, TIME_MARGIN_MS } from './frozen-store';
import { type Margins, refusal, refuseWhileFrozen } from './margins';
import { refuseIfMoved } from './move';
import { FILE_RESTORE_UNDER_WAY, hasOutdatedTables, isBeingRecovered, RESTORE_UNDER_WAY } from './rebuild';
import { planRestore } from './restore-plan';

/** An older backup is unlikely to be the last word. */
const MAX_AGE_WITHOUT_MARGIN_MS = 3_600_000;

export interface RestoreOptions {
  readonly backup?: Backup | undefined;
  readonly margins: Margins;
  /** Keyspaces whose definitions are lost, to be retired. */
  readonly abandoned?: readonly string[] | undefined;
  /** The operator has checked the backup's age, and this machine's clock. */
  readonly confirmOld?: boolean | undefined;
}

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
 */
export async function restore(env: Environment, store: Store, options: RestoreOptions): Promise<Restored> {
  const { backup, margins, abandoned = [] } = options;
  const found = await readCluster(store);
  const clusterId = found?.clusterId ?? backup?.clusterId;
  if (!clusterId)
    throw new IdmintError('NOT_SET_UP', 'the store holds no cluster, so restore needs a backup FILE');
  if (found) refuseIfMoved(found.record);
  if (backup) refuseWrongAge(env, backup, options, found);
  else refuseIfPartial(found?.record);
  const before = found?.record ?? newCluster(env.random);
  const record = {
    ...before,
    // Nodes and clients refuse a generation below the one that they know.
    generation: Math.max(before.generation, backup?.generation ?? 0),
    upgraded: isUpgradedAfter(found, backup) || undefined,
    rebuild: rebuildOf(found, backup),
    frozen: backup ? FILE_RESTORE_UNDER_WAY : RESTORE_UNDER_WAY,
  };
  const input = () => ({ backup, margins, abandoned, record, latestMs: env.clock.wallMs() + TIME_MARGIN_MS });
  // Whatever the plan refuses is refused before anything is written.
  await planRestore({ env, store }, input());
  const frozen = await FrozenStore.freeze({ env, store }, found, { clusterId, record }, false);
  // Plan again, now that no node can move a mark.
  const plan = await planRestore(frozen.parts, input()).catch(refuseWhileFrozen);
  const formerIds = new Set([
    ...record.formerIds,
    ...(backup?.formerIds ?? []),
    backup?.clusterId ?? clusterId,
  ]);
  formerIds.delete(clusterId);
  await frozen.finish(plan, (thawed) => ({ ...thawed, formerIds: [...formerIds] }));
  return { clusterId, keyspaces: plan.keyspaces, countersMoved: plan.counters, resumesInMs: TIME_MARGIN_MS };
}

/** A store may be from before its own cluster's upgrade. Another cluster's backup must not shut out 0.1.0 nodes. */
function isUpgradedAfter(found: StoredCluster | undefined, backup: Backup | undefined): boolean {
  const needed = backup !== undefined && hasFormat2(backup);
  if (!found) return needed || backup?.upgraded === true;
  if (found.record.upgraded || !needed) return found.record.upgraded === true;
  if (found.clusterId === backup.clusterId) return true;
  throw new IdmintError(
    'NOT_UPGRADED',
    'the backup has records that idmint 0.1.0 cannot read, and this cluster still allows nodes of that version; run idmint upgrade first',
  );
}

function rebuildOf(found: StoredCluster | undefined, backup: Backup | undefined): ClusterRecord['rebuild'] {
  if (!found || found.clusterId !== backup?.clusterId) return undefined;
  const { generation = 0, restoredIn = generation } = backup;
  return { hasOutdatedTables: hasOutdatedTables(found.record, { generation, restoredIn }) };
}

function refuseIfPartial(record: ClusterRecord | undefined): void {
  if (record?.frozen === FILE_RESTORE_UNDER_WAY)
    throw refusal(
      'the restore of a backup was interrupted, and only part of it is in the store; run idmint restore with that FILE again',
    );
  if (isBeingRecovered(record))
    throw refusal(
      'a recovery was interrupted, so the store may be incomplete; run idmint recover again, or give a backup FILE',
    );
}

/** A backup that looks old may be old, or this machine's clock may be fast. A fast clock would stop time-based IDs. */
function refuseWrongAge(
  { clock }: Environment,
  { takenAt, clusterId }: Backup,
  { margins, confirmOld }: RestoreOptions,
  found: StoredCluster | undefined,
): void {
  const ageMs = clock.wallMs() - Date.parse(takenAt);
  if (ageMs < -MAX_SKEW_MS)
    throw refusal(
      `the backup was taken at ${takenAt}, which is in the future by this machine's clock; correct the clock first`,
    );
  if (confirmOld) return;
  const age = `the backup is ${durationText(ageMs / 1000)} old by this machine's clock, which shows ${new Date(clock.wallMs()).toISOString()}`;
  if (ageMs > MAX_AGE_WITHOUT_MARGIN_MS && margins.general === 0n && found?.clusterId !== clusterId)
    throw refusal(
      `${age}, and --margin 0 says that no ID was reserved since; give a margin, or add --confirm-old if that is true`,
    );
  if (ageMs > DAY_MS)
    throw refusal(`${age}; if that time is right, and the margin covers all of that age, add --confirm-old`);
}
