import type { ClusterRecord } from '../marks/cluster-record';

// What the cluster's record says while a restore or a recovery writes to the store. idmint 0.1.0 stored the same
// reasons for its restores, so their words must not change.

export const RESTORE_UNDER_WAY = 'idmint restore is under way; if it was interrupted, run it again';
export const FILE_RESTORE_UNDER_WAY = `${RESTORE_UNDER_WAY} with its backup FILE`;
export const RECOVERY_UNDER_WAY = 'idmint recover is under way; if it was interrupted, run it again';

export const isBeingRecovered = (record: ClusterRecord | undefined): boolean =>
  record?.frozen?.startsWith(RECOVERY_UNDER_WAY) ?? false;

/** A backup, or what the journals hold. */
interface Source {
  readonly generation: number;
  readonly restoredIn: number;
}

/**
 * Whether the store is from before a recovery that the source has had. Its tables must then be made again.
 * A store from before a restore does not count, because the restore's margin has skipped the numbers in doubt.
 */
export function hasOutdatedTables({ rebuild, generation }: ClusterRecord, source: Source): boolean {
  // The freeze of an earlier run has raised the store's generation to that of its source.
  if (rebuild?.hasOutdatedTables) return generation <= source.generation;
  return source.restoredIn <= generation && generation < source.generation;
}
