import { COUNT_ROWS } from '../allocation/scopes/counts';
import { ENTRY_ROWS } from '../allocation/scopes/entries';
import { inBatches } from '../base/async';
import { IdmintError, messageOf } from '../base/errors';
import { DEFAULT_KEYSPACE } from '../base/limits';
import { listText, plural } from '../base/wording';
import { DEFINITION_RULES } from '../kinds/definitions';
import { type Cluster, type ClusterRecord, readCluster, type StoredCluster } from '../marks/cluster-record';
import type { JournalEntry, KnownNode } from '../marks/journal/entries';
import { listEnrolled, readEnrolment } from '../marks/roster';
import { GuardedStore } from '../store/guarded-store';
import { PATHS } from '../store/paths';
import { decode } from '../store/records';
import type { Store } from '../store/store';
import type { Backup } from './backup';
import { FrozenStore, storeChanged, TIME_MARGIN_MS } from './frozen-store';
import { rowsIn } from './journal-rows';
import { type Margins, refusal, refuseWhileFrozen } from './margins';
import { MergedJournals } from './merged-journals';
import { type Collected, findMissing, flawOf, hasBase, restoredIn } from './missing-nodes';
import { refuseIfMoved } from './move';
import type { OfflineParts } from './offline-tables';
import { RECOVERY_UNDER_WAY, UNDER_WAY_WITH_FILE } from './restore';
import { planRestore, type RestorePlan } from './restore-plan';

const NAMED = 20;
const NO_BASE =
  'none of these nodes has a complete copy of the store from after the last restore; add more nodes to --server, or use idmint restore with a backup';
/** In a frozen record's `since`: this store has all that the last restore brought in, so any full copy will do. */
const ANY_GENERATION = 0;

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

export interface RecoveryRequest {
  readonly addresses: readonly string[];
  /** With margins it goes on without the nodes that are missing. */
  readonly margins?: Margins | undefined;
  /** Rebuilds the store even if no node is frozen. */
  readonly force?: boolean;
  readonly dryRun?: boolean;
  /** Is told what was found, a sentence at a time. */
  report(finding: string): void;
}

export interface Recovered {
  readonly clusterId: string;
  readonly rebuilt: boolean;
  readonly keyspaces: number;
  /** A sentence for each place where two nodes have reserved the same. */
  readonly overlaps: string[];
}

interface Reached extends Survey {
  readonly address: string;
}

interface Evidence {
  readonly journals: readonly Collected[];
  /** Of the highest generation. */
  readonly record: ClusterRecord;
  readonly backup: Backup;
  readonly missing: string[];
  readonly overlaps: string[];
}

/**
 * Rebuilds the store from the nodes' journals.
 *
 * 1. It reads the journals and plans first, so that a refusal changes nothing.
 * 2. It freezes the store, and reads them again once every node has seen that freeze. They cannot grow after that.
 * 3. It only moves marks forward, and the store stays frozen until the last write. So it can be run again.
 */
export class Recovery {
  private readonly parts: OfflineParts;

  /** @param clusterId that of the node which runs it */
  constructor(
    parts: OfflineParts,
    private readonly clusterId: string,
    private readonly source: JournalSource,
    private readonly request: RecoveryRequest,
  ) {
    this.parts = { ...parts, store: new GuardedStore(parts.store) };
  }

  async run(): Promise<Recovered> {
    const { parts, clusterId } = this;
    const { env, store } = parts;
    const { margins, force, dryRun, report } = this.request;
    let nodes = await this.survey();
    const stored = await readCluster(store);
    const found = stored?.clusterId === clusterId ? stored : undefined;
    // Another recovery may have ended since the nodes answered.
    if (found && !found.record.frozen && nodes.some(({ frozen }) => frozen)) nodes = await this.survey();
    if (found && !found.record.frozen && !force && !nodes.some(({ frozen }) => frozen))
      return { clusterId, rebuilt: false, keyspaces: 0, overlaps: [] };
    if (stored && !found) await refuseUnlessUnused(store, stored);
    if (found?.record.frozen === UNDER_WAY_WITH_FILE)
      throw refusal(
        'the restore of a backup was interrupted, and only part of it is in the store; run that idmint restore again first',
      );
    report(describeStore(stored, found));

    const first = await this.collect(nodes, found);
    // Journals from before and after another recovery do not fit together.
    if ((await readCluster(store))?.version !== stored?.version) throw storeChanged();
    for (const journal of first.journals) report(describeJournal(journal));
    if (first.missing.length > 0 && margins)
      report(`going on with a margin, without ${listText(first.missing, NAMED)}`);
    const hasAnyBase = first.journals.some((each) => hasBase(each, first.record));
    const record = {
      ...first.record,
      frozen: `${RECOVERY_UNDER_WAY} (run ${env.random.hex(4)})`,
      // The freeze raises the store's generation, so a second run could not tell this by itself.
      hasOutdatedTables: (hasAnyBase && found && hasOutdatedTables(found.record, first.record)) || undefined,
    };
    if (!force && holdsLastRestore(found, record) && !hasAnyBase)
      record.recovered = { generation: record.generation, since: ANY_GENERATION, nodeIds: [] };
    const { keyspaces } = await this.plan(parts, first, record);
    if (dryRun) return { clusterId, rebuilt: false, keyspaces, overlaps: first.overlaps };

    if (stored && !found) await removeUnused(store, stored);
    const frozen = await FrozenStore.freeze(parts, found, { clusterId, record }, !margins);
    const frozenNodes = await this.survey();
    const astray = frozenNodes.find((node) => node.frozen !== record.frozen);
    if (astray) {
      throw new IdmintError(
        'INVALID_REQUEST',
        `${astray.name} does not see this recovery in its store; either another recovery has begun, or that node has a different --zookeeper; check both, and run this again`,
      );
    }
    const evidence = await this.collect(frozenNodes, found);
    // If another recovery has ended meanwhile, the nodes have gone on, and their journals seem to disagree.
    if ((await readCluster(store))?.record.frozen !== record.frozen) throw storeChanged();
    const plan = await this.plan(frozen.parts, evidence, record).catch(refuseWhileFrozen);
    const since = restoredIn(record);
    await frozen.finish(plan, (thawed) => ({
      ...thawed,
      recovered: {
        generation: thawed.generation,
        since: margins || since === ANY_GENERATION ? thawed.generation : since,
        nodeIds: frozenNodes.map(({ nodeId }) => nodeId),
      },
    }));
    return { clusterId, rebuilt: true, keyspaces: plan.keyspaces, overlaps: evidence.overlaps };
  }

  private async survey(): Promise<Reached[]> {
    const nodes = await inBatches(this.request.addresses, async (address) => ({
      ...(await this.source.survey(address).catch((error: unknown) => {
        throw new IdmintError(
          'INVALID_REQUEST',
          `the node at ${address} cannot take part: ${messageOf(error)}`,
        );
      })),
      address,
    }));
    return [...new Map(nodes.map((node) => [node.nodeId, node])).values()];
  }

  private async collect(nodes: readonly Reached[], found: Cluster | undefined): Promise<Evidence> {
    const { source, clusterId } = this;
    const { env, store } = this.parts;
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

  private async plan(
    parts: OfflineParts,
    { journals, backup, missing }: Evidence,
    record: ClusterRecord,
  ): Promise<RestorePlan> {
    const { margins } = this.request;
    if (!journals.some((journal) => hasBase(journal, record))) throw refusal(NO_BASE);
    if (missing.length > 0 && !margins) {
      throw refusal(
        `these nodes may have issued IDs that are in none of the journals: ${listText(missing, NAMED)}; start each with its data directory and add it to --server; if that is impossible, add --margin`,
      );
    }
    const latestMs = parts.env.clock.wallMs() + TIME_MARGIN_MS;
    return planRestore(parts, { backup, margins, abandoned: [], record, latestMs });
  }
}

/** A store from before a restore does not count, because the restore's margin has skipped the numbers in doubt. */
function hasOutdatedTables({ hasOutdatedTables, generation }: ClusterRecord, latest: ClusterRecord): boolean {
  return hasOutdatedTables || (restoredIn(latest) <= generation && generation < latest.generation);
}

/** Nodes that freeze right after a restore, because it lacks what they remember, have made no full copy of it. */
function holdsLastRestore(found: Cluster | undefined, latest: ClusterRecord): boolean {
  const isHalfRebuilt = found?.record.frozen?.startsWith(RECOVERY_UNDER_WAY);
  return !!found && !isHalfRebuilt && found.record.generation >= restoredIn(latest);
}

async function enrolledNodes(store: Store): Promise<KnownNode[]> {
  const found = await inBatches([...(await listEnrolled(store)).keys()], (id) => readEnrolment(store, id));
  return found.flatMap((each) => each?.node ?? []);
}

function describeStore(stored: Cluster | undefined, found: Cluster | undefined): string {
  if (!stored) return 'the store is empty';
  if (!found)
    return `the store holds the new cluster ${stored.clusterId}, which no node has used; it will be replaced`;
  return found.record.frozen ? `the store is frozen: ${found.record.frozen}` : 'the store is not frozen';
}

function describeJournal(journal: Collected): string {
  const { copy, keyspaces } = journal.state;
  const lacking = copy?.lacks ? ` that lacks ${copy.lacks}` : '';
  const base = copy ? `a full copy of ${copy.takenAt}${lacking}` : 'no full copy';
  const flaw = flawOf(journal);
  const live = [...keyspaces.values()].filter(
    ({ data }) => !decode(DEFINITION_RULES.record, 'a journal', data).deleted,
  );
  return `${journal.name} knows ${plural(live.length, 'keyspace')}, and has ${base}; ${flaw ?? 'its journal is whole'}`;
}

/** After a wipe, somebody may have run `idmint init`. That cluster has issued nothing unless a node has joined it. */
async function refuseUnlessUnused(store: Store, { clusterId }: StoredCluster): Promise<void> {
  const children = await Promise.all(
    [PATHS.members, PATHS.nodes, PATHS.pools, PATHS.counters].map((path) => store.list(path)),
  );
  if (children.flat().length > 0)
    throw refusal(
      `the store holds another cluster, ${clusterId}, which is in use; start your nodes with an empty ZooKeeper root in --zookeeper and run this again, or use idmint restore`,
    );
}

/** It fails as a whole if a node has joined meanwhile, since a record with children cannot be removed. */
async function removeUnused(store: Store, { clusterId, record }: StoredCluster): Promise<void> {
  const paths = [PATHS.keyspace(DEFAULT_KEYSPACE), PATHS.keyspaces, PATHS.cluster(clusterId), PATHS.clusters];
  paths.push(
    PATHS.clock,
    PATHS.members,
    PATHS.counters,
    PATHS.pools,
    ...(record.upgraded ? [PATHS.tables] : []),
  );
  await store.commit(paths.map((path) => ({ type: 'remove', path })));
}
