import { inBatches } from '../base/async';
import { messageOf, quote } from '../base/errors';
import { MAX_KEYSPACES } from '../base/limits';
import { max } from '../base/spans';
import { examineDefinition } from '../cluster/catalogue-records';
import type { Definition } from '../formats/definition';
import { widerLimits } from '../formats/table-settings';
import { checkKeyspaceName } from '../formats/values';
import { DEFINITION_RULES, revise } from '../kinds/definitions';
import { checkKeyMeanings } from '../kinds/key-meanings';
import { checkWorkerRanges } from '../kinds/worker-ranges';
import { readCluster } from '../marks/cluster-record';
import { deletionsIn, isCounter, keyspaceNameOf, nameIn, PATHS } from '../store/paths';
import { put } from '../store/records';
import type { Operation, Store } from '../store/store';
import { abandonedDefinition, isAbandoned } from './abandoned';
import { type Backup, nameOf } from './backup';
import { refusal } from './margins';
import { chooseNamesakes, isUsedIn, isUsedInStore, rankOf } from './namesakes';
import { keyspaceNames } from './read-state';

/**
 * The keyspaces of the store and the backup together, and the writes that put them and the tombstones into the store.
 * @param abandoned the keyspaces that may be retired if neither has a whole definition of them
 * @param isNewer whether the backup is known to be at least as new as the store
 */
export async function mergeKeyspaces(
  store: Store,
  backup: Backup | undefined,
  abandoned: readonly string[],
  isNewer: boolean,
): Promise<{ definitions: Definition[]; writes: Operation[] }> {
  const saved = new Map(
    backup?.keyspaces.map((entry) => [nameOf(entry), 'unreadable' in entry ? undefined : entry]),
  );
  const present = new Set(await keyspaceNames(store));
  const cluster = await readCluster(store);
  // A node freezes the cluster if a restore lacks a keyspace that it remembers. Only then can such a name be meant.
  const remembered = cluster?.record.frozen ? abandoned.map(keyspaceNameOf) : [];
  for (const name of remembered) checkKeyspaceName(name);
  const names = [...new Set([...present, ...saved.keys(), ...remembered])];
  if (names.length > MAX_KEYSPACES) throw refusal(`a cluster holds ${MAX_KEYSPACES} keyspaces at most`);
  const isOwnBackup = [cluster?.clusterId, ...(cluster?.record.formerIds ?? [])].includes(backup?.clusterId);
  const isUsedInBackup = isUsedIn(backup?.marks ?? {}, (table) =>
    Boolean(backup?.tables?.ends.get(table)?.highest.size),
  );
  const counters = [
    ...(await store.list(PATHS.counters)),
    ...Object.keys(backup?.marks ?? {})
      .filter(isCounter)
      .map(nameIn),
  ];
  const choose = async (name: string, ours?: Definition, theirs?: Definition): Promise<Definition> => {
    const copies = [ours, theirs].filter((each) => each !== undefined);
    const known = Math.max(0, ...copies.map(({ deletions = 0 }) => deletions));
    const numbered = abandoned.filter((each) => each !== name && keyspaceNameOf(each) === name);
    if (numbered.length > 0) return abandonedDefinition(name, Math.max(known, ...numbered.map(deletionsIn)));
    if (ours && theirs) {
      if (rankOf(ours) === rankOf(theirs))
        return ours.deleted ? ours : mergeWithStored(ours, theirs, isOwnBackup, isNewer);
      if (!isOwnBackup) return chooseForeign(ours, theirs);
      const earlier = rankOf(ours) < rankOf(theirs) ? ours : theirs;
      const isUsed = isUsedInBackup(earlier) || (await isUsedInStore(store, earlier));
      return chooseNamesakes(copies, () => isUsed)[0] as Definition;
    }
    const [only] = copies;
    if (only && !(ours ? saved.has(name) : present.has(name))) return only;
    // A definition is lost. Its counter shows whether it was of a later keyspace than the one that is left.
    const latest = Math.max(-1, ...counters.filter((each) => keyspaceNameOf(each) === name).map(deletionsIn));
    const isLater = !only || 2 * latest > rankOf(only);
    return isLater ? abandon(name, Math.max(known, latest), abandoned) : only;
  };
  const merged = await inBatches(names, async (name) => {
    const stored = await examineDefinition(store, DEFINITION_RULES, name);
    const [ours, theirs] = [stored?.record, saved.get(name)];
    // There is no stored definition to compare with, and other settings on the same counter could repeat IDs.
    if (!ours && present.has(name) && theirs && !isOwnBackup)
      throw refusal(`keyspace ${quote(name)} is damaged, and a backup of another cluster cannot replace it`);
    const definition = withoutUnfinishedDetach(await choose(name, ours, theirs));
    return {
      definition,
      write:
        definition === ours
          ? []
          : put(DEFINITION_RULES.record, PATHS.keyspace(name), definition, stored?.version),
    };
  });
  const definitions = merged.map(({ definition }) => definition).filter(({ deleted }) => !deleted);
  const retired = new Set(definitions.filter((each) => each.retired).map(nameOf));
  // A keyspace that is already retired is accepted, so that an interrupted restore can be run again.
  const stray = abandoned.find((name) => !retired.has(keyspaceNameOf(name)));
  if (stray !== undefined) throw refusal(`--abandon names ${quote(stray)}, which is not a lost keyspace`);
  refuseRivals(definitions);
  checkWorkerRanges([], definitions);
  // A cluster must always be able to take its own state back. The Redis port then refuses a key with two meanings.
  if (cluster && backup && backup.clusterId !== cluster.clusterId) checkKeyMeanings(definitions);
  return { definitions, writes: merged.flatMap(({ write }) => write) };
}

/** Two keyspaces that continue the same one would issue the same IDs. */
function refuseRivals(definitions: readonly Definition[]): void {
  const heirs = new Map<string, string>();
  for (const { settings, retired } of definitions) {
    const { name, continues } = settings;
    if (continues === undefined || retired) continue;
    const rival = heirs.get(continues);
    if (rival)
      throw refusal(
        `keyspaces ${quote(rival)} and ${quote(name)} both continue ${quote(continues)}; retire the one in the store, and give the other a margin above all that either has issued`,
      );
    heirs.set(continues, name);
  }
}

/** The external counter may have moved since the copy was made, so its recorded value would mislead. */
function withoutUnfinishedDetach(definition: Definition): Definition {
  const { detached, detaching } = definition;
  return detached || detaching === undefined ? definition : { ...definition, detaching: undefined };
}

function abandon(name: string, deletions: number, abandoned: readonly string[]): Definition {
  if (abandoned.includes(name)) return abandonedDefinition(name, deletions);
  throw refusal(
    `the definition of keyspace ${quote(name)} is lost; restore a backup that has it first, or retire it for good with --abandon ${name}`,
  );
}

/** Another cluster's deletes say nothing about this one's keyspaces, and the other way round. */
function chooseForeign(stored: Definition, saved: Definition): Definition {
  if (saved.deleted) return stored;
  if (stored.deleted) return saved;
  throw refusal(
    `keyspace ${quote(nameOf(stored))} is also in the backup, which comes from another cluster, ` +
      'and one of the two was made after a delete; restore into an empty root',
  );
}

function mergeWithStored(
  stored: Definition,
  saved: Definition,
  isOwnBackup: boolean,
  isNewer: boolean,
): Definition {
  if (isOwnBackup) return isNewer ? mergeOwn(saved, stored) : mergeOwn(stored, saved);
  // In another cluster's backup, the same name is another keyspace, and its retirement must not stop this cluster's.
  if (saved.retired && !stored.retired && DEFINITION_RULES.hasCounter(stored)) {
    throw refusal(
      `keyspace ${quote(nameOf(stored))} is retired in the backup, which comes from another cluster, but it is in use here; retire it here first, or restore into an empty root`,
    );
  }
  return merge(stored, { ...saved, retired: stored.retired && saved.retired });
}

/** Two copies of one keyspace of one cluster. The first one's `spread` stays. */
export function mergeOwn(first: Definition, second: Definition): Definition {
  if (isAbandoned(first)) return first;
  return isAbandoned(second) ? { ...first, retired: true } : merge(first, second);
}

function merge(stored: Definition, saved: Definition): Definition {
  try {
    if (stored.scrambleKey !== saved.scrambleKey || stored.offsetMinutes !== saved.offsetMinutes) {
      throw new Error('their scramble keys or UTC offsets differ');
    }
    const { spread, max: storedMax } = stored.settings;
    const savedMax = saved.settings.max;
    const highest = saved.scrambleKey || !savedMax ? savedMax : higher(storedMax, savedMax);
    const [a, b] = [stored, saved].map((side) => withoutUnfinishedDetach(side).detaching);
    return {
      ...revise(stored, {
        ...saved.settings,
        ...widerLimits(saved.settings, stored.settings),
        spread,
        max: highest,
      }),
      retired: stored.retired || saved.retired,
      detached: stored.detached || saved.detached,
      detaching: higher(a, b),
    };
  } catch (error) {
    throw refusal(
      `the backup's keyspace ${quote(saved.settings.name)} does not fit the store's keyspace of that name (${messageOf(error)}); restore into an empty root`,
    );
  }
}

/** The higher of two decimal numbers, either of which may be absent. */
function higher(a: string | undefined, b: string | undefined): string | undefined {
  return a && b ? `${max(BigInt(a), BigInt(b))}` : (a ?? b);
}
