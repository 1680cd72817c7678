import { z } from 'zod';
import type { Store } from '../store/store';
import type { ClusterContext } from './context';
import {
  decimal,
  decode,
  definitionRecord,
  encode,
  inBatches,
  markRecord,
  PATHS,
  readRecord,
} from './records';

const backupFile = z.object({
  clusterId: z.string().regex(/^\w+$/),
  takenAt: z.string(),
  keyspaces: z.array(definitionRecord),
  /** By path. */
  marks: z.record(
    z.string().regex(/^\/(counters\/\w[\w.-]*(\/\d+)?|pools\/\w[\w.%+-]*\/\d+)$/),
    z.object({ value: decimal, floor: decimal.optional() }),
  ),
});
export type Backup = z.infer<typeof backupFile>;

export function parseBackup(text: string): Backup {
  return decode(backupFile, 'the backup', text);
}

/** Marks are read one by one while nodes go on, so each is at least what it was when the call began. */
export async function takeBackup({ guard, catalogue, time }: ClusterContext): Promise<string> {
  const { clusterId } = await guard.permit();
  const takenAt = new Date(time.safeMs()).toISOString();
  await catalogue.sync();
  const keyspaces = catalogue.all();
  const marks: Backup['marks'] = {};
  await inBatches(await markPaths(guard.store), async (path) => {
    const stored = await readRecord(guard.store, markRecord, path);
    if (stored) marks[path] = { value: stored.record.value, floor: stored.record.floor };
  });
  return `${encode({ clusterId, takenAt, keyspaces, marks })}\n`;
}

export async function markPaths(store: Store): Promise<string[]> {
  const childrenOf = async (path: string): Promise<string[]> =>
    (await store.list(path)).map((name) => `${path}/${name}`);
  const counters = await childrenOf(PATHS.counters);
  const below = await inBatches([...counters, ...(await childrenOf(PATHS.pools))], childrenOf);
  return [...counters, ...below.flat()];
}
