import { isAttached } from '../allocation/external/external-counter';
import { inBatches } from '../base/async';
import { quote } from '../base/errors';
import { max, min } from '../base/spans';
import { baseOf } from '../formats/bases';
import { type Definition, storedNameOf } from '../formats/definition';
import { DEFINITION_RULES } from '../kinds/definitions';
import { kindOf } from '../kinds/table';
import type { ClusterRecord } from '../marks/cluster-record';
import { examineMark, markRecord, NEW_MARK } from '../marks/mark-record';
import { isCounter, keyspaceNameOf, nameIn, PATHS, periodIn } from '../store/paths';
import { put, putEmpty } from '../store/records';
import type { Operation } from '../store/store';
import { type Backup, nameOf, tablesOf } from './backup';
import { MarginChoice, type Margins } from './margins';
import { showsUseInBackup, showsUseInStore } from './namesakes';
import type { OfflineParts } from './offline-tables';
import { markPaths } from './read-state';
import { mergeKeyspaces } from './restore-keyspaces';
import { basesAfter, mergeUnmarked, nextPeriodOf } from './restore-periods';
import { skipWorkers } from './restore-pools';
import { examineTable, type TablePlan } from './restore-tables';

export interface RestoreInput {
  /** A backup, or what the journals hold. */
  readonly backup: Backup | undefined;
  /** Absent if the backup is known to have everything. */
  readonly margins: Margins | undefined;
  /** Keyspaces whose definitions are lost, to be retired. */
  readonly abandoned: readonly string[];
  /** The cluster's record, as it will be while frozen. */
  readonly record: ClusterRecord;
  /** A time that no node's clock has passed. */
  readonly latestMs: number;
}

export interface RestorePlan {
  readonly keyspaces: number;
  readonly counters: number;
  /** A parent comes before its children. */
  readonly writes: readonly Operation[];
  readonly tables: readonly TablePlan[];
  readonly saved: Backup['tables'];
  readonly poolsNotBeforeMs: Record<string, number>;
}

/**
 * Plans a restore, and writes nothing. Every mark ends at the higher of its values in the store and in the backup.
 * A counter's mark then gets a margin on top.
 */
export async function planRestore(parts: OfflineParts, input: RestoreInput): Promise<RestorePlan> {
  const { store } = parts;
  const { backup, record, latestMs } = input;
  const margins = new MarginChoice(input.margins);
  const { definitions, writes } = await mergeKeyspaces(store, backup, input.abandoned, margins.isExact);
  const counting = new Map(
    definitions.filter(DEFINITION_RULES.hasCounter).map((each) => [storedNameOf(each), each]),
  );
  margins.refuseStrays([...counting.values()].map(nameOf));
  const { horizons, poolsNotBeforeMs } = await skipWorkers(
    { store, record, backup },
    definitions,
    margins,
    latestMs,
  );
  const marks = await planMarks(parts, input, margins, counting, horizons);
  const tables: TablePlan[] = [];
  for (const [name, definition] of tablesOf(definitions)) {
    const saved = backup?.tables?.ends.get(name);
    const { found, highest } = await examineTable(parts, definition, saved, margins);
    const lastPeriod = nextPeriodOf(definition, latestMs) ?? 0;
    const margin = marginOf(margins, definition, highest.get(Math.max(0, lastPeriod - 1)));
    // The backup and the margin cover all that was issued, so the table can be made from them alone.
    const isOutdated = record.rebuild?.hasOutdatedTables && found === 'whole' && saved?.summary;
    tables.push({ name, definition, margin, lastPeriod, found: isOutdated ? 'outdated' : found });
  }
  margins.refuseUnmet();
  return {
    tables,
    saved: backup?.tables,
    poolsNotBeforeMs,
    keyspaces: definitions.length,
    counters: [...counting.values()].filter((definition) => sizeOf(definition) > 0n).length,
    writes: [...writes, ...marks],
  };
}

async function planMarks(
  { env, store }: OfflineParts,
  { backup, record, latestMs }: RestoreInput,
  margins: MarginChoice,
  counting: ReadonlyMap<string, Definition>,
  horizons: ReadonlyMap<string, bigint>,
): Promise<Operation[]> {
  const saved = backup?.marks ?? {};
  const inUse = margins.isExact ? [] : [...counting.values()].map((each) => countersInUse(each, latestMs));
  const current = new Set(inUse.map((paths) => paths.at(-1)));
  const known = [...(await markPaths(store)), ...Object.keys(saved), ...inUse.flat(), ...horizons.keys()];
  // A backup may hold only the counter of a keyspace that was made while it was taken.
  // That counter is left out, because without a definition it would block the name.
  const paths = [...new Set(known)].filter((path) => !isCounter(path) || counting.has(nameIn(path))).sort();
  const pools = new Set(paths.filter((path) => !isCounter(path)).map((path) => PATHS.pool(nameIn(path))));
  const newPools = await inBatches([...pools], async (path) =>
    (await store.read(path)) ? [] : [putEmpty(path)],
  );
  const unmarked = await mergeUnmarked(store, [...counting.keys()], saved);
  const marks = await inBatches(paths, async (path) => {
    const stored = await examineMark(store, path);
    const storedName = nameIn(path);
    const name = keyspaceNameOf(storedName);
    const definition = isCounter(path) ? counting.get(storedName) : undefined;
    const { firstOpenPeriod, bases = [] } = (definition && unmarked.get(storedName)) || {};
    if (periodIn(path) < (firstOpenPeriod ?? 0)) return stored ? { type: 'remove' as const, path } : [];
    const entry = saved[path];
    // A lost horizon needs no margin: the cluster's `notBeforeMs` stands in for it.
    if (!definition && !entry && !stored?.damaged && !horizons.has(path)) return [];
    const copy = entry && 'value' in entry ? entry : undefined;
    const { value, revision, floor = 0n, holders = [], day } = stored?.record ?? NEW_MARK;
    const highest = [value, copy?.value, horizons.get(path)].reduce<bigint>(
      (a, b = 0n) => max(a, b),
      baseOf(bases, periodIn(path)),
    );
    const isOwnMark = definition && path === PATHS.counter(storedName);
    if (isOwnMark && isAttached(definition) && copy?.limit === undefined)
      margins.require(name, positionUnknown(name));
    const isGone = isOwnMark && !stored && !entry;
    if (isGone) margins.require(name, counterGone(name));
    if (definition && ((stored && !stored.record) || (entry && !copy)))
      margins.require(name, counterUnreadable(path, highest));
    const margin = definition
      ? marginOf(margins, definition, current.has(path) ? highest : undefined, copy?.limit)
      : 0n;
    const allHolders = [
      ...new Map([...holders, ...(copy?.holders ?? [])].map((each) => [each.nodeId, each])).values(),
    ];
    const isUnused =
      definition &&
      !isGone &&
      !showsUseInStore(definition, path, stored) &&
      !showsUseInBackup(definition, path, saved);
    // `window` and `drawn` are left out, because neither can be trusted any more.
    const moved = {
      value: highest + margin,
      revision: revision + 1,
      token: env.random.hex(8),
      floor: max(floor, copy?.floor ?? 0n),
      marginOnly: (isUnused && (margin > 0n || stored?.record?.marginOnly)) || undefined,
      holders: allHolders.length > 0 ? allHolders : undefined,
      day: copy && copy.value > value ? copy.day : day,
      // Only in an upgraded cluster may calls have named dates, and so have used any open period or the next.
      ...(isOwnMark && {
        firstOpenPeriod,
        bases: basesAfter(definition, bases, record.upgraded ? margin : 0n, latestMs),
      }),
    };
    return put(markRecord, path, moved, stored?.version);
  });
  return [...newPools.flat(), ...marks.flat()];
}

const positionUnknown = (name: string): string =>
  `the position and the limit of the database counter of keyspace ${quote(name)} are unknown; if it was never detached, give --margin ${name}=0; otherwise give --margin ${name}=N, where N is more than its highest ID`;

const counterGone = (name: string): string =>
  `the counter of keyspace ${quote(name)} is gone; give a backup that has it, or --margin ${name}=N, where N is more than the number of IDs that it has ever reserved`;

/** The copy that can be read may be far older than the one that the general margin was chosen for. */
const counterUnreadable = (path: string, highest: bigint): string =>
  `the counter ${path} is damaged in the store or in the backup, and is known only up to a count of ${highest}; give --margin ${keyspaceNameOf(nameIn(path))}=N, where N is more than the number of IDs that it has reserved beyond that count`;

/**
 * @param value how far the keyspace has come in the current period, in its furthest scope; absent for other periods
 * @param limit how far its external counter can go
 */
function marginOf(margins: MarginChoice, definition: Definition, value?: bigint, limit?: bigint): bigint {
  const size =
    limit !== undefined && isAttached(definition) ? min(limit, sizeOf(definition)) : sizeOf(definition);
  return margins.of(nameOf(definition), value === undefined || definition.retired ? 0n : size - value);
}

/** How many IDs a keyspace's counter has, in all or in one period. */
function sizeOf(definition: Definition): bigint {
  return kindOf(definition).counter(definition)?.size ?? 0n;
}

/** The marks that a keyspace may count on, whether or not they have survived; the current one last. */
function countersInUse(definition: Definition, latestMs: number): string[] {
  const period = kindOf(definition).counter(definition)?.periods?.tickAt(latestMs);
  // The period before may not have ended yet, or may come back when a clock is corrected.
  const periods = period === undefined ? [] : [period - 1, period];
  return [undefined, ...periods].map((each) => PATHS.counter(storedNameOf(definition), each));
}
