import type { Environment } from '../core/environment';
import { IdmintError, messageOf, quote } from '../core/errors';
import { type Definition, isKind, revise, templateOf } from '../core/keyspace';
import { max } from '../core/spans';
import { MAX_AHEAD_MS } from '../core/tick-format';
import type { Operation, Store } from '../store/store';
import { type Backup, markPaths } from './backup';
import { hasCounter } from './catalogue';
import { readCluster } from './guard';
import { NEW_MARK } from './mark';
import {
  catalogueRecord,
  chunks,
  clusterRecord,
  definitionRecord,
  inBatches,
  markRecord,
  PATHS,
  put,
  readRecord,
  requireRecord,
} from './records';
import { layOut, newCluster, readStoreTime } from './setup';
import { MAX_SKEW_MS } from './timekeeper';

/** How far past the store's clock a timestamp may have been issued: a node's skew, a window, and running ahead. */
const TIME_MARGIN_MS = MAX_SKEW_MS + 2 * MAX_AHEAD_MS;
const WRITES_PER_COMMIT = 200;
const UNDER_WAY = 'idmint restore is under way; if it was interrupted, run it again';

export interface Restored {
  readonly clusterId: string;
  readonly keyspaces: number;
  readonly countersMoved: number;
  /** Until then no time-based ID can be issued. */
  readonly resumesInMs: number;
}

/**
 * Makes a store that may have lost writes safe to use again, adding what a backup knows.
 * It only ever moves marks forward, and the cluster is frozen until its last write, so it can be run again.
 *
 * @param margin more IDs than any one counter can have reserved since the newer of the store's state and the backup
 */
export async function restore(
  env: Environment,
  store: Store,
  backup: Backup | undefined,
  margin: bigint,
): Promise<Restored> {
  const found = await readCluster(store);
  const clusterId = found?.clusterId ?? backup?.clusterId;
  if (!clusterId)
    throw new IdmintError('NOT_SET_UP', 'the store holds no cluster, so restore needs a backup FILE');
  const { definitions, writes } = await mergeKeyspaces(store, backup?.keyspaces ?? []);
  const path = PATHS.cluster(clusterId);
  if (!found) await layOut(store, clusterId, { ...newCluster(env.random), frozen: UNDER_WAY }, []);
  const time = await readStoreTime(env, store);
  if (!time.trusted) {
    const seconds = Math.round(time.skewMs / 1000);
    throw new IdmintError(
      'INVALID_REQUEST',
      `this machine's clock is ${seconds} s from the store's; set both right first`,
    );
  }
  if (found && !found.record.frozen)
    await store.commit([put(path, { ...found.record, frozen: UNDER_WAY }, found.version)]);

  // Another cluster's backup says nothing about the keyspaces that a healthy cluster has of its own.
  const imported = backup && backup.clusterId !== clusterId && !found?.record.frozen;
  const names = new Set((imported ? backup.keyspaces : definitions).map(({ settings }) => settings.name));
  const doubted = definitions.filter(({ settings }) => names.has(settings.name));
  const counters = new Set(doubted.flatMap((definition) => countersInUse(definition, time.nowMs())));
  for (const mark of [...(await markPaths(store)), ...Object.keys(backup?.marks ?? {})]) {
    if (mark.startsWith(PATHS.counters) && names.has(mark.split('/')[2] as string)) counters.add(mark);
  }
  writes.push(...(await moveMarks(env, store, backup?.marks ?? {}, counters, margin)));
  for (const chunk of chunks(writes, WRITES_PER_COMMIT)) await store.commit(chunk);

  const { record, version } = await requireRecord(store, clusterRecord, path);
  const head = await requireRecord(store, catalogueRecord, PATHS.keyspaces);
  const storeMs = Math.floor(time.nowMs() - time.skewMs);
  const formerIds = [...new Set([...record.formerIds, backup?.clusterId ?? clusterId])].filter(
    (id) => id !== clusterId,
  );
  // A time, because a count would repeat if the store is from before an earlier restore.
  const generation = Math.max(record.generation + 1, storeMs);
  await store.commit([
    put(PATHS.keyspaces, { serial: head.record.serial + 1, recent: [] }, head.version),
    put(
      path,
      { ...record, generation, formerIds, notBeforeMs: storeMs + TIME_MARGIN_MS, frozen: undefined },
      version,
    ),
  ]);
  return {
    clusterId,
    keyspaces: definitions.length,
    countersMoved: counters.size,
    resumesInMs: TIME_MARGIN_MS,
  };
}

/** Reads only. */
async function mergeKeyspaces(
  store: Store,
  saved: readonly Definition[],
): Promise<{ definitions: Definition[]; writes: Operation[] }> {
  const read = async (name: string) =>
    [name, await requireRecord(store, definitionRecord, PATHS.keyspace(name))] as const;
  const present = new Map(await inBatches(await store.list(PATHS.keyspaces), read));
  const definitions = new Map([...present].map(([name, { record }]) => [name, record]));
  const writes = saved.map((definition) => {
    const { name } = definition.settings;
    const stored = present.get(name);
    const merged = merge(stored?.record ?? definition, definition);
    definitions.set(name, merged);
    return put(PATHS.keyspace(name), merged, stored?.version);
  });
  return { definitions: [...definitions.values()], writes };
}

function merge(stored: Definition, saved: Definition): Definition {
  try {
    if (stored.scrambleKey !== saved.scrambleKey || stored.offsetMinutes !== saved.offsetMinutes) {
      throw new Error('their scramble keys or UTC offsets differ');
    }
    const { spread, max: storedMax } = stored.settings;
    const savedMax = saved.settings.max;
    const highest =
      storedMax && savedMax && !saved.scrambleKey ? `${max(BigInt(storedMax), BigInt(savedMax))}` : savedMax;
    return {
      ...revise(stored, { ...saved.settings, spread, max: highest }),
      retired: stored.retired || saved.retired,
    };
  } catch (error) {
    throw new IdmintError(
      'KEYSPACE_EXISTS',
      `the backup's keyspace ${quote(saved.settings.name)} does not fit the store's (${messageOf(error)}); nothing was changed`,
    );
  }
}

/** The marks that a keyspace counts on now, whether or not they have survived. */
function countersInUse(definition: Definition, nowMs: number): string[] {
  if (!hasCounter(definition)) return [];
  const template = isKind(definition, 'code') ? templateOf(definition) : undefined;
  const timeline = template?.counted ? template.time?.timeline : undefined;
  const periods = [nowMs - TIME_MARGIN_MS, nowMs + TIME_MARGIN_MS].map((unixMs) => timeline?.tickAt(unixMs));
  return [undefined, ...periods].map((period) => PATHS.counter(definition.settings.name, period));
}

async function moveMarks(
  { random }: Environment,
  store: Store,
  saved: Backup['marks'],
  counters: ReadonlySet<string>,
  margin: bigint,
): Promise<Operation[]> {
  // Sorted, a parent comes before its children.
  const paths = [...new Set([...counters, ...Object.keys(saved)])].sort();
  const pools = new Set(
    paths.filter((path) => path.startsWith(PATHS.pools)).map((path) => path.replace(/\/\d+$/, '')),
  );
  const newPools = await inBatches([...pools], async (path) =>
    (await store.read(path)) ? [] : [put(path, {})],
  );
  const marks = await inBatches(paths, async (path) => {
    const stored = await readRecord(store, markRecord, path);
    const { value, revision, floor = 0n, holders } = stored?.record ?? NEW_MARK;
    const moved = {
      value: max(value, saved[path]?.value ?? 0n) + (counters.has(path) ? margin : 0n),
      revision: revision + 1,
      token: random.hex(8),
      floor: max(floor, saved[path]?.floor ?? 0n),
      holders,
    };
    return put(path, moved, stored?.version);
  });
  return [...newPools.flat(), ...marks];
}
