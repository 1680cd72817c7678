import { z } from 'zod';
import { PATHS } from '../store/paths';
import { put, putEmpty, readRecord } from '../store/records';
import type { Operation, Store } from '../store/store';
import type { KnownNode, Position } from './journal/entries';

// The store has a record of every node that has ever reserved, and a tally for each that may reserve now.
// Each transaction of a node also writes its tally, and no other node does. So the tally shows whether the store still
// has the node's last write, and with it all that came before, whatever other nodes have written since.

const nodeRecord = z.object({
  name: z.string(),
  generation: z.number(),
  enrolment: z.number(),
  /** Once the node is dismissed: the last count of its tally. */
  writes: z.number().optional(),
});

/** The record's version is the count, but it wraps. `near` tells how often it has. */
const tallyRecord = z.object({ near: z.number() });
const countOf = (near: number, version: number): number => near + ((version - near) | 0);

/** This node's count of its transactions, for one permit. */
export class Tally {
  private writes = 0;

  constructor(readonly node: KnownNode) {}

  get position(): Position {
    const { generation, enrolment } = this.node;
    return { generation, enrolment, writes: this.writes };
  }

  /** It fails if the node has been dismissed, or has enrolled again. */
  operation(): Operation {
    return put(tallyRecord, PATHS.tally(this.node.nodeId, this.node.enrolment), { near: this.writes }, 'any');
  }

  /** @param version the tally's, after a confirmed transaction */
  confirm(version: number): void {
    this.writes = Math.max(this.writes, countOf(this.writes, version));
  }
}

/** A node as the store has it. */
export interface Enrolment extends Position {
  readonly node: KnownNode;
  readonly version: number;
  /** Absent once the node is dismissed. */
  readonly tallyVersion?: number;
}

export async function readEnrolment(store: Store, nodeId: string): Promise<Enrolment | undefined> {
  const stored = await readRecord(store, nodeRecord, PATHS.node(nodeId));
  if (!stored) return undefined;
  const { record, version } = stored;
  const { name, generation, enrolment, writes } = record;
  const found = { node: { nodeId, name, generation, enrolment }, generation, enrolment, version };
  if (writes !== undefined) return { ...found, writes };
  const tally = await readRecord(store, tallyRecord, PATHS.tally(nodeId, enrolment));
  if (tally)
    return { ...found, writes: countOf(tally.record.near, tally.version), tallyVersion: tally.version };
  // The node was dismissed, or enrolled again, between the two reads. If not, somebody has deleted the tally.
  const changed = (await store.read(PATHS.node(nodeId)))?.version !== version;
  return changed ? readEnrolment(store, nodeId) : { ...found, writes: 0 };
}

/** The nodes that may reserve now: the enrolment of each, by its ID. */
export async function listEnrolled(store: Store): Promise<Map<string, number>> {
  const names = (await store.list(PATHS.tallies)).map((name) => name.split('.') as [string, string]);
  return new Map(names.map(([nodeId, enrolment]) => [nodeId, Number(enrolment)]));
}

/** The writes that give a node a new tally. Its old one goes, so that no late write of an earlier permit can land. */
export async function enrolling(
  store: Store,
  node: KnownNode,
  before: Enrolment | undefined,
): Promise<Operation[]> {
  const { nodeId, name, generation, enrolment } = node;
  const operations =
    before || (await store.read(PATHS.nodes)) ? [] : [putEmpty(PATHS.nodes), putEmpty(PATHS.tallies)];
  if (before?.tallyVersion !== undefined)
    operations.push({ type: 'remove', path: PATHS.tally(nodeId, before.enrolment) });
  return [
    ...operations,
    put(nodeRecord, PATHS.node(nodeId), { name, generation, enrolment }, before?.version),
    put(tallyRecord, PATHS.tally(nodeId, enrolment), { near: 0 }),
  ];
}

/** The writes that take away the tally of a node that has left. It can then write nothing until it enrols again. */
export function dismissal({
  node,
  generation,
  enrolment,
  writes,
  version,
  tallyVersion,
}: Enrolment): Operation[] {
  const path = PATHS.tally(node.nodeId, enrolment);
  return [
    put(nodeRecord, PATHS.node(node.nodeId), { name: node.name, generation, enrolment, writes }, version),
    put(tallyRecord, path, { near: writes }, tallyVersion),
    { type: 'remove', path },
  ];
}
