import { inBatches } from '../base/async';
import { PATHS } from '../store/paths';
import { failedWith, type Store } from '../store/store';
import { type Cluster, type ClusterRecord, recoveryOf, type StoredCluster } from './cluster-record';
import { comparePositions, type KnownNode, type Position } from './journal/entries';
import type { Journal } from './journal/journal';
import { closingOf, examineMark } from './mark-record';
import { enrolling, readEnrolment, Tally } from './roster';

/** Two transactions are under way at once, and each may have been split. */
const MAX_UNCONFIRMED_WRITES = 32;

/** How far a node says that its confirmed writes have come. */
export interface Testimony extends Position {
  readonly nodeId: string;
  readonly name: string;
}

export interface WitnessParts {
  readonly store: Store;
  readonly journal: Journal;
  name(): string;
  /** Has each member that can be reached record this node, and resolves with what those say of themselves. */
  greet(self: KnownNode): Promise<Testimony[]>;
  /** What a store of a newer generation lacks of the journal, if anything. */
  audit(record: ClusterRecord): Promise<string | undefined>;
}

export type Verdict = { readonly lost: string } | { readonly tally: Tally };

/** Compares the store with this node's journal, and with what the other nodes say, before each permit. */
export class Witness {
  private hasEnrolled = false;

  constructor(private readonly parts: WitnessParts) {}

  get journal(): Journal {
    return this.parts.journal;
  }

  /**
   * Finds what the store has lost, or else enrols this node. The session must have passed a barrier.
   * Resolves with nothing if another write came first.
   */
  async examine(cluster: StoredCluster): Promise<Verdict | undefined> {
    const lostHere = await this.findOwnLoss(cluster);
    if (lostHere) return { lost: lostHere };
    const tally = await this.enrol(cluster);
    if (!tally) return undefined;
    // A node that knows of a loss may not have reached the store yet.
    const lost = await this.findLoss(cluster, await this.parts.greet(tally.node));
    return lost ? { lost } : { tally };
  }

  /** The other side of `greet`. It needs no store. */
  hear(node: KnownNode): Testimony | undefined {
    this.journal.rememberNodes([node]);
    return this.ownTestimony();
  }

  private ownTestimony(): Testimony | undefined {
    const { nodeId, state } = this.journal;
    if (!state.position) return undefined;
    const { generation, enrolment, writes } = state.position;
    return { nodeId, name: this.parts.name(), generation, enrolment, writes };
  }

  private async findOwnLoss(cluster: Cluster): Promise<string | undefined> {
    const { nodeId, state, identity } = this.journal;
    const { record } = cluster;
    const known = Math.max(state.cluster?.record.generation ?? 0, identity.record.generation);
    if (record.generation < known) return 'it is from before the last recovery or restore';
    if (record.generation > known)
      return known === 0 || recoveryOf(record)?.nodeIds.includes(nodeId)
        ? undefined
        : this.parts.audit(record);
    const others = [...state.nodes.values()].filter(
      (node) => node.nodeId !== nodeId && !node.older && !node.covered,
    );
    const own = this.ownTestimony();
    const testimonies = [...(own ? [own] : []), ...others.map((node) => ({ ...node, writes: 0 }))];
    return (await this.findLoss(cluster, testimonies)) ?? this.findLostMark();
  }

  private async findLoss(
    { record }: Cluster,
    testimonies: readonly Testimony[],
  ): Promise<string | undefined> {
    const { store } = this.parts;
    const relevant = testimonies.filter(({ generation }) => generation >= record.generation);
    if (relevant.length === 0) return undefined;
    // The writes that the others speak of may be newer than this session's last barrier.
    await store.commit([{ type: 'check', path: PATHS.clusters }]);
    const losses = await inBatches(relevant, async (said) => {
      const found = await readEnrolment(store, said.nodeId);
      return found && comparePositions(found, said) >= 0
        ? undefined
        : `the last writes of ${said.name} are gone`;
    });
    return losses.find(Boolean);
  }

  /** idmint 0.1.0 had no tally, and remembered its last marks instead. */
  private async findLostMark(): Promise<string | undefined> {
    const { store } = this.parts;
    const losses = await inBatches(this.journal.identity.record.writes, async ([path, { revision }]) => {
      const found = await examineMark(store, path);
      const isLost = found
        ? !found.damaged && (found.record?.revision ?? 0) < revision
        : !(await closingOf(store, path));
      return isLost ? `revision ${revision} of ${path} is gone` : undefined;
    });
    return losses.find(Boolean);
  }

  /** Whether the store has more of this node's writes than a kill can have kept out of the journal. */
  private isOlderCopy({ enrolment, writes }: Position): boolean {
    const { nodeId, state } = this.journal;
    // A store that was put back and recovered may still have an earlier enrolment.
    if (enrolment < (state.position?.enrolment ?? 0)) return false;
    const journalled = state.position?.enrolment === enrolment ? state.position.writes : 0;
    return (
      enrolment > (state.nodes.get(nodeId)?.enrolment ?? 0) || writes > journalled + MAX_UNCONFIRMED_WRITES
    );
  }

  private async enrol(cluster: StoredCluster): Promise<Tally | undefined> {
    const { store, journal } = this.parts;
    const { nodeId, state } = journal;
    const before = await readEnrolment(store, nodeId);
    if (!this.hasEnrolled && state.gap === undefined && before && this.isOlderCopy(before))
      journal.noteGap('its data directory is an older copy');
    await journal.adopt(cluster);
    const enrolment = Math.max(before?.enrolment ?? 0, state.nodes.get(nodeId)?.enrolment ?? 0) + 1;
    const tally = new Tally({
      nodeId,
      name: this.parts.name(),
      generation: cluster.record.generation,
      enrolment,
    });
    // This comes first, so that no other journal knows of a later enrolment than this one does.
    journal.append([{ type: 'node', ...tally.node }]);
    const fence = {
      type: 'check',
      path: PATHS.cluster(cluster.clusterId),
      version: cluster.version,
    } as const;
    try {
      await store.commit([fence, ...(await enrolling(store, tally.node, before))]);
    } catch (error) {
      if (failedWith(error, 'conflict', 'missing')) return undefined;
      throw error;
    }
    journal.append([{ type: 'position', ...tally.position }]);
    this.hasEnrolled = true;
    return tally;
  }
}
