import { inBatches } from '../base/async';
import { type Bases, higherBases, raisedBases } from '../formats/bases';
import type { Definition } from '../formats/definition';
import { kindOf } from '../kinds/table';
import { examineMark } from '../marks/mark-record';
import { PATHS } from '../store/paths';
import type { Store } from '../store/store';
import type { Backup, SavedMark } from './backup';

// What a restore does for the periods of a counter that have no mark.

/** By keyspace: what the store and the backup together say of the periods that have no mark. */
export async function mergeUnmarked(
  store: Store,
  names: readonly string[],
  saved: Backup['marks'],
): Promise<Map<string, Pick<SavedMark, 'firstOpenPeriod' | 'bases'>>> {
  return new Map(
    await inBatches(names, async (name) => {
      const entry = saved[PATHS.counter(name)];
      const copy = entry && 'value' in entry ? entry : undefined;
      const stored = (await examineMark(store, PATHS.counter(name)))?.record;
      const firstOpenPeriod = Math.max(stored?.firstOpenPeriod ?? 0, copy?.firstOpenPeriod ?? 0) || undefined;
      return [name, { firstOpenPeriod, bases: higherBases(stored?.bases, copy?.bases) }] as const;
    }),
  );
}

/** The latest period in which a call with a date may have been numbered. Nothing if the counter never restarts. */
export function nextPeriodOf(definition: Definition, latestMs: number): number | undefined {
  const period = kindOf(definition).counter(definition)?.periods?.tickAt(latestMs);
  return period === undefined ? undefined : period + 1;
}

export function basesAfter(
  definition: Definition,
  bases: Bases,
  margin: bigint,
  latestMs: number,
): Bases | undefined {
  const lastPeriod = nextPeriodOf(definition, latestMs);
  const raised = lastPeriod === undefined ? [] : raisedBases(bases, lastPeriod, margin);
  return raised.length > 0 ? raised : undefined;
}
