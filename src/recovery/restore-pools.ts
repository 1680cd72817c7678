import { inBatches } from '../base/async';
import { quote } from '../base/errors';
import { max } from '../base/spans';
import type { Definition } from '../formats/definition';
import { hasLongTicks, type TickFormat } from '../formats/tick-format';
import { kindOf } from '../kinds/table';
import { type ClusterRecord, notBeforeMsOf } from '../marks/cluster-record';
import { examineMark } from '../marks/mark-record';
import { PATHS } from '../store/paths';
import type { Store } from '../store/store';
import { type Backup, nameOf } from './backup';
import type { MarginChoice } from './margins';

// A restore makes time-based IDs wait until every tick that may have been used is past. With ticks of a day or more
// that is too long. Nodes take the lowest free worker ID of such a pool, so a restore skips worker IDs instead.

export interface PoolSkips {
  /** By path: the horizon that a worker ID gets at least. */
  readonly horizons: ReadonlyMap<string, bigint>;
  /** For the cluster's record. */
  readonly poolsNotBeforeMs: Record<string, number>;
}

export interface PoolSources {
  readonly store: Store;
  readonly record: ClusterRecord;
  readonly backup: Backup | undefined;
}

/** @param latestMs a time that no node's clock has passed */
export async function skipWorkers(
  { store, record, backup }: PoolSources,
  definitions: readonly Definition[],
  margins: MarginChoice,
  latestMs: number,
): Promise<PoolSkips> {
  const horizons = new Map<string, bigint>();
  const poolsNotBeforeMs: Record<string, number> = {};
  const isLastWord = backup?.final && margins.general === 0n;
  // idmint 0.1.0 took worker IDs in another order.
  const isInOrder = backup ? backup.upgraded && backup.generation !== undefined : record.upgraded;
  for (const [format, names] of margins.isExact ? [] : longPools(definitions)) {
    const given = names.flatMap((name) => margins.own(name) ?? []);
    const tick = format.timeline.tickAt(latestMs);
    if (given.length > 0 && isInOrder) {
      const workers = await workersToSkip(store, backup, format, given.reduce(max));
      for (const worker of workers) horizons.set(PATHS.worker(format.key, worker), BigInt(tick));
    } else if (given.length > 0 || !isLastWord) {
      const [name = ''] = names;
      const until = new Date(format.timeline.startMs(tick + 1)).toISOString();
      const way = isInOrder
        ? 'N, where N is more than the number of node starts since the copy was made,'
        : '0 to accept that,';
      if (given.length === 0)
        margins.require(
          name,
          `keyspace ${quote(name)} would stop until ${until}; give --margin ${name}=${way} or use idmint recover`,
        );
      continue;
    }
    const saved = backup ? notBeforeMsOf({ ...backup, notBeforeMs: backup.notBeforeMs ?? 0 }, format.key) : 0;
    poolsNotBeforeMs[format.key] = Math.max(notBeforeMsOf(record, format.key), saved);
  }
  return { horizons, poolsNotBeforeMs };
}

/** The pools with long ticks, each with the keyspaces that it serves. */
export function longPools(definitions: readonly Definition[]): [TickFormat, string[]][] {
  const pools = new Map<string, [TickFormat, string[]]>();
  for (const definition of definitions) {
    const format = definition.retired ? undefined : kindOf(definition).tickFormat(definition);
    if (!format || !hasLongTicks(format)) continue;
    const pool = pools.get(format.key) ?? [format, []];
    pool[1].push(nameOf(definition));
    pools.set(format.key, pool);
  }
  return [...pools.values()];
}

/** Those that were held when the copy was made, the next `margin` above them, and the fallback worker ID. */
async function workersToSkip(
  store: Store,
  backup: Backup | undefined,
  { key, fallbackWorker }: TickFormat,
  margin: bigint,
): Promise<number[]> {
  const pool = PATHS.pool(key);
  // A mark that cannot be read counts as held.
  const stored = await inBatches(await store.list(pool), async (name) => {
    return [Number(name), (await examineMark(store, `${pool}/${name}`))?.record?.value] as const;
  });
  const saved = Object.entries(backup?.marks ?? {})
    .filter(([path]) => path.startsWith(`${pool}/`))
    .map(
      ([path, mark]) =>
        [Number(path.slice(pool.length + 1)), 'value' in mark ? mark.value : undefined] as const,
    );
  const known = [...stored, ...saved].filter(([worker]) => worker < fallbackWorker);
  const latest = known.reduce((tick, [, horizon = 0n]) => max(tick, horizon), 0n);
  // Near the end of a tick, some nodes have reserved the next one already.
  const held = known.filter(([, horizon = latest]) => horizon >= latest - 1n);
  const count = held.reduce((highest, [worker]) => Math.max(highest, worker + 1), 0) + Number(margin);
  return [...Array(Math.min(count, fallbackWorker)).keys(), fallbackWorker];
}
