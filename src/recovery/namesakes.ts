import { headRecord } from '../allocation/tables/table-records';
import { inBatches } from '../base/async';
import { quote } from '../base/errors';
import { baseOf } from '../formats/bases';
import { type Definition, storedNameOf } from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import { DEFINITION_RULES } from '../kinds/definitions';
import { examineMark, type MarkRecord } from '../marks/mark-record';
import { isCounter, keyspaceNameOf, nameIn, PATHS, periodIn } from '../store/paths';
import { decodeUnlessDamaged, type Examined } from '../store/records';
import type { Store } from '../store/store';
import type { Backup } from './backup';
import { refusal } from './margins';

// After a delete, the store, a backup and the journals may each know another keyspace under the same name.

/** The order in time: a keyspace, its tombstone, the next keyspace of that name, and so on. */
export const rankOf = ({ deletions = 0, deleted }: Definition): number =>
  2 * deletions - Number(deleted ?? false);

/**
 * Of the definitions that have one name, those of the keyspace that counts. That is the latest, because a delete proves
 * that the one before was unused. But a restore may have brought that one back, and it may have been used since.
 */
export function chooseNamesakes(
  all: readonly Definition[],
  isUsed: (earlier: Definition) => boolean,
): Definition[] {
  const ordered = all.toSorted((a, b) => rankOf(b) - rankOf(a));
  const [latest] = ordered;
  if (!latest) return [];
  const used = ordered.filter((each) => rankOf(each) < rankOf(latest) && !each.deleted && isUsed(each));
  // A tombstone must not free a name that has issued IDs.
  const chosen = (latest.deleted && used[0]) || latest;
  const rival = used.find((each) => rankOf(each) < rankOf(chosen));
  if (rival && !chosen.retired) {
    const { name } = chosen.settings;
    throw refusal(
      `keyspace ${quote(name)} was deleted and made again, but a restore brought the deleted one back, and it may have been used since, ` +
        `so the two could issue the same IDs; retire the name for good with: ` +
        `idmint restore --margin N --abandon ${fullNameOf(storedNameOf(rival))}`,
    );
  }
  return all.filter((each) => rankOf(each) === rankOf(chosen));
}

/** A stored name that always has its number. In this form `--abandon` retires a name that a later keyspace has. */
export const fullNameOf = (storedName: string): string =>
  keyspaceNameOf(storedName) === storedName ? `${storedName}~0` : storedName;

/** Whether a mark of the keyspace is beyond its start. A mark that cannot be read counts as such. */
function hasMoved({ settings, starts }: Definition, path: string, value: bigint | undefined): boolean {
  return value === undefined || value > (hasTable(settings) ? 0n : baseOf(starts, periodIn(path) || 0));
}

export function showsUseInStore(
  definition: Definition,
  path: string,
  found: Examined<MarkRecord> | undefined,
): boolean {
  return found !== undefined && !found.record?.marginOnly && hasMoved(definition, path, found.record?.value);
}

export function showsUseInBackup(definition: Definition, path: string, marks: Backup['marks']): boolean {
  const mark = marks[path];
  return mark !== undefined && hasMoved(definition, path, 'value' in mark ? mark.value : undefined);
}

/** Whether a backup or the journals show that a keyspace may have issued IDs. */
export function isUsedIn(
  marks: Backup['marks'],
  hasRows: (table: string) => boolean,
): (definition: Definition) => boolean {
  // It is made when first needed, because most clusters have no deleted keyspace.
  let pathsByName: Map<string, string[]> | undefined;
  return (definition) => {
    const name = storedNameOf(definition);
    if (!DEFINITION_RULES.hasCounter(definition) || hasRows(name)) return true;
    pathsByName ??= groupByName(Object.keys(marks).filter(isCounter));
    return (pathsByName.get(name) ?? []).some((path) => showsUseInBackup(definition, path, marks));
  };
}

function groupByName(paths: readonly string[]): Map<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const path of paths) if (!groups.get(nameIn(path))?.push(path)) groups.set(nameIn(path), [path]);
  return groups;
}

/** The same for the store. */
export async function isUsedInStore(store: Store, definition: Definition): Promise<boolean> {
  const name = storedNameOf(definition);
  const own = PATHS.counter(name);
  const paths = [own, ...(await store.list(own)).map((period) => `${own}/${period}`)];
  const moved = await inBatches(paths, async (path) =>
    showsUseInStore(definition, path, await examineMark(store, path)),
  );
  const head = await store.read(PATHS.table(name));
  return (
    moved.includes(true) || (!!head && decodeUnlessDamaged(headRecord, name, head.data)?.summary.scopes !== 0)
  );
}
