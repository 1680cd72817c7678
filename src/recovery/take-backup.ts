import { ExternalCounter, type ExternalParts, isAttached } from '../allocation/external/external-counter';
import type { TableParts } from '../allocation/tables/table-parts';
import { heartbeats, inBatches } from '../base/async';
import { quote } from '../base/errors';
import { max } from '../base/spans';
import { examineDefinition } from '../cluster/catalogue-records';
import type { Timekeeper } from '../cluster/timekeeper';
import { type Definition, storedNameOf } from '../formats/definition';
import { asSequence } from '../formats/sequence-settings';
import { DEFINITION_RULES } from '../kinds/definitions';
import { type Cluster, restoredIn } from '../marks/cluster-record';
import { NEW_MARK } from '../marks/mark-record';
import { GuardedStore } from '../store/guarded-store';
import { keyspaceNameOf, PATHS } from '../store/paths';
import type { Store } from '../store/store';
import {
  type Backup,
  formatBackup,
  nameOf,
  type SavedMark,
  savedMarkOf,
  tablesOf,
  UNREADABLE,
} from './backup';
import { stopForGood } from './move';
import { keyspaceNames, readMarks, readTables, watchDeletions } from './read-state';
import { type BackupPiece, saveTables } from './saved-tables';

export interface BackupParts extends Omit<ExternalParts, 'marks'> {
  readonly store: Store;
  readonly time: Timekeeper;
  readonly standalone: boolean;
  readonly tables: Pick<TableParts, 'memory' | 'sizes'>;
}

/**
 * The text of a backup, a piece at a time. It is whole only if this ends without an error.
 * @param final whether to stop the cluster for good first
 */
export async function* takeBackup(parts: BackupParts, final: boolean): AsyncGenerator<BackupPiece> {
  const { env, fence, catalogue } = parts;
  // On another session the store may have lost writes, and such a backup would replace a good one.
  const store = new GuardedStore(parts.store);
  try {
    if (!fence.cluster.record.moved) await catalogue.sync();
    const { clusterId, record, version } = await (final ? stopForGood(env, store, fence) : fence.permit());
    // A cluster that has moved takes no more changes.
    const refuseIfDeleted = record.moved ? undefined : watchDeletions(catalogue, fence);
    const reading = readFirstLine({ ...parts, store }, { clusterId, record });
    for await (const _ of heartbeats(env.clock, reading)) yield { text: '' };
    const backup = await reading;
    if (backup.warnings) await refuseIfDeleted?.();
    yield { text: formatBackup(backup), warnings: backup.warnings };
    const tables = readTables({ env, store, ...parts.tables }, [...tablesOf(backup.keyspaces).keys()]);
    for await (const piece of saveTables(tables)) {
      if (piece.warnings) await refuseIfDeleted?.();
      yield piece;
    }
    if (!final) fence.refuseIfFrozen();
    await store.commit([{ type: 'check', path: PATHS.cluster(clusterId), version }]);
  } finally {
    // The caller may have gone while the marks were being read.
    await store.close();
  }
}

/** A record that cannot be read is marked as such in the file, and has a warning there. */
async function readFirstLine(parts: BackupParts, { clusterId, record }: Cluster): Promise<Backup> {
  const { store, catalogue, time } = parts;
  const takenAt = new Date(time.safeMs()).toISOString();
  const warnings: string[] = [];
  const warn = (path: string, saved: boolean): void => {
    const outcome = saved ? 'the backup still has what a restore needs of it' : 'the backup lacks it';
    warnings.push(`the record ${path} is damaged or gone; ${outcome}`);
  };

  const known = new Map(catalogue.all().map((definition) => [nameOf(definition), definition]));
  const names = [...new Set([...known.keys(), ...(await keyspaceNames(store))])];
  const keyspaces = await inBatches(names, async (name) => {
    const stored = (await examineDefinition(store, DEFINITION_RULES, name))?.record;
    // This node may have read the definition before the damage.
    if (!stored) warn(PATHS.keyspace(name), known.has(name));
    return stored ?? known.get(name) ?? { name, ...UNREADABLE };
  });
  const definitions = keyspaces.filter((entry) => 'settings' in entry);

  const marks = new Map<string, SavedMark | undefined>();
  for (const [path, { record, damaged }] of await readMarks(store, definitions)) {
    if (damaged) warn(path, record !== undefined);
    marks.set(path, record && savedMarkOf(record));
  }
  const lost = new Set(
    keyspaces.filter((entry) => 'unreadable' in entry).map((entry) => PATHS.counter(entry.name)),
  );
  // The definition is lost, so the keyspace may have had an external counter.
  for (const [path, mark] of marks) if (mark && lost.has(keyspaceNameOf(path))) mark.lagging = true;
  await inBatches(definitions.filter(isAttached), async (definition) => {
    const mark = marks.get(PATHS.counter(storedNameOf(definition)));
    if (mark) await takeInCounter(parts, definition, mark);
    if (mark?.lagging)
      warnings.push(
        `the backup lacks the position of the database counter of keyspace ${quote(nameOf(definition))}`,
      );
  });

  return {
    clusterId,
    generation: record.generation,
    formerIds: record.formerIds,
    restoredIn: restoredIn(record),
    takenAt,
    final: record.moved,
    upgraded: record.upgraded || parts.standalone || undefined,
    notBeforeMs: record.notBeforeMs,
    poolsNotBeforeMs: record.poolsNotBeforeMs,
    warnings: warnings.length > 0 ? warnings : undefined,
    keyspaces,
    marks: Object.fromEntries(Array.from(marks, ([path, mark]) => [path, mark ?? UNREADABLE])),
  };
}

/**
 * Raises the saved mark to the position of the external counter.
 * The mark lags by whatever other writers have drawn, and a later detach would move it that far.
 */
async function takeInCounter(parts: BackupParts, definition: Definition, mark: SavedMark): Promise<void> {
  const external = new ExternalCounter(parts, asSequence(definition));
  try {
    const { next, end } = await external.locate(NEW_MARK);
    mark.value = max(mark.value, external.indexAt(next));
    mark.limit = external.indexAt(end);
  } catch {
    mark.lagging = true;
  }
}
