import { IdmintError, quote } from '../../base/errors';
import { MAX_ID } from '../../base/limits';
import { max, min } from '../../base/spans';
import { isSameCounter } from '../../formats/counter-location';
import type { Definition } from '../../formats/definition';
import { countUpTo, type SequenceSettings } from '../../formats/sequence-settings';
import { raiseFloor } from '../counters/advance';
import type { ExternalParts } from './external-counter';
import { CounterAtMaximum, ExternalCounter } from './external-counter';

/** Each failed try to close the counter means that somebody has added to it. */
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
export function checkSoleKeyspace({ catalogue }: ExternalParts, own: SequenceSettings): void {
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
  parts: ExternalParts,
  settings: SequenceSettings,
  next: bigint,
  vouched: boolean,
): Promise<Detached> {
  const external = new ExternalCounter(parts, settings);
  let above = next;
  let recorded: string | undefined;
  try {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const reading = await external.read(await parts.marks.ofCounter(settings.name).read());
      above = max(above, reading.value + external.location.toNextFree);
      const passed = await pass(parts, settings, above);
      recorded = `${reading.value}`;
      await amend(parts, settings, ({ detached }) => !detached && { detaching: recorded });
      if (!(await external.close(reading))) continue;
      await amend(parts, settings, () => ({ detached: true, detaching: recorded }));
      return { passed, counterValue: recorded };
    }
    throw new IdmintError(
      'COUNTER_IN_USE',
      `${external.location.title} kept moving while it was being closed; detach again`,
    );
  } catch (error) {
    if (!(error instanceof IdmintError)) throw error;
    const finished = await passIfClosed(parts, settings, above, error);
    if (finished) return finished;
    if (vouched && DATABASE_FAULTS.includes(error.reason)) {
      const passed = await pass(parts, settings, above);
      await amend(parts, settings, ({ detached }) => !detached && { detached: true, detaching: undefined });
      return { passed, notClosed: error.message };
    }
    // After a lost reply the counter may be closed, so the record stays.
    if (recorded && error.code !== 'UNAVAILABLE') await forgetDetaching(parts, settings, recorded);
    throw error;
  }
}

/** Finishes a detach that was interrupted after it had closed the counter. Resolves with nothing if there is none. */
export async function resumeDetach(
  parts: ExternalParts,
  settings: SequenceSettings,
  past = -1n,
): Promise<Detached | undefined> {
  if (parts.catalogue.require(settings.name).detaching === undefined) return undefined;
  return new ExternalCounter(parts, settings).read(await parts.marks.ofCounter(settings.name).read()).then(
    () => undefined,
    (error: unknown) => passIfClosed(parts, settings, past + 1n, error),
  );
}

/**
 * Does a detach's last step, if `error` from reading the counter shows that the others are done.
 * Resolves with what the counter held, if so.
 */
export async function finishIfClosed(
  parts: ExternalParts,
  settings: SequenceSettings,
  error: unknown,
): Promise<string | undefined> {
  if (!(error instanceof CounterAtMaximum)) return undefined;
  await amend(
    parts,
    settings,
    ({ detached, detaching }) => !detached && detaching !== undefined && { detached: true },
  );
  return parts.catalogue.require(settings.name).detaching;
}

/** Takes back the record of a value at which the counter will not be closed any more. */
export function forgetDetaching(
  parts: ExternalParts,
  settings: SequenceSettings,
  value: string,
): Promise<void> {
  return amend(
    parts,
    settings,
    ({ detached, detaching }) => !detached && detaching === value && { detaching: undefined },
  );
}

/** Whether the sequence's floor is above this ID, as it is after a detach that was given it. */
export async function hasPassed(
  parts: ExternalParts,
  settings: SequenceSettings,
  id: bigint,
): Promise<boolean> {
  const { floor = 0n } = await parts.marks.ofCounter(settings.name).read();
  return floor >= countUpTo(settings, id);
}

/** `finishIfClosed`, for a caller that knows of numbers below `next` which the closing detach may not have known. */
async function passIfClosed(
  parts: ExternalParts,
  settings: SequenceSettings,
  next: bigint,
  error: unknown,
): Promise<Detached | undefined> {
  if (!(error instanceof CounterAtMaximum)) return undefined;
  await parts.catalogue.sync();
  const { detaching } = parts.catalogue.require(settings.name);
  if (detaching === undefined) return undefined;
  const { toNextFree } = new ExternalCounter(parts, settings).location;
  const passed = await pass(parts, settings, max(next, BigInt(detaching) + toNextFree));
  await finishIfClosed(parts, settings, error);
  return { passed, counterValue: detaching };
}

/** Moves the mark and its floor above all numbers below `next`. Resolves with the highest of them that can be an ID. */
async function pass(parts: ExternalParts, settings: SequenceSettings, next: bigint): Promise<bigint> {
  await raiseFloor(parts.marks.ofCounter(settings.name), new ExternalCounter(parts, settings).indexAt(next));
  return min(MAX_ID, max(0n, next - 1n));
}

/** `plan` sees the latest definition, and returns false to leave it alone. */
function amend(
  { catalogue }: ExternalParts,
  { name }: SequenceSettings,
  plan: (definition: Definition) => Pick<Definition, 'detached' | 'detaching'> | false,
): Promise<void> {
  return catalogue.change(() => {
    const definition = catalogue.require(name);
    const change = plan(definition);
    return change ? [{ ...definition, ...change }] : [];
  });
}
