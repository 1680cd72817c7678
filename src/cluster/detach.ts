import { isSameCounter } from '../core/counter';
import { IdmintError, quote } from '../core/errors';
import { countUpTo, type Definition, type SequenceSettings } from '../core/keyspace';
import { MAX_ID } from '../core/limits';
import { max, min } from '../core/spans';
import type { ClusterContext } from './context';
import { Mark } from './mark';
import { PATHS } from './records';
import { CounterAtMaximum, SharedCounter } from './shared-counter';
import { raiseFloor } from './supply';

const MAX_ATTEMPTS = 20;
/** The reasons with which a database, and not the store, stands in the way. */
const DATABASE_FAULTS: readonly string[] = ['COUNTER_UNUSABLE', 'DATABASE_UNAVAILABLE', 'DATABASE_UNKNOWN'];

export interface Detached {
  /** The keyspace counts above this number. */
  readonly passed: bigint;
  /** What the counter held when it was closed. */
  readonly counterValue?: string;
  /** Why it was not closed. */
  readonly notClosed?: string;
}

/** Closing the counter would stop any other keyspace on it, and two that count by themselves would collide. */
export function checkSoleKeyspace({ catalogue }: ClusterContext, own: SequenceSettings): void {
  const other = catalogue
    .all()
    .find(
      ({ settings, detached, retired }) =>
        settings.name !== own.name && !detached && !retired && isSameCounter(settings, own),
    );
  if (!other) return;
  throw new IdmintError(
    'COUNTER_IN_USE',
    `keyspace ${quote(other.settings.name)} draws from the same counter; move its callers to ${quote(own.name)} and retire it, then detach again`,
  );
}

/**
 * Closes a sequence's counter, and makes the sequence count on its mark alone. It may be interrupted anywhere:
 *
 * 1. The mark moves above the counter's value. What nodes have drawn is theirs by the counter, and unique by the mark.
 * 2. The definition records that value as `detaching`, which also makes nodes hold back their draws.
 * 3. The counter is set to its maximum, unless it has risen. If it has, all starts again.
 * 4. The definition records `detached`. Whoever finds `detaching` and a counter at its maximum may do this.
 *
 * @param next above all that the counter is known to have given out
 * @param vouched the operator has named the last ID, so a counter that cannot be closed is no obstacle
 */
export async function detach(
  cluster: ClusterContext,
  settings: SequenceSettings,
  next: bigint,
  vouched: boolean,
): Promise<Detached> {
  const shared = new SharedCounter(cluster, settings);
  let above = next;
  let recorded: string | undefined;
  try {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const reading = await shared.read(await markOf(cluster, settings).read());
      above = max(above, reading.value + shared.counter.toNextFree);
      const passed = await pass(cluster, settings, above);
      recorded = `${reading.value}`;
      await amend(cluster, settings, ({ detached }) => !detached && { detaching: recorded });
      if (!(await shared.close(reading))) continue;
      await amend(cluster, settings, () => ({ detached: true, detaching: recorded }));
      return { passed, counterValue: recorded };
    }
    throw new IdmintError(
      'COUNTER_IN_USE',
      `${shared.counter.title} kept moving while it was being closed; detach again`,
    );
  } catch (error) {
    if (!(error instanceof IdmintError)) throw error;
    const finished = await passIfClosed(cluster, settings, above, error);
    if (finished) return finished;
    if (vouched && DATABASE_FAULTS.includes(error.reason)) {
      const passed = await pass(cluster, settings, above);
      await amend(cluster, settings, ({ detached }) => !detached && { detached: true, detaching: undefined });
      return { passed, notClosed: error.message };
    }
    // After a lost reply the counter may be closed, so the record stays.
    if (recorded && error.code !== 'UNAVAILABLE') await forgetDetaching(cluster, settings, recorded);
    throw error;
  }
}

/** Finishes a detach that was interrupted after it had closed the counter. Resolves with nothing if there is none. */
export async function resumeDetach(
  cluster: ClusterContext,
  settings: SequenceSettings,
  past = -1n,
): Promise<Detached | undefined> {
  if (cluster.catalogue.require(settings.name).detaching === undefined) return undefined;
  return new SharedCounter(cluster, settings).read(await markOf(cluster, settings).read()).then(
    () => undefined,
    (error: unknown) => passIfClosed(cluster, settings, past + 1n, error),
  );
}

/**
 * Does a detach's last step, if `error` from reading the counter shows that the others are done.
 * Resolves with what the counter held, if so.
 */
export async function finishIfClosed(
  cluster: ClusterContext,
  settings: SequenceSettings,
  error: unknown,
): Promise<string | undefined> {
  if (!(error instanceof CounterAtMaximum)) return undefined;
  await amend(
    cluster,
    settings,
    ({ detached, detaching }) => !detached && detaching !== undefined && { detached: true },
  );
  return cluster.catalogue.require(settings.name).detaching;
}

/** Takes back the record of a value at which the counter will not be closed any more. */
export function forgetDetaching(
  cluster: ClusterContext,
  settings: SequenceSettings,
  value: string,
): Promise<void> {
  return amend(
    cluster,
    settings,
    ({ detached, detaching }) => !detached && detaching === value && { detaching: undefined },
  );
}

/** Whether the sequence's floor is above this ID, as it is after a detach that was given it. */
export async function hasPassed(
  cluster: ClusterContext,
  settings: SequenceSettings,
  id: bigint,
): Promise<boolean> {
  const { floor = 0n } = await markOf(cluster, settings).read();
  return floor >= countUpTo(settings, id);
}

/** `finishIfClosed`, for a caller that knows of numbers below `next` which the closing detach may not have known. */
async function passIfClosed(
  cluster: ClusterContext,
  settings: SequenceSettings,
  next: bigint,
  error: unknown,
): Promise<Detached | undefined> {
  if (!(error instanceof CounterAtMaximum)) return undefined;
  await cluster.catalogue.sync();
  const { detaching } = cluster.catalogue.require(settings.name);
  if (detaching === undefined) return undefined;
  const { toNextFree } = new SharedCounter(cluster, settings).counter;
  const passed = await pass(cluster, settings, max(next, BigInt(detaching) + toNextFree));
  await finishIfClosed(cluster, settings, error);
  return { passed, counterValue: detaching };
}

/** Moves the mark and its floor above all numbers below `next`. Resolves with the highest of them that can be an ID. */
async function pass(cluster: ClusterContext, settings: SequenceSettings, next: bigint): Promise<bigint> {
  await raiseFloor(markOf(cluster, settings), new SharedCounter(cluster, settings).indexAt(next));
  return min(MAX_ID, max(0n, next - 1n));
}

/** `plan` sees the latest definition, and returns false to leave it alone. */
function amend(
  { catalogue }: ClusterContext,
  { name }: SequenceSettings,
  plan: (definition: Definition) => Pick<Definition, 'detached' | 'detaching'> | false,
): Promise<void> {
  return catalogue.change(() => {
    const definition = catalogue.require(name);
    const change = plan(definition);
    return change ? [{ ...definition, ...change }] : [];
  });
}

function markOf({ env, guard }: ClusterContext, { name }: SequenceSettings): Mark {
  return new Mark(env, guard, PATHS.counter(name), true);
}
