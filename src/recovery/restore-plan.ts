import { isAttached } from '../allocation/external/external-counter';
import { inBatches } from '../base/async';
import type { Environment } from '../base/environment';
import { quote } from '../base/errors';
import { max } from '../base/spans';
import { baseOf } from '../formats/bases';
import type { Definition } from '../formats/definition';
import { DEFINITION_RULES } from '../kinds/definitions';
import { kindOf } from '../kinds/table';
import { examineMark, markRecord, NEW_MARK } from '../marks/mark-record';
import { isCounter, nameIn, PATHS, periodIn } from '../store/paths';
import { put, putEmpty } from '../store/records';
import type { Operation, Store } from '../store/store';
import { type Backup, tablesOf } from './backup';
import { mergeKeyspaces, refusal } from './restore-keyspaces';
import { basesAfter, mergeUnmarked, nextPeriodOf } from './restore-periods';
import { examineTable, type TablePlan } from './restore-tables';
import { markPaths } from './take-backup';

/** More IDs than a counter can have reserved since the newer of the store's state and the backup. */
export interface Margins {
  readonly general: bigint;
  /** By keyspace, in place of the general one. */
  readonly own: ReadonlyMap<string, bigint>;
}

export interface RestorePlan {
  readonly keyspaces: number;
  readonly counters: number;
  /** A parent comes before its children. */
  readonly writes: readonly Operation[];
  readonly tables: readonly TablePlan[];
}

/**
 * Plans a restore, and writes nothing. Every mark ends at the higher of its values in the store and in the backup.
 * A counter's mark then gets a margin on top.
 * @param latestMs a time that no node's clock has passed
 * @param upgraded whether calls may have named dates, and so have used any open period or the next
 */
export async function planRestore(
  env: Environment,
  store: Store,
  backup: Backup | undefined,
  margins: Margins,
  abandoned: readonly string[],
  latestMs: number,
  upgraded: boolean,
): Promise<RestorePlan> {
  const { definitions, writes } = await mergeKeyspaces(store, backup, abandoned);
  const counting = new Map(
    definitions.filter(DEFINITION_RULES.hasCounter).map((each) => [each.settings.name, each]),
  );
  for (const name of margins.own.keys()) {
    if (!counting.has(name))
      throw refusal(`--margin names ${quote(name)}, which is no sequence or code keyspace`);
  }
  const saved = backup?.marks ?? {};
  for (const [name, definition] of counting) {
    const mark = saved[PATHS.counter(name)];
    if (isAttached(definition) && (!mark || ('lagging' in mark && mark.lagging)) && !margins.own.has(name)) {
      throw refusal(
        `nothing says how far the database counter of keyspace ${quote(name)} had come; give --margin ${name}=0 if it was never detached, or else ${name}=N with N above its highest ID`,
      );
    }
  }
  const inUse = [...counting.values()].map((definition) => countersInUse(definition, latestMs));
  const current = new Set(inUse.map((paths) => paths.at(-1)));
  const known = [...(await markPaths(store)), ...Object.keys(saved), ...inUse.flat()];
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
    if (isCounter(path) && periodIn(path) < (unmarked.get(nameIn(path))?.firstOpenPeriod ?? 0))
      return stored ? { type: 'remove' as const, path } : [];
    const entry = saved[path];
    // A lost horizon needs no margin: the cluster's `notBeforeMs` stands in for it.
    if (!isCounter(path) && !entry && !stored?.damaged) return [];
    const copy = entry && 'value' in entry ? entry : undefined;
    const { value, revision, floor = 0n, holders } = stored?.record ?? NEW_MARK;
    const { firstOpenPeriod, bases = [] } = (isCounter(path) && unmarked.get(nameIn(path))) || {};
    const highest = max(max(value, copy?.value ?? 0n), baseOf(bases, periodIn(path)));
    const definition = isCounter(path) ? counting.get(nameIn(path)) : undefined;
    const gone = !stored && !entry && path === PATHS.counter(nameIn(path));
    const unreadable = (stored && !stored.record) || (entry && !copy);
    if (definition && (gone || unreadable) && !margins.own.has(nameIn(path)))
      throw gone ? counterGone(path) : counterUnreadable(path, highest);
    const margin = definition ? marginOf(definition, margins, current.has(path) ? highest : undefined) : 0n;
    // `window` and `drawn` are left out, because neither can be trusted any more.
    const moved = {
      value: highest + margin,
      revision: revision + 1,
      token: env.random.hex(8),
      floor: max(floor, copy?.floor ?? 0n),
      holders,
      ...(definition &&
        path === PATHS.counter(nameIn(path)) && {
          firstOpenPeriod,
          bases: basesAfter(definition, bases, upgraded ? margin : 0n, latestMs),
        }),
    };
    return put(markRecord, path, moved, stored?.version);
  });
  const tables: TablePlan[] = [];
  for (const [name, definition] of tablesOf(definitions)) {
    const { found, highest } = await examineTable(
      env,
      store,
      definition,
      backup?.tables?.ends.get(name),
      margins.own.has(definition.settings.name),
    );
    const lastPeriod = nextPeriodOf(definition, latestMs) ?? 0;
    tables.push({
      name,
      definition,
      margin: marginOf(definition, margins, highest.get(Math.max(0, lastPeriod - 1))),
      lastPeriod,
      found,
    });
  }
  return {
    tables,
    keyspaces: definitions.length,
    counters: [...counting.values()].filter((definition) => sizeOf(definition) > 0n).length,
    writes: [...writes, ...newPools.flat(), ...marks.flat()],
  };
}

function counterGone(path: string): Error {
  const name = nameIn(path);
  return refusal(
    `the counter of keyspace ${quote(name)} is gone; give a backup that has it, or --margin ${name}=N with N above all it ever reserved`,
  );
}

/** The copy that can be read may be far older than the one that the general margin was chosen for. */
function counterUnreadable(path: string, highest: bigint): Error {
  return refusal(
    `the counter ${path} is damaged in the store or in the backup, and is known only up to a count of ${highest}; give --margin ${nameIn(path)}=N with N above all it has reserved beyond that`,
  );
}

/**
 * The margin for one keyspace.
 * The general margin is a guess about the busiest keyspace, so it is refused if it would use up a small one.
 * @param value how far it has come in the current period, in its furthest scope; absent for other periods
 */
function marginOf(definition: Definition, { general, own }: Margins, value?: bigint): bigint {
  const { name } = definition.settings;
  const given = own.get(name);
  if (given !== undefined) return given;
  const left = value === undefined || definition.retired ? 0n : sizeOf(definition) - value;
  if (left > 0n && general >= left) {
    throw refusal(
      `a margin of ${general} would use up keyspace ${quote(name)}, which has ${left} IDs left; give it its own with --margin ${name}=N`,
    );
  }
  return general;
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
  return [undefined, ...periods].map((each) => PATHS.counter(definition.settings.name, each));
}
