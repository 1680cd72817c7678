import { IdmintError } from './errors';

const actionsOf = new WeakMap<AbortSignal, Set<(error: IdmintError) => void>>();

function cancelledBy(signal: AbortSignal): IdmintError {
  return new IdmintError('CANCELLED', 'the call was aborted', { cause: signal.reason });
}

function dispatch(this: AbortSignal): void {
  const error = cancelledBy(this);
  for (const action of actionsOf.get(this) ?? []) action(error);
}

/**
 * Throws if the signal has aborted already. Returns a function that stops listening.
 * Calls that share a signal share one listener: Node warns past ten, and adds each in linear time.
 */
export function onAbort(signal: AbortSignal, action: (error: IdmintError) => void): () => void {
  if (typeof signal.addEventListener !== 'function')
    throw new IdmintError('INVALID_REQUEST', 'signal must be an AbortSignal');
  if (signal.aborted) throw cancelledBy(signal);
  const actions = actionsOf.get(signal) ?? new Set();
  if (actions.size === 0) signal.addEventListener('abort', dispatch);
  actionsOf.set(signal, actions.add(action));
  return () => {
    if (actions.delete(action) && actions.size === 0) signal.removeEventListener('abort', dispatch);
  };
}
