import { type ClusterRecord, restoredIn } from '../marks/cluster-record';
import { isLater, type KnownNode } from '../marks/journal/entries';
import { DAMAGED_JOURNAL } from '../marks/journal/journal';
import type { ReadJournal } from './merged-journals';

// A full copy has all that was written before it began. The nodes that may have written since have the rest.

export interface Collected extends ReadJournal {
  readonly nodeId: string;
  readonly name: string;
  readonly frozen?: string | undefined;
}

/** Why a journal cannot stand for its node, if it cannot. */
export const flawOf = ({ state, damaged }: ReadJournal): string | undefined =>
  damaged ? DAMAGED_JOURNAL : state.gap;

const hasWholeCopy = ({ state: { copy }, damaged }: ReadJournal): boolean =>
  !damaged && !!copy && !copy.lacks;

/** Whether a journal has a full copy from after the last restore. */
export function hasBase(journal: ReadJournal, record: ClusterRecord): boolean {
  const earliest = record.rebuild?.takesAnyCopy ? 0 : restoredIn(record);
  return hasWholeCopy(journal) && (journal.state.copy?.generation ?? 0) >= earliest;
}

/**
 * A phrase for each node that may have issued IDs of which the journals do not know.
 * @param stored the nodes that the store lists as able to reserve
 */
export function findMissing(journals: readonly Collected[], stored: readonly KnownNode[]): string[] {
  const latest = new Map<string, KnownNode>();
  const claims = journals.flatMap((journal) =>
    Array.from(journal.state.nodes.values(), (node) => ({
      ...node,
      covered: node.covered && hasWholeCopy(journal),
    })),
  );
  for (const node of [...stored, ...claims])
    if (isLater(node, latest.get(node.nodeId))) latest.set(node.nodeId, node);
  return [...latest.values()]
    .filter(({ covered }) => !covered)
    .flatMap((node) => {
      const why = whyMissing(node, journals);
      return why ? `${node.name} (${why})` : [];
    })
    .sort();
}

function whyMissing(
  { nodeId, name, older, enrolment }: KnownNode,
  journals: readonly Collected[],
): string | undefined {
  if (older) return 'it ran idmint 0.1.0, which keeps no journal';
  const own = journals.find((journal) => journal.nodeId === nodeId);
  if (!own)
    return journals.some((journal) => journal.name === name)
      ? 'it now runs with another data directory'
      : 'it was not reached';
  // A node that is not frozen yet may have enrolled again since its journal was read.
  const isBehind = own.frozen && (own.state.nodes.get(nodeId)?.enrolment ?? 0) < enrolment;
  // A flaw comes first, because a loss of power or damage also leaves a journal behind.
  return flawOf(own) ?? (isBehind ? 'its data directory is an older copy' : undefined);
}
