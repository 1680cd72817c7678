import { COUNT_ROWS, positionIn, positionsIn, scopeOfCountsKey } from '../allocation/scopes/counts';
import type { Table } from '../allocation/tables/table';
import { inBatches } from '../base/async';
import { isDamage, quote } from '../base/errors';
import { min } from '../base/spans';
import { listText } from '../base/wording';
import { examineDefinition } from '../cluster/catalogue-records';
import { baseOf } from '../formats/bases';
import { type Definition, storedNameOf } from '../formats/definition';
import { DEFINITION_RULES } from '../kinds/definitions';
import { type ClusterRecord, notBeforeMsOf } from '../marks/cluster-record';
import type { Journal } from '../marks/journal/journal';
import { examineMark } from '../marks/mark-record';
import { deletionsIn, isCounter, keyspaceNameOf, nameIn, PATHS, periodIn } from '../store/paths';
import { decode } from '../store/records';
import { isAbandoned } from './abandoned';
import { tablesOf } from './backup';
import { rowsIn } from './journal-rows';
import { fullNameOf, rankOf } from './namesakes';
import { type OfflineParts, tableToRead } from './offline-tables';
import { longPools } from './restore-pools';
import { StepQueue } from './restore-tables';

const NAMED = 20;

/**
 * What a restored store lacks of a node's journal, if anything.
 * Revisions cannot be compared across a restore, but values can: nobody else can give back what this node reserved.
 */
export async function auditRestore(
  parts: OfflineParts,
  journal: Journal,
  record: ClusterRecord,
): Promise<string | undefined> {
  const { store } = parts;
  const { keyspaces, moves, revisions } = journal.state;
  const values = new Map(journal.identity.record.writes.map(([path, { value }]) => [path, value]));
  for (const path of moves.keys()) values.set(path, journal.state.leastOf(path)?.value ?? 0n);
  const used = new Set([...[...values.keys()].filter(isCounter).map(nameIn), ...revisions.keys()]);
  const known = Array.from(keyspaces.values(), ({ data }) =>
    decode(DEFINITION_RULES.record, 'the journal', data),
  );
  const remembered = new Set([...used, ...known.filter(({ deleted }) => !deleted).map(storedNameOf)]);
  const names = [...new Set([...remembered].map(keyspaceNameOf))];
  const found = await inBatches(names, (name) => examineDefinition(store, DEFINITION_RULES, name));
  const restored = new Map(names.map((name, i) => [name, found[i]]));
  const lacking = [...remembered].sort().flatMap((name) => {
    const entry = restored.get(keyspaceNameOf(name));
    if (!entry) return name;
    return entry.record && displaces(entry.record, name, used.has(name)) ? fullNameOf(name) : [];
  });
  if (lacking.length > 0) {
    const list = listText(lacking.map(quote), NAMED);
    return `the last restore lacks keyspaces that a node remembers: ${list}; if you do not want one back, retire it for good with idmint restore --margin 0 --abandon NAME`;
  }
  const definitions = found.flatMap((each) => each?.record ?? []);
  return (
    (await findShortMark(parts, record, definitions, values)) ?? findShortScope(parts, journal, definitions)
  );
}

/** Whether the store has another keyspace, or a tombstone, in the place of one that may have issued IDs. */
function displaces(stored: Definition, storedName: string, isUsed: boolean): boolean {
  const later = rankOf(stored) - 2 * deletionsIn(storedName);
  // If it was deleted since, and this node never used it, the journal is only out of date.
  return !isAbandoned(stored) && (later < 0 || (later > 0 && isUsed));
}

const tooSmall = (lack: bigint, place: string): string =>
  `the margin of the last restore was at least ${lack} too small for ${place}`;

async function findShortMark(
  { env, store }: OfflineParts,
  record: ClusterRecord,
  definitions: readonly Definition[],
  values: ReadonlyMap<string, bigint>,
): Promise<string | undefined> {
  const counting = new Set(definitions.filter(DEFINITION_RULES.hasCounter).map(storedNameOf));
  const timelines = new Map(longPools(definitions).map(([{ key, timeline }]) => [key, timeline]));
  const findings = await inBatches([...values], async ([path, value]) => {
    const name = nameIn(path);
    const timeline = isCounter(path) ? undefined : timelines.get(name);
    // Other pools wait until all the ticks are past that may have been used.
    if (!(isCounter(path) ? counting.has(name) : timeline)) return undefined;
    const found = await examineMark(store, path);
    // Nobody can reserve from a damaged mark, so it need not stop the other keyspaces.
    if (found?.damaged) return undefined;
    if (timeline) {
      const used = min(value, BigInt(timeline.tickAt(env.clock.wallMs())));
      const isSkipped =
        used <= (found?.record?.value ?? 0n) || used <= timeline.tickAt(notBeforeMsOf(record, name));
      return isSkipped ? undefined : tooSmall(1n, path);
    }
    const own = found ? undefined : (await examineMark(store, PATHS.counter(name)))?.record;
    if (periodIn(path) < (own?.firstOpenPeriod ?? 0)) return undefined;
    const lack = value - (found?.record?.value ?? baseOf(own?.bases, periodIn(path)));
    return lack > 0n ? tooSmall(lack, path) : undefined;
  });
  return findings.find(Boolean);
}

async function findShortScope(
  parts: OfflineParts,
  journal: Journal,
  definitions: readonly Definition[],
): Promise<string | undefined> {
  const tables = new Map([...tablesOf(definitions).keys()].map((name) => [name, tableToRead(parts, name)]));
  if (tables.size === 0) return undefined;
  let worst = { lack: 0n, place: '' };
  const steps = new StepQueue();
  const compare = (table: Table, rows: string): Promise<void> =>
    steps.add(table, rows, (key, known) => ({
      keys: [key],
      apply({ summary }, [row = '']) {
        for (const { period, used } of positionsIn(known)) {
          const lack = used - (positionIn(row, period)?.used ?? baseOf(summary.bases, period));
          if (period < summary.firstOpenPeriod || lack <= worst.lack) continue;
          worst = {
            lack,
            place: `the scope ${quote(scopeOfCountsKey(key))} of keyspace ${quote(keyspaceNameOf(table.name))}`,
          };
        }
      },
    }));
  try {
    for await (const { keyspace, rows } of rowsIn(journal.read(), [COUNT_ROWS])) {
      const table = tables.get(keyspace);
      if (table) await compare(table, rows).catch(unlessDamage);
    }
    await steps.finish().catch(unlessDamage);
  } finally {
    await Promise.all(Array.from(tables.values(), (table) => table.close()));
  }
  return worst.lack > 0n ? tooSmall(worst.lack, worst.place) : undefined;
}

function unlessDamage(error: unknown): void {
  if (!isDamage(error)) throw error;
}
