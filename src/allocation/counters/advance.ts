import { IdmintError } from '../../base/errors';
import { max } from '../../base/spans';
import type { Mark, MarkMove } from '../../marks/mark';
/** It always writes, so that no give-back that was planned before it can land. */
export function raiseFloor(mark: Mark, floor: bigint): Promise<MarkMove> {
  return mark.move((state) => ({ value: max(state.value, floor), floor: max(state.floor ?? 0n, floor) }));
}

/**
 * Moves a counter's mark and its floor to at least `floor`, then has `sync` make every node drop what lies below.
 * Rejects if a node that may hold such indexes is not among those, by node ID, that `sync` heard from.
 */
export async function advance(
  mark: Mark,
  floor: bigint,
  sync: () => Promise<ReadonlySet<string>>,
  assumeStopped: boolean,
): Promise<void> {
  const { before } = await raiseFloor(mark, floor);
  const confirmed = await sync();
  const silent = (before.holders ?? []).filter(({ nodeId, from }) => from < floor && !confirmed.has(nodeId));
  if (silent.length === 0) return;
  if (!assumeStopped) {
    throw new IdmintError(
      'ADVANCE_UNCONFIRMED',
      `the keyspace has moved on, but ${silent.map(({ name }) => name).join(', ')} did not answer and may still hold lower IDs; try again when it is back, or make sure it is stopped and add --assume-stopped`,
    );
  }
  await mark.move(({ holders = [] }) => ({
    holders: holders.filter(
      ({ nodeId, from }) => from >= floor || !silent.some((holder) => holder.nodeId === nodeId),
    ),
  }));
}
