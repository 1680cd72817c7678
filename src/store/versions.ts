import { applyEach, type Operation, type Outcome, StoreError } from './store';

/** As a condition, this means "any version" to ZooKeeper. A record's 32-bit version also wraps to this value. */
export const ANY_VERSION = -1;

export interface Rewrite {
  /** What to send to a store that treats `ANY_VERSION` as ZooKeeper does. */
  readonly operations: readonly Operation[];
  /**
   * Turns the outcomes of the operations sent into one outcome for each operation asked for, with the final version.
   */
  outcomesOf(outcomes: Outcome[]): Outcome[];
  /** Turns the position of an operation sent into the position of the operation asked for. */
  indexOf(sent: number): number;
}

/** Rewrites a commit so that every condition in it is exact and no record is left at `ANY_VERSION`. */
export function skipAnyVersion(asked: readonly Operation[]): Rewrite {
  const sent = applyEach(asked, rewrite);
  if (sent.every((each) => each === undefined))
    return { operations: asked, outcomesOf: (outcomes) => outcomes, indexOf: (index) => index };
  const steps = asked.flatMap((operation, index) =>
    (sent[index] ?? [operation]).map((step) => ({ step, index })),
  );
  return {
    operations: steps.map(({ step }) => step),
    outcomesOf(outcomes) {
      const kept: Outcome[] = [];
      for (const [at, { step, index }] of steps.entries())
        if (step.type !== 'check' || !kept[index]) kept[index] = outcomes[at] as Outcome;
      return kept;
    },
    indexOf: (at) => steps[at]?.index ?? at,
  };
}

/** What to send in place of the operation; nothing if it can be sent as it is. */
function rewrite(operation: Operation): Operation[] | undefined {
  if (operation.type === 'check' && operation.version === ANY_VERSION)
    throw new StoreError('conflict', `${operation.path} cannot be checked at version -1; write it again`);
  if (operation.type !== 'set') return undefined;
  // The first write holds the condition; the second steps off -1 before anyone can read it.
  if (operation.version === ANY_VERSION - 1) return [operation, { ...operation, version: ANY_VERSION }];
  // Another tool left the record at -1.
  // The check proves that it was still there: only then does the write take it to 0.
  if (operation.version === ANY_VERSION)
    return [operation, { type: 'check', path: operation.path, version: 0 }];
  return undefined;
}
