import { inBatches } from '../base/async';
import type { Membership } from '../cluster/membership';
import type { Permit } from '../marks/fence-state';
import type { KnownNode } from '../marks/journal/entries';
import type { Journal } from '../marks/journal/journal';
import { dismissal, listEnrolled, readEnrolment } from '../marks/roster';
import type { WriteFence } from '../marks/write-fence';
import { PATHS } from '../store/paths';
import type { Store } from '../store/store';
import type { OfflineParts } from './offline-tables';

const ROSTER_POLL_MS = 10_000;
/** A node that is no member for this long is dismissed. A restart takes less time, and so costs no full copy. */
const ABSENCE_MS = 20_000;

export interface RollCallParts extends OfflineParts {
  readonly journal: Journal;
  readonly fence: WriteFence;
  readonly membership: Membership;
}

/** Keeps the journal's list of the nodes that may reserve, and finds out which of them have left. */
export class RollCall {
  /** By ID: since when each node is no member, as seen with `permit`. */
  private absence = { permit: undefined as Permit | undefined, sinceMs: new Map<string, number>() };

  /** @param onLeft is called while a node has left whose journal is still needed */
  constructor(
    private readonly parts: RollCallParts,
    private readonly onLeft: () => void,
  ) {}

  /** Records every node that may reserve, and dismisses those that have left. */
  async watch(permit: Permit): Promise<number> {
    const { env, store, fence, journal, membership } = this.parts;
    const { nodes } = journal.state;
    const { generation } = permit.record;
    const live = membership.processes();
    journal.rememberNodes(
      live
        .filter(({ nodeId }) => nodeId === undefined)
        .map(({ instance, name, number }) => ({
          nodeId: instance,
          name,
          generation,
          enrolment: number,
          older: true,
        })),
    );
    const enrolled = await listEnrolled(store);
    await this.readNodes(
      store,
      [...enrolled].filter(([id, enrolment]) => nodes.get(id)?.enrolment !== enrolment).map(([id]) => id),
    );

    const nowMs = env.clock.monotonicMs();
    const present = new Set([
      journal.nodeId,
      ...membership.processes().map(({ nodeId, instance }) => nodeId ?? instance),
    ]);
    const needed = [...nodes.values()].filter(({ covered }) => !covered).map(({ nodeId }) => nodeId);
    const before = this.absence.permit === permit ? this.absence.sinceMs : undefined;
    const absent = [...new Set([...enrolled.keys(), ...needed])].filter((id) => !present.has(id));
    this.absence = { permit, sinceMs: new Map(absent.map((id) => [id, before?.get(id) ?? nowMs])) };
    let someoneLeft = false;
    let waitMs = ROSTER_POLL_MS;
    for (const [id, sinceMs] of this.absence.sinceMs) {
      if (nowMs < sinceMs + ABSENCE_MS) {
        waitMs = Math.min(waitMs, sinceMs + ABSENCE_MS - nowMs);
        continue;
      }
      const found = enrolled.has(id) ? await readEnrolment(store, id) : undefined;
      if (found?.tallyVersion !== undefined && !(await fence.commit(permit, dismissal(found)))) continue;
      someoneLeft ||= !nodes.get(id)?.covered;
    }
    if (someoneLeft) this.onLeft();
    return waitMs;
  }

  /** The nodes that can write nothing more in the enrolment that this node knows of. */
  async findLeft(store: Store, permit: Permit): Promise<KnownNode[]> {
    const { env, journal } = this.parts;
    const { nodes } = journal.state;
    const dismissed = await this.readNodes(
      store,
      (await store.list(PATHS.nodes)).filter((id) => !nodes.get(id)?.covered),
    );
    const { sinceMs } = this.absence;
    const isLongGone = ({ nodeId }: KnownNode): boolean =>
      this.absence.permit === permit &&
      env.clock.monotonicMs() >= (sinceMs.get(nodeId) ?? Number.POSITIVE_INFINITY) + ABSENCE_MS;
    const isOver = (node: KnownNode): boolean =>
      node.older ? isLongGone(node) : node.generation < permit.record.generation;
    return [...dismissed, ...[...nodes.values()].filter(isOver)];
  }

  /** Records these nodes, and resolves with those of them that are dismissed. */
  private async readNodes(store: Store, nodeIds: readonly string[]): Promise<KnownNode[]> {
    const found = (await inBatches(nodeIds, (id) => readEnrolment(store, id))).filter(
      (each) => each !== undefined,
    );
    this.parts.journal.rememberNodes(found.map(({ node }) => node));
    return found.filter(({ tallyVersion }) => tallyVersion === undefined).map(({ node }) => node);
  }
}
