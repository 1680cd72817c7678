import { z } from 'zod';
import type { ExternalParts } from '../allocation/external/external-counter';
import { ExternalCounter, isAttached } from '../allocation/external/external-counter';
import { inBatches } from '../base/async';
import { IdmintError, quote } from '../base/errors';
import { max } from '../base/spans';
import { examineDefinition } from '../cluster/catalogue';
import type { Timekeeper } from '../cluster/timekeeper';
import type { Definition } from '../formats/definition';
import { definitionShape } from '../formats/definition';
import type { SequenceSettings } from '../formats/sequence-settings';
import { checkKeyspaceName } from '../formats/values';
import { DEFINITION_RULES, faultIn } from '../kinds/definitions';
import { examineMark, NEW_MARK } from '../marks/mark-record';
import { PATHS } from '../store/paths';
import { decimal, decode, encode } from '../store/records';
import { type Store, StoreError } from '../store/store';
import { isAbandoned } from './abandoned';

const savedMark = z.object({
  value: decimal,
  floor: decimal.optional(),
  /** The keyspace's external counter could not be read, and may have been far ahead of the value. */
  lagging: z.boolean().optional(),
});
export type SavedMark = z.infer<typeof savedMark>;

/** This replaces the record itself, so that an older release refuses the file and cannot overlook what is missing. */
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
  const lacksCounter = DEFINITION_RULES.hasCounter(entry) && !marks[PATHS.counter(entry.settings.name)];
  return lacksCounter ? 'its counter is missing' : faultIn(entry);
}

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
  return { text: `${encode(backupFile, 'the backup', backup)}\n`, warnings };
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

export const isCounter = (path: string): boolean => path.startsWith(`${PATHS.counters}/`);
/** The keyspace or pool that a mark belongs to. */
export const nameIn = (path: string): string => path.split('/')[2] as string;

export async function markPaths(store: Store): Promise<string[]> {
  const childrenOf = async (path: string): Promise<string[]> =>
    (await store.list(path)).map((name) => `${path}/${name}`);
  const counters = await childrenOf(PATHS.counters);
  const below = await inBatches([...counters, ...(await childrenOf(PATHS.pools))], childrenOf);
  return [...counters, ...below.flat()];
}
