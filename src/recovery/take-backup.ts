import type { ExternalParts } from '../allocation/external/external-counter';
import { ExternalCounter, isAttached } from '../allocation/external/external-counter';
import { inBatches } from '../base/async';
import { quote } from '../base/errors';
import { max } from '../base/spans';
import { examineDefinition } from '../cluster/catalogue';
import type { Timekeeper } from '../cluster/timekeeper';
import type { Definition } from '../formats/definition';
import type { SequenceSettings } from '../formats/sequence-settings';
import { DEFINITION_RULES } from '../kinds/definitions';
import { examineMark, NEW_MARK } from '../marks/mark-record';
import { isCounter, nameIn, PATHS } from '../store/paths';
import type { Store } from '../store/store';
import { StoreError } from '../store/store';
import { isAbandoned } from './abandoned';
import type { Backup, SavedMark } from './backup';
import { formatBackup, nameOf, UNREADABLE } from './backup';
export interface BackupParts extends Pick<ExternalParts, 'fence' | 'catalogue' | 'database'> {
  readonly store: Store;
  readonly time: Timekeeper;
}

/**
 * Marks are read one by one while nodes go on, so each is at least what it was when the call began.
 * A record that cannot be read is marked as such in the file, and has a warning there.
 */
export async function takeBackup(parts: BackupParts): Promise<{ text: string; warnings: string[] }> {
  const { store, fence, catalogue, time } = parts;
  const permit = await fence.permit();
  const takenAt = new Date(time.safeMs()).toISOString();
  const warnings: string[] = [];
  const warn = (path: string, saved: boolean): void => {
    const outcome = saved ? 'the backup still has what a restore needs of it' : 'the backup lacks it';
    warnings.push(`the record ${path} is damaged or gone; ${outcome}`);
  };

  await catalogue.sync();
  const definitions = catalogue.all();
  const known = new Set(definitions.map(nameOf));
  const lost: string[] = [];
  await inBatches([...new Set([...known, ...(await keyspaceNames(store))])], async (name) => {
    if ((await examineDefinition(store, DEFINITION_RULES, name))?.record) return;
    // This node may have read the definition before the damage.
    warn(PATHS.keyspace(name), known.has(name));
    if (!known.has(name)) lost.push(name);
  });

  const marks = new Map<string, SavedMark | undefined>();
  const expected = definitions
    .filter(DEFINITION_RULES.hasCounter)
    .map(({ settings }) => PATHS.counter(settings.name));
  // Nothing reads the counters of an abandoned keyspace again, and no restore repairs them.
  const abandoned = new Set(definitions.filter(isAbandoned).map(nameOf));
  const found = (await markPaths(store)).filter((path) => !(isCounter(path) && abandoned.has(nameIn(path))));
  await inBatches([...new Set([...found, ...expected])], async (path) => {
    const { record, damaged = true } = (await examineMark(store, path)) ?? {};
    if (damaged) warn(path, record !== undefined);
    marks.set(path, record && { value: record.value, floor: record.floor });
  });
  await inBatches(definitions.filter(isAttached), async (definition) => {
    const mark = marks.get(PATHS.counter(nameOf(definition)));
    if (mark) await takeInCounter(parts, definition, mark);
    if (mark?.lagging)
      warnings.push(
        `the backup lacks the position of the database counter of keyspace ${quote(nameOf(definition))}`,
      );
  });
  // The definition is lost, so the keyspace may have had an external counter.
  for (const mark of lost.flatMap((name) => marks.get(PATHS.counter(name)) ?? [])) mark.lagging = true;

  // Part of this backup might come from a store that has lost writes, and it would replace a good backup.
  if (permit !== (await fence.permit()))
    throw new StoreError('unavailable', 'the connection to the store was lost during the backup; try again');
  const backup: Backup = {
    clusterId: permit.clusterId,
    takenAt,
    warnings: warnings.length > 0 ? warnings : undefined,
    keyspaces: [...definitions, ...lost.map((name) => ({ name, ...UNREADABLE }))],
    marks: Object.fromEntries(Array.from(marks, ([path, mark]) => [path, mark ?? UNREADABLE])),
  };
  return { text: formatBackup(backup), warnings };
}

/**
 * Raises the saved mark to the position of the external counter.
 * The mark lags by whatever other writers have drawn, and a later detach would move it that far.
 */
async function takeInCounter(
  parts: BackupParts,
  { settings }: Definition<SequenceSettings>,
  mark: SavedMark,
): Promise<void> {
  const external = new ExternalCounter(parts, settings);
  try {
    mark.value = max(mark.value, external.indexAt((await external.locate(NEW_MARK)).next));
  } catch {
    mark.lagging = true;
  }
}

/** The names of all keyspaces, including those of which only the counter is left. A name may come twice. */
export async function keyspaceNames(store: Store): Promise<string[]> {
  return [...(await store.list(PATHS.keyspaces)), ...(await store.list(PATHS.counters))];
}

export async function markPaths(store: Store): Promise<string[]> {
  const childrenOf = async (path: string): Promise<string[]> =>
    (await store.list(path)).map((name) => `${path}/${name}`);
  const counters = await childrenOf(PATHS.counters);
  const below = await inBatches([...counters, ...(await childrenOf(PATHS.pools))], childrenOf);
  return [...counters, ...below.flat()];
}
