import { z } from 'zod';
import { inBatches } from '../core/async';
import { about, IdmintError } from '../core/errors';
import { type Definition, revise, type SequenceSettings } from '../core/keyspace';
import { max } from '../core/spans';
import { type Store, StoreError } from '../store/store';
import { hasCounter } from './catalogue';
import type { ClusterContext } from './context';
import { NEW_MARK } from './mark';
import {
  decimal,
  decode,
  definitionRecord,
  encode,
  markRecord,
  missingRecord,
  PATHS,
  readRecord,
} from './records';
import { SharedCounter } from './shared-counter';

const backupFile = z.object({
  clusterId: z.string().regex(/^\w+$/),
  takenAt: z.iso.datetime(),
  keyspaces: z.array(definitionRecord),
  /** By path. */
  marks: z.record(
    z.string().regex(/^\/(counters\/\w[\w.-]*(\/\d+)?|pools\/\w[\w.%+-]*\/\d+)$/),
    z.object({
      value: decimal,
      floor: decimal.optional(),
      /** The keyspace's counter in a database could not be read, and may have been far ahead of the value. */
      lagging: z.boolean().optional(),
    }),
  ),
});
export type Backup = z.infer<typeof backupFile>;

export function parseBackup(text: string): Backup {
  const backup = decode(backupFile, 'the backup', text);
  const names = new Set<string>();
  for (const definition of backup.keyspaces) {
    const { settings } = definition;
    about("the backup's keyspaces", () => revise(definition, settings));
    const keyLost = Boolean(settings.scramble) !== Boolean(definition.scrambleKey);
    if (names.has(settings.name) || keyLost || lacksCounter(backup.marks, definition)) {
      throw new IdmintError('DAMAGED_STATE', `the backup is damaged at keyspace "${settings.name}"`);
    }
    names.add(settings.name);
  }
  return backup;
}

function lacksCounter(marks: Backup['marks'], definition: Definition): boolean {
  return hasCounter(definition) && !marks[PATHS.counter(definition.settings.name)];
}

/** Marks are read one by one while nodes go on, so each is at least what it was when the call began. */
export async function takeBackup(cluster: ClusterContext): Promise<string> {
  const { guard, catalogue, time } = cluster;
  const permit = await guard.permit();
  const takenAt = new Date(time.safeMs()).toISOString();
  await catalogue.sync();
  const keyspaces = catalogue.all();
  const marks: Backup['marks'] = {};
  await inBatches(await markPaths(guard.store), async (path) => {
    const stored = await readRecord(guard.store, markRecord, path);
    if (stored) marks[path] = { value: stored.record.value, floor: stored.record.floor };
  });
  await Promise.all(keyspaces.map((definition) => takeInCounter(cluster, definition, marks)));
  // Part of it might be from a store that has lost writes, and it would replace a good backup.
  if (permit !== (await guard.permit()))
    throw new StoreError('unavailable', 'the connection to the store was lost during the backup; try again');
  const damaged = keyspaces.find((definition) => lacksCounter(marks, definition));
  if (damaged) missingRecord(PATHS.counter(damaged.settings.name));
  return `${encode({ clusterId: permit.clusterId, takenAt, keyspaces, marks })}\n`;
}

/** A mark lags its shared counter by whatever others have drawn, and a later detach would carry it that far. */
async function takeInCounter(
  cluster: ClusterContext,
  definition: Definition,
  marks: Backup['marks'],
): Promise<void> {
  const mark = marks[PATHS.counter(definition.settings.name)];
  if (!mark || !isAttached(definition)) return;
  const shared = new SharedCounter(cluster, definition.settings);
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

export async function markPaths(store: Store): Promise<string[]> {
  const childrenOf = async (path: string): Promise<string[]> =>
    (await store.list(path)).map((name) => `${path}/${name}`);
  const counters = await childrenOf(PATHS.counters);
  const below = await inBatches([...counters, ...(await childrenOf(PATHS.pools))], childrenOf);
  return [...counters, ...below.flat()];
}
