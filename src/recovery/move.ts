import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { LOST_RACE, retryLostRaces } from '../base/race';
import { type ClusterRecord, clusterRecord, readCluster, type StoredCluster } from '../marks/cluster-record';
import type { WriteFence } from '../marks/write-fence';
import { PATHS } from '../store/paths';
import { put } from '../store/records';
import { failedWith, type Store } from '../store/store';

const MOVED =
  'a final backup has stopped this cluster for good; use the cluster that the backup was restored into';

/** Freezes the cluster so that nothing thaws it again. It may be repeated, because the backup may have failed. */
export function stopForGood(env: Environment, store: Store, fence: WriteFence): Promise<StoredCluster> {
  return retryLostRaces(env, "other changes to the cluster's record keep coming first", async () => {
    await fence.identify();
    const found = await readCluster(store);
    if (found?.record.moved) return found;
    const { clusterId, record, version } = await fence.permit();
    const stop = put(
      clusterRecord,
      PATHS.cluster(clusterId),
      { ...record, frozen: MOVED, moved: true },
      version,
    );
    await store.commit([stop]).catch((error: unknown) => {
      if (!failedWith(error, 'conflict')) throw error;
    });
    return LOST_RACE;
  });
}

export function refuseIfMoved({ moved }: ClusterRecord): void {
  if (moved) {
    throw new IdmintError(
      'INVALID_REQUEST',
      'a final backup has stopped this cluster for good; restore that backup into an empty root or a new data directory',
    );
  }
}
