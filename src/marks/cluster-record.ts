import { z } from 'zod';
import { PATHS } from '../store/paths';
import { readRecord, type Stored, withFormat2 } from '../store/records';
import type { Store } from '../store/store';

const clusterShape = z.object({
  /** It rises with each recovery or restore. Revisions can be compared only within one generation. */
  generation: z.number(),
  /** Every horizon counts as at least this time, because the marks with the real horizons may be lost. */
  notBeforeMs: z.number(),
  /** By pool: a time that stands in for `notBeforeMs`, where a restore has moved the horizons themselves. */
  poolsNotBeforeMs: z.record(z.string(), z.number()).optional(),
  /** The clusters whose backups were restored into this one. */
  formerIds: z.array(z.string()),
  /** The secret by which nodes recognise each other. */
  peerSecret: z.string(),
  frozen: z.string().optional(),
  /** What a restore or a recovery found before its freeze changed this record. A second run needs it. */
  rebuild: z
    .object({
      /** The tables may have rounds that nobody got an answer from, and whose numbers have gone to others since. */
      hasOutdatedTables: z.boolean().optional(),
      /** The store has all that the last restore brought in, so a full copy of any generation will do. */
      takesAnyCopy: z.boolean().optional(),
    })
    .optional(),
  /** A final backup has stopped the cluster, and nothing may thaw it. */
  moved: z.boolean().optional(),
  /** Set by a recovery from the journals of `nodeIds`. It holds only while `generation` is the cluster's. */
  recovered: z
    .object({
      generation: z.number(),
      /** A full copy of this generation or a later one has all that the logs lack. */
      since: z.number(),
      nodeIds: z.array(z.string()),
    })
    .optional(),
  /** Whether the store may hold records of format 2. No 0.1.0 node can join such a cluster. */
  upgraded: z.boolean().optional(),
});
export const clusterRecord = withFormat2(clusterShape, ({ upgraded = false }) => upgraded);
export type ClusterRecord = z.infer<typeof clusterRecord>;

export interface Cluster {
  readonly clusterId: string;
  readonly record: ClusterRecord;
}
export type StoredCluster = Cluster & Stored<ClusterRecord>;

export const notBeforeMsOf = (
  record: Pick<ClusterRecord, 'notBeforeMs' | 'poolsNotBeforeMs'>,
  pool: string,
): number => record.poolsNotBeforeMs?.[pool] ?? record.notBeforeMs;

/** The recovery that began the cluster's generation, if it was one. */
export function recoveryOf({ recovered, generation }: ClusterRecord): ClusterRecord['recovered'] {
  return recovered?.generation === generation ? recovered : undefined;
}

/** The generation of the last restore, which may have brought in what no log has. */
export const restoredIn = (record: ClusterRecord): number => recoveryOf(record)?.since ?? record.generation;

export async function readCluster(store: Store): Promise<StoredCluster | undefined> {
  const [clusterId] = await store.list(PATHS.clusters);
  const stored = clusterId && (await readRecord(store, clusterRecord, PATHS.cluster(clusterId)));
  return stored ? { ...stored, clusterId } : undefined;
}
