import type { Definition } from '../formats/definition';
import { kindOf } from '../kinds/table';
import type { NodeHealth__Output } from '../protocol/generated/idmint/v1/NodeHealth';
import type { Traffic } from './traffic';

/**
 * Whether no member can issue the keyspace's IDs, because each is frozen, or has neither the store nor IDs in memory.
 * @param healths of the members that answered
 */
export function hasStopped(
  definition: Definition,
  healths: readonly NodeHealth__Output[],
  traffic: Pick<Traffic, 'reserved'> | undefined,
): boolean {
  const working = healths.filter(({ frozen }) => !frozen);
  if (definition.retired || working.some(({ storeConnected }) => storeConnected)) return false;
  if (working.length === 0) return true;
  const kind = kindOf(definition);
  if (kind.counter(definition)) return definition.settings.strict === true || !traffic?.reserved;
  const format = kind.tickFormat(definition);
  // A UUID needs nothing from the store.
  if (!format) return false;
  const inRange = (worker: number): boolean => worker >= format.firstWorker && worker < format.fallbackWorker;
  return !working.some(({ pools }) =>
    pools.some(({ pool, workerIds }) => pool === format.key && workerIds.some(inRange)),
  );
}
