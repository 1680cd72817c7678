import { z } from 'zod';
import { inBatches } from '../core/async';
import { IdmintError, quote } from '../core/errors';
import { type Definition, faultIn, type SequenceSettings } from '../core/keyspace';
import { checkKeyspaceName } from '../core/limits';
import { max } from '../core/spans';
import { type Store, StoreError } from '../store/store';
import { hasCounter } from './catalogue';
import type { ClusterContext } from './context';
import { examineDefinition, examineMark } from './damage';
import { NEW_MARK } from './mark';
import { decimal, decode, definitionShape, encode, PATHS } from './records';
import { SharedCounter } from './shared-counter';

const savedMark = z.object({
  value: decimal,
  floor: decimal.optional(),
  /** The keyspace's counter in a database could not be read, and may have been far ahead of the value. */
  lagging: z.boolean().optional(),
});
export type SavedMark = z.infer<typeof savedMark>;

/** Stands in the record's own place, so that an older release refuses the file and does not overlook the gap. */
const unreadable = z.object({ unreadable: z.literal(true) });
const UNREADABLE = { unreadable: true } as const;

const backupFile = z.object({
  clusterId: z.string().regex(/^\w+$/),
  takenAt: z.iso.datetime(),
  /** What could not be read, a sentence each. */
  warnings: z.array(z.string()).optional(),
  keyspaces: z.array(z.union([unreadable.extend({ name: z.string() }), definitionShape])),
  /** By path. */
  marks: z.record(
    z.string().regex(/^\/(counters\/\w[\w.-]*(\/\d+)?|pools\/\w[\w.%+-]*\/\d+)$/),
    z.union([unreadable, savedMark]),
  ),
});
export type Backup = z.infer<typeof backupFile>;

export function parseBackup(text: string): Backup {
  const backup = decode(backupFile, 'the backup', text);
  const names = new Set<string>();
  for (const entry of backup.keyspaces) {
    const name = nameOf(entry);
    checkKeyspaceName(name);
    const fault = names.has(name) ? 'it is listed twice' : faultInEntry(entry, backup.marks);
    if (fault)
      throw new IdmintError('DAMAGED_STATE', `the backup is damaged at keyspace ${quote(name)}: ${fault}`);
    names.add(name);
  }
  return backup;
}

export function nameOf(entry: Backup['keyspaces'][number]): string {
  return 'unreadable' in entry ? entry.name : entry.settings.name;
}

function faultInEntry(entry: Backup['keyspaces'][number], marks: Backup['marks']): string | undefined {
  if ('unreadable' in entry) return undefined;
  const lacksCounter = hasCounter(entry) && !marks[PATHS.counter(entry.settings.name)];
  return lacksCounter ? 'its counter is missing' : faultIn(entry);
}

/**
 * Marks are read one by one while nodes go on, so each is at least what it was when the call began.
 * A record that cannot be read is marked as such in the file, and has a warning there.
 */
export async function takeBackup(cluster: ClusterContext): Promise<{ text: string; warnings: string[] }> {
  const { guard, catalogue, time } = cluster;
  const permit = await guard.permit();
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
  await inBatches([...new Set([...known, ...(await keyspaceNames(guard.store))])], async (name) => {
    if ((await examineDefinition(guard.store, name))?.record) return;
    // This node may have read the definition before the damage.
    warn(PATHS.keyspace(name), known.has(name));
    if (!known.has(name)) lost.push(name);
  });

  const marks = new Map<string, SavedMark | undefined>();
  const expected = definitions.filter(hasCounter).map(({ settings }) => PATHS.counter(settings.name));
  await inBatches([...new Set([...(await markPaths(guard.store)), ...expected])], async (path) => {
    const { record, damaged = true } = (await examineMark(guard.store, path)) ?? {};
    if (damaged) warn(path, record !== undefined);
    marks.set(path, record && { value: record.value, floor: record.floor });
  });
  await inBatches(definitions.filter(isAttached), async (definition) => {
    const mark = marks.get(PATHS.counter(nameOf(definition)));
    if (mark) await takeInCounter(cluster, definition, mark);
    if (mark?.lagging)
      warnings.push(
        `the backup lacks the position of the database counter of keyspace ${quote(nameOf(definition))}`,
      );
  });
  // Nothing says that they had no counter in a database.
  for (const mark of lost.flatMap((name) => marks.get(PATHS.counter(name)) ?? [])) mark.lagging = true;

  // Part of it might be from a store that has lost writes, and it would replace a good backup.
  if (permit !== (await guard.permit()))
    throw new StoreError('unavailable', 'the connection to the store was lost during the backup; try again');
  const backup: Backup = {
    clusterId: permit.clusterId,
    takenAt,
    warnings: warnings.length > 0 ? warnings : undefined,
    keyspaces: [...definitions, ...lost.map((name) => ({ name, ...UNREADABLE }))],
    marks: Object.fromEntries(Array.from(marks, ([path, mark]) => [path, mark ?? UNREADABLE])),
  };
  return { text: `${encode(backup)}\n`, warnings };
}

/** A mark lags its shared counter by whatever others have drawn, and a later detach would carry it that far. */
async function takeInCounter(
  cluster: ClusterContext,
  { settings }: Definition<SequenceSettings>,
  mark: SavedMark,
): Promise<void> {
  const shared = new SharedCounter(cluster, settings);
  try {
    mark.value = max(mark.value, shared.indexAt((await shared.locate(NEW_MARK)).next));
  } catch {
    mark.lagging = true;
  }
}

/** Whether the keyspace still draws from a counter in a database. */
export function isAttached(definition: Definition): definition is Definition<SequenceSettings> {
  return definition.settings.counter !== undefined && !definition.detached && !definition.retired;
}

/** With those of which only the counter is left. A name may come twice. */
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
