import { z } from 'zod';
import { PATHS } from '../store/paths';
import { readRecord, type Stored, withFormat2 } from '../store/records';
import type { Store } from '../store/store';

const clusterShape = z.object({
  /** It rises with each restore. Revisions can be compared only within one generation. */
  generation: z.number(),
  /** Every horizon counts as at least this time, because the marks with the real horizons may be lost. */
  notBeforeMs: z.number(),
  /** The clusters whose backups were restored into this one. */
  formerIds: z.array(z.string()),
  /** The secret by which nodes recognise each other. */
  peerSecret: z.string(),
  frozen: z.string().optional(),
  /** Whether the store may hold records of format 2. No 0.1.0 node can join such a cluster. */
  upgraded: z.boolean().optional(),
});
export const clusterRecord = withFormat2(clusterShape, ({ upgraded = false }) => upgraded);
export type ClusterRecord = z.infer<typeof clusterRecord>;

export async function readCluster(
  store: Store,
): Promise<(Stored<ClusterRecord> & { clusterId: string }) | undefined> {
  const [clusterId] = await store.list(PATHS.clusters);
  const stored = clusterId && (await readRecord(store, clusterRecord, PATHS.cluster(clusterId)));
  return stored ? { ...stored, clusterId } : undefined;
}
