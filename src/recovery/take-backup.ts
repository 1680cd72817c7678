import { ExternalCounter, type ExternalParts, isAttached } from '../allocation/external/external-counter';
import type { Table } from '../allocation/tables/table';
import { inBatches } from '../base/async';
import { type Environment, sleep } from '../base/environment';
import { quote } from '../base/errors';
import { max } from '../base/spans';
import { examineDefinition } from '../cluster/catalogue';
import type { Timekeeper } from '../cluster/timekeeper';
import type { Definition } from '../formats/definition';
import { asSequence } from '../formats/sequence-settings';
import { DEFINITION_RULES } from '../kinds/definitions';
import type { Permit } from '../marks/fence-state';
import { closingOf, examineMark, NEW_MARK } from '../marks/mark-record';
import { isCounter, nameIn, PATHS } from '../store/paths';
import { type Store, StoreError } from '../store/store';
import { isAbandoned } from './abandoned';
import { type Backup, formatBackup, nameOf, type SavedMark, tablesOf, UNREADABLE } from './backup';
import { type BackupPiece, saveTables } from './saved-tables';

export interface BackupParts extends Pick<ExternalParts, 'fence' | 'catalogue' | 'database'> {
  readonly store: Store;
  readonly env: Environment;
  readonly time: Timekeeper;
  readonly standalone: boolean;
  /** A keyspace's table, on this node. */
  tableOf(name: string): Table | undefined;
}

/** Shows the caller that the node is at work, while it reads many marks. */
const HEARTBEAT_MS = 1_000;

/** The text of a backup, a piece at a time. It is whole only if this ends without an error. */
export async function* takeBackup(parts: BackupParts): AsyncGenerator<BackupPiece> {
  const { env, fence } = parts;
  const permit = await fence.permit();
  const refuseIfCutOff = async (): Promise<void> => {
    // Part of this backup might come from a store that has lost writes, and it would replace a good backup.
    if (permit !== (await fence.permit()))
      throw new StoreError(
        'unavailable',
        'the connection to the store was lost during the backup; try again',
      );
  };
  const reading = readFirstLine(parts, permit);
  while (!(await Promise.race([reading, sleep(env.clock, HEARTBEAT_MS)]))) yield { text: '' };
  const backup = await reading;
  await refuseIfCutOff();
  yield { text: formatBackup(backup), warnings: backup.warnings };
  const heirs = [...tablesOf(backup.keyspaces).values()];
  yield* saveTables(heirs.map(({ settings }) => parts.tableOf(settings.name) as Table));
  await refuseIfCutOff();
}

/**
 * Marks are read one by one while nodes go on, so each is at least what it was when the call began.
 * A record that cannot be read is marked as such in the file, and has a warning there.
 */
async function readFirstLine(parts: BackupParts, permit: Permit): Promise<Backup> {
  const { store, catalogue, time } = parts;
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
  const closedMeanwhile = new Map<string, number>();
  const expected = definitions
    .filter(DEFINITION_RULES.hasCounter)
    .map(({ settings }) => PATHS.counter(settings.name));
  // Nothing reads the counters of an abandoned keyspace again, and no restore repairs them.
  const abandoned = new Set(definitions.filter(isAbandoned).map(nameOf));
  const found = (await markPaths(store)).filter((path) => !(isCounter(path) && abandoned.has(nameIn(path))));
  await inBatches([...new Set([...found, ...expected])], async (path) => {
    const { record, damaged = true } = (await examineMark(store, path)) ?? {};
    const firstOpenPeriod = record ? undefined : await closingOf(store, path);
    if (firstOpenPeriod !== undefined) {
      closedMeanwhile.set(nameIn(path), firstOpenPeriod);
      return;
    }
    if (damaged) warn(path, record !== undefined);
    marks.set(
      path,
      record && {
        value: record.value,
        floor: record.floor,
        firstOpenPeriod: record.firstOpenPeriod,
        bases: record.bases,
      },
    );
  });
  for (const [name, firstOpenPeriod] of closedMeanwhile)
    Object.assign(marks.get(PATHS.counter(name)) ?? {}, { firstOpenPeriod });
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

  return {
    clusterId: permit.clusterId,
    takenAt,
    upgraded: permit.record.upgraded || parts.standalone || undefined,
    warnings: warnings.length > 0 ? warnings : undefined,
    keyspaces: [...definitions, ...lost.map((name) => ({ name, ...UNREADABLE }))],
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
