import type { StoredCluster } from './cluster-record';
import type { Tally } from './roster';

/** Proof that the store was checked for lost writes on one session, with the cluster's record at one version. */
export interface Permit extends StoredCluster {
  readonly session: number;
  /** A standalone server has none, because its store checks itself. */
  readonly tally?: Tally | undefined;
}

/** Lost writes that this node has found. They are remembered until the store has a newer generation. */
export interface Loss {
  readonly generation: number;
  readonly reason: string;
}

/** `last` is the cluster's record as the last check found it. */
export type FenceState =
  | { readonly status: 'unchecked'; readonly last?: undefined }
  /** Writes may be sent with `last`, on its session. */
  | { readonly status: 'open'; readonly last: Permit }
  /** The cluster's record has changed, and must be checked before the next write. */
  | { readonly status: 'outdated'; readonly last: Permit }
  | { readonly status: 'frozen'; readonly last?: Permit; readonly reason: string; readonly loss?: Loss };

export type FenceEvent =
  | { readonly type: 'checked'; readonly found: Permit; readonly loss?: Loss }
  /** The store holds no cluster, or another one. */
  | { readonly type: 'foreign store'; readonly reason: string }
  /** A record is behind what this node has written to it. */
  | { readonly type: 'record lost'; readonly loss: Loss }
  | { readonly type: 'record changed'; readonly permit: Permit };

export function nextState(state: FenceState, event: FenceEvent): FenceState {
  switch (event.type) {
    case 'checked': {
      const { found: last, loss } = event;
      const reason = last.record.frozen ?? loss?.reason;
      return reason ? { status: 'frozen', last, reason, loss } : { status: 'open', last };
    }
    case 'foreign store':
      return { status: 'frozen', last: state.last, reason: event.reason, loss: lossIn(state) };
    case 'record lost':
      return { status: 'frozen', last: state.last, reason: event.loss.reason, loss: event.loss };
    case 'record changed':
      return state.status === 'open' && state.last === event.permit
        ? { status: 'outdated', last: state.last }
        : state;
  }
}

/** The loss that still applies to a store of this generation. A restore repairs a loss, and raises the generation. */
export function lossIn(state: FenceState, generation = 0): Loss | undefined {
  const loss = state.status === 'frozen' ? state.loss : undefined;
  return loss && generation <= loss.generation ? loss : undefined;
}

/** Whether the change is a freeze, a thaw or a restore. */
export function isReset(before: FenceState, after: FenceState): boolean {
  const restored = after.last?.record.generation !== before.last?.record.generation;
  return restored || (before.status === 'frozen') !== (after.status === 'frozen');
}
