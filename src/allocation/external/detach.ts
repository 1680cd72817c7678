import { IdmintError, messageOf, toIdmintError } from '../../base/errors';
import { MAX_ID } from '../../base/limits';
import { max, min } from '../../base/spans';
import { countUpTo, type SequenceSettings } from '../../formats/sequence-settings';
import { raiseFloor } from '../counters/advance';
import { OutcomeUnknown } from './databases/database';
import { forgetDetaching, recordDetach } from './detach-record';
import { CounterAtMaximum, ExternalCounter, type ExternalParts, markOf } from './external-counter';
import { checkSoleByMoving } from './sole-keyspace';

/** Each failed try to close the counter means that somebody has added to it. */
const MAX_ATTEMPTS = 20;
/** The error reasons that blame the external database, and not the store. */
const DATABASE_FAULTS: readonly string[] = ['COUNTER_UNUSABLE', 'DATABASE_UNAVAILABLE', 'DATABASE_UNKNOWN'];

export interface Detached {
  /** The keyspace counts above this number. */
  readonly passed: bigint;
  /** What the counter held when it was closed. */
  readonly counterValue?: string;
  /** Why the counter was not closed. */
  readonly notClosed?: string;
}

/**
 * Closes a sequence's external counter, and makes the sequence count on its mark alone.
 * It is safe to interrupt at any step:
 *
 * 1. The mark moves above the counter's value. Nodes may still use what they have drawn: the counter keeps those
 *    numbers from other writers, and the mark keeps them from other nodes.
 * 2. The definition records that value as `detaching`, which also makes nodes delay their draws.
 * 3. The counter is set to its maximum, unless it has risen. If it has, the steps start again.
 * 4. The definition records `detached`.
 *
 * Step 4 needs the operator to name the last ID, unless this same call saw step 3 succeed. To any other call,
 * `detaching` and a counter at its maximum prove nothing: the counter may have stayed open, and given out more numbers
 * before it reached the maximum.
 *
 * @param next a number above all that the counter is known to have given out
 * @param vouched whether the operator has named the last ID. If so, a counter that cannot be closed is no obstacle.
 */
export async function detach(
  parts: ExternalParts,
  settings: SequenceSettings,
  next: bigint,
  vouched: boolean,
): Promise<Detached> {
  const { catalogue } = parts;
  const { name } = settings;
  const external = new ExternalCounter(parts, settings);
  const { title, toNextFree } = external.location;
  const earlier = catalogue.require(name).detaching;
  let above = earlier === undefined ? next : max(next, BigInt(earlier) + toNextFree);
  let recorded: string | undefined;

  const close = async (): Promise<Detached> => {
    const skipped = await checkSoleByMoving(parts, settings);
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const reading = await external.read(await markOf(parts, name).read());
      // The number that the check took is this keyspace's own, so it need not become a gap.
      const value = reading.value === skipped ? skipped - 1n : reading.value;
      above = max(above, value + toNextFree);
      const passed = await pass(parts, settings, above);
      recorded = `${value}`;
      await recordDetach(parts, name, ({ detached }) => !detached && { detaching: recorded });
      if (await external.setToMaximum(reading)) return { passed, counterValue: recorded };
    }
    throw new IdmintError('COUNTER_IN_USE', `${title} kept moving while it was being closed; detach again`);
  };

  let closed: Detached;
  try {
    closed = await close();
  } catch (error) {
    const atMaximum = error instanceof CounterAtMaximum;
    if (vouched && error instanceof IdmintError && DATABASE_FAULTS.includes(error.reason)) {
      const passed = await pass(parts, settings, above);
      await recordDetach(
        parts,
        name,
        ({ detached }) => !detached && { detached: true, detaching: undefined },
      );
      return atMaximum ? { passed } : { passed, notClosed: error.message };
    }
    const mayBeClosed = atMaximum || error instanceof OutcomeUnknown;
    if (recorded !== undefined && !mayBeClosed) await forgetDetaching(parts, name, recorded);
    throw error;
  }
  await recordDetach(parts, name, () => ({ detached: true, detaching: recorded })).catch((error: unknown) => {
    throw new IdmintError(
      toIdmintError(error).reason,
      `${title} is closed, but that could not be recorded (${messageOf(error)}); finish with: idmint keyspace detach ${name} --past ${closed.passed}`,
    );
  });
  return closed;
}

/** Whether the sequence's floor is above this ID, as it is after a detach that was given it. */
export async function hasPassed(
  parts: ExternalParts,
  settings: SequenceSettings,
  id: bigint,
): Promise<boolean> {
  const { floor = 0n } = await markOf(parts, settings.name).read();
  return floor >= countUpTo(settings, id);
}

/** Moves the mark and its floor above all numbers below `next`. Resolves with the highest of them that can be an ID. */
async function pass(parts: ExternalParts, settings: SequenceSettings, next: bigint): Promise<bigint> {
  await raiseFloor(markOf(parts, settings.name), new ExternalCounter(parts, settings).indexAt(next));
  return min(MAX_ID, max(0n, next - 1n));
}
