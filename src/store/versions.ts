import { type Operation, type Outcome, StoreError } from './store';

/** As a condition, ZooKeeper takes this for "any version". A record's 32-bit version also wraps to it. */
export const ANY_VERSION = -1;

export interface Rewrite {
  /** What to send to a store that treats `ANY_VERSION` as ZooKeeper does. */
  readonly operations: readonly Operation[];
  /** From one outcome per operation sent to one per operation asked for, with the final version. */
  outcomesOf(outcomes: readonly Outcome[]): Outcome[];
}

/** Rewrites a commit so that every condition in it is exact and no record is left at `ANY_VERSION`. */
export function skipAnyVersion(asked: readonly Operation[]): Rewrite {
  const operations: Operation[] = [];
  const hidden: number[] = [];
  for (const operation of asked) {
    operations.push(operation);
    if (operation.type === 'set' && operation.version === ANY_VERSION - 1) {
      // The first write holds the condition; the second steps off -1 before anyone can read it.
      hidden.push(operations.length - 1);
      operations.push({ ...operation, version: ANY_VERSION });
    } else if (operation.type === 'set' && operation.version === ANY_VERSION) {
      // Another tool left the record there. It was still at -1 only if this write takes it to 0.
      hidden.push(operations.length);
      operations.push({ type: 'check', path: operation.path, version: 0 });
    } else if (operation.type === 'check' && operation.version === ANY_VERSION) {
      throw new StoreError('conflict', `${operation.path} cannot be checked at version -1; write it again`);
    }
  }
  return { operations, outcomesOf: (outcomes) => outcomes.filter((_, index) => !hidden.includes(index)) };
}
