import { COUNT_ROWS } from '../allocation/scopes/counts';
import { ENTRY_ROWS } from '../allocation/scopes/entries';
import { inBatches } from '../base/async';
import { IdmintError, messageOf } from '../base/errors';
import { plural } from '../base/wording';
import { DEFINITION_RULES } from '../kinds/definitions';
import type { Cluster, ClusterRecord } from '../marks/cluster-record';
import type { JournalEntry, KnownNode } from '../marks/journal/entries';
import { listEnrolled, readEnrolment } from '../marks/roster';
import { decode } from '../store/records';
import type { Store } from '../store/store';
import type { Backup } from './backup';
import { rowsIn } from './journal-rows';
import { refusal } from './margins';
import { MergedJournals } from './merged-journals';
import { type Collected, findMissing, flawOf } from './missing-nodes';
import { refuseIfMoved } from './move';
import type { OfflineParts } from './offline-tables';

export const NO_BASE =
  'none of these nodes has a complete copy of the store from after the last restore; add more nodes to --server, or use idmint restore with a backup';

/** What a node says of itself, after it has looked at the store again. */
export interface Survey {
  readonly nodeId: string;
  readonly name: string;
  /** Why it is frozen, if it is. */
  readonly frozen?: string | undefined;
}

/** The way to the nodes' journals, this node's included. */
export interface JournalSource {
  survey(address: string): Promise<Survey>;
  readJournal(address: string): AsyncIterable<readonly JournalEntry[]>;
}

export interface Reached extends Survey {
  readonly address: string;
}

export interface Evidence {
  readonly journals: readonly Collected[];
  /** Of the highest generation. */
  readonly record: ClusterRecord;
  readonly backup: Backup;
  readonly missing: string[];
  readonly overlaps: string[];
}

/** Each node counts once, even if several addresses lead to it. */
export async function surveyNodes(source: JournalSource, addresses: readonly string[]): Promise<Reached[]> {
  const nodes = await inBatches(addresses, async (address) => ({
    ...(await source.survey(address).catch((error: unknown) => {
      throw new IdmintError(
        'INVALID_REQUEST',
        `the node at ${address} cannot take part: ${messageOf(error)}`,
      );
    })),
    address,
  }));
  return [...new Map(nodes.map((node) => [node.nodeId, node])).values()];
}

/** @param found the cluster as the store has it, unless the store is empty or holds another */
export async function collectEvidence(
  { env, store }: OfflineParts,
  source: JournalSource,
  nodes: readonly Reached[],
  clusterId: string,
  found: Cluster | undefined,
): Promise<Evidence> {
  const merged = new MergedJournals();
  const journals: Collected[] = [];
  for (const node of nodes)
    journals.push({ ...node, ...(await merged.add(node.name, source.readJournal(node.address))) });
  const records = [found, ...journals.map(({ state }) => state.cluster)].flatMap(
    (each) => each?.record ?? [],
  );
  if (records.length === 0) throw refusal(NO_BASE);
  const latest = records.reduce((a, b) => (b.generation > a.generation ? b : a));
  const current = records.filter(({ generation }) => generation === latest.generation);
  current.forEach(refuseIfMoved);
  const record = { ...latest, upgraded: records.some(({ upgraded }) => upgraded) || undefined };
  const rows = async function* (): AsyncGenerator<{ keyspace: string; rows: string }> {
    for (const { address } of nodes) yield* rowsIn(source.readJournal(address), [COUNT_ROWS, ENTRY_ROWS]);
  };
  const { generation, upgraded, notBeforeMs, poolsNotBeforeMs } = record;
  const takenAt = new Date(env.clock.wallMs()).toISOString();
  return {
    journals,
    record,
    backup: {
      clusterId,
      generation,
      upgraded,
      notBeforeMs,
      poolsNotBeforeMs,
      takenAt,
      ...merged.toBackup(rows),
    },
    missing: findMissing(journals, found ? await enrolledNodes(store) : []),
    overlaps: merged.overlaps.find(generation),
  };
}

async function enrolledNodes(store: Store): Promise<KnownNode[]> {
  const found = await inBatches([...(await listEnrolled(store)).keys()], (id) => readEnrolment(store, id));
  return found.flatMap((each) => each?.node ?? []);
}

export function describeJournal(journal: Collected): string {
  const { copy, keyspaces } = journal.state;
  const lacking = copy?.lacks ? ` that lacks ${copy.lacks}` : '';
  const base = copy ? `a full copy of ${copy.takenAt}${lacking}` : 'no full copy';
  const flaw = flawOf(journal);
  const live = [...keyspaces.values()].filter(
    ({ data }) => !decode(DEFINITION_RULES.record, 'a journal', data).deleted,
  );
  return `${journal.name} knows ${plural(live.length, 'keyspace')}, and has ${base}; ${flaw ?? 'its journal is whole'}`;
}
