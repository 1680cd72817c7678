import { IdmintError } from '../base/errors';
import { LOST_RACE, retryLostRaces } from '../base/race';
import { listText } from '../base/wording';
import {
  type Cluster,
  type ClusterRecord,
  readCluster,
  restoredIn,
  type StoredCluster,
} from '../marks/cluster-record';
import { GuardedStore } from '../store/guarded-store';
import {
  collectEvidence,
  describeJournal,
  type Evidence,
  type JournalSource,
  NO_BASE,
  surveyNodes,
} from './evidence';
import { FrozenStore, TIME_MARGIN_MS } from './frozen-store';
import { type Margins, refusal, refuseWhileFrozen } from './margins';
import { hasBase } from './missing-nodes';
import type { OfflineParts } from './offline-tables';
import { FILE_RESTORE_UNDER_WAY, hasOutdatedTables, isBeingRecovered, RECOVERY_UNDER_WAY } from './rebuild';
import { planRestore, type RestorePlan } from './restore-plan';
import { refuseUnlessUnused, removeUnused } from './unused-cluster';

const NAMED = 20;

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

/** The store and the journals, at one version of the cluster's record. */
interface Inspection {
  /** Whatever cluster the store holds. */
  readonly stored: StoredCluster | undefined;
  /** The same, if it is this node's cluster. */
  readonly found: StoredCluster | undefined;
  readonly evidence: Evidence;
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
    const { margins, dryRun, report } = this.request;
    const inspection = await retryLostRaces(parts.env, "the cluster's record keeps changing", () =>
      this.inspect(),
    );
    if (!inspection) return { clusterId, rebuilt: false, keyspaces: 0, overlaps: [] };
    const { stored, found, evidence } = inspection;
    report(describeStore(stored, found));
    for (const journal of evidence.journals) report(describeJournal(journal));
    if (evidence.missing.length > 0 && margins)
      report(`going on with a margin, without ${listText(evidence.missing, NAMED)}`);
    const record = {
      ...evidence.record,
      frozen: `${RECOVERY_UNDER_WAY} (run ${parts.env.random.hex(4)})`,
      rebuild: found && this.rebuildOf(found.record, evidence),
    };
    const { keyspaces } = await this.plan(parts, evidence, record);
    if (dryRun) return { clusterId, rebuilt: false, keyspaces, overlaps: evidence.overlaps };
    if (stored && !found) await removeUnused(parts.store, stored);
    return this.rebuild(found, record);
  }

  /**
   * Resolves with nothing if the store needs no recovery.
   * Another recovery may end meanwhile, and what the nodes said before and after that does not fit together.
   */
  private async inspect(): Promise<Inspection | undefined | typeof LOST_RACE> {
    const { parts, source, clusterId, request } = this;
    const stored = await readCluster(parts.store);
    const hasChanged = async (): Promise<boolean> => {
      const now = await readCluster(parts.store);
      return now?.version !== stored?.version || now?.clusterId !== stored?.clusterId;
    };
    const found = stored?.clusterId === clusterId ? stored : undefined;
    const nodes = await surveyNodes(source, request.addresses);
    if (await hasChanged()) return LOST_RACE;
    if (found && !found.record.frozen && !request.force && !nodes.some(({ frozen }) => frozen))
      return undefined;
    if (stored && !found) await refuseUnlessUnused(parts.store, stored);
    if (found?.record.frozen === FILE_RESTORE_UNDER_WAY)
      throw refusal(
        'the restore of a backup was interrupted, and only part of it is in the store; run that idmint restore again first',
      );
    const evidence = await collectEvidence(parts, source, nodes, clusterId, found);
    return (await hasChanged()) ? LOST_RACE : { stored, found, evidence };
  }

  private rebuildOf(found: ClusterRecord, { journals, record }: Evidence): ClusterRecord['rebuild'] {
    if (record.rebuild?.takesAnyCopy) return record.rebuild;
    const source = { generation: record.generation, restoredIn: restoredIn(record) };
    if (journals.some((journal) => hasBase(journal, record)))
      return { hasOutdatedTables: hasOutdatedTables(found, source) };
    // Nodes that freeze right after a restore, because it lacks what they remember, have made no full copy of it.
    return {
      takesAnyCopy: !this.request.force && !isBeingRecovered(found) && found.generation >= source.restoredIn,
    };
  }

  private async rebuild(found: StoredCluster | undefined, record: ClusterRecord): Promise<Recovered> {
    const { parts, source, clusterId } = this;
    const { addresses, margins } = this.request;
    const frozen = await FrozenStore.freeze(parts, found, { clusterId, record }, !margins);
    const nodes = await surveyNodes(source, addresses);
    const astray = nodes.find((node) => node.frozen !== record.frozen);
    if (astray) {
      throw new IdmintError(
        'INVALID_REQUEST',
        `${astray.name} does not see this recovery in its store; either another recovery has begun, or that node has a different --zookeeper; check both, and run this again`,
      );
    }
    const evidence = await collectEvidence(parts, source, nodes, clusterId, found);
    // If another recovery has ended meanwhile, the nodes have gone on, and their journals seem to disagree.
    await frozen.refuseIfOvertaken();
    const plan = await this.plan(frozen.parts, evidence, record).catch(refuseWhileFrozen);
    await frozen.finish(plan, (thawed) => ({
      ...thawed,
      recovered: {
        generation: thawed.generation,
        since: margins || record.rebuild?.takesAnyCopy ? thawed.generation : restoredIn(record),
        nodeIds: nodes.map(({ nodeId }) => nodeId),
      },
    }));
    return { clusterId, rebuilt: true, keyspaces: plan.keyspaces, overlaps: evidence.overlaps };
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

function describeStore(stored: Cluster | undefined, found: Cluster | undefined): string {
  if (!stored) return 'the store is empty';
  if (!found)
    return `the store holds the new cluster ${stored.clusterId}, which no node has used; it will be replaced`;
  return found.record.frozen ? `the store is frozen: ${found.record.frozen}` : 'the store is not frozen';
}
