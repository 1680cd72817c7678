import { IdmintError, messageOf, quote } from '../../base/errors';
import { Mutex } from '../../base/mutex';
import { isSameCounter } from '../../formats/counter-location';
import { asSequence, type SequenceSettings } from '../../formats/sequence-settings';
import { unusable } from './databases/database';
import { ExternalCounter, type ExternalParts, isAttached, markOf } from './external-counter';

/** Tests run one at a time: two separate counters with equal values would move together if both were tested at once. */
const testing = new Mutex();

/**
 * Throws if another keyspace names the same external counter.
 * Closing the counter would stop that keyspace, and if both were detached they would issue the same IDs.
 */
export function checkSoleByName(parts: ExternalParts, own: SequenceSettings): void {
  const other = othersOf(parts, own).find((settings) => isSameCounter(settings, own));
  if (other) throw shared(own, other);
}

/**
 * Rejects if another keyspace uses the same external counter under any name: through a schema, a view, a second URL, or
 * a key in another letter case.
 *
 * If another keyspace's counter holds the same number, this adds 1 to this keyspace's counter, and sees whether the
 * other one follows. It resolves with the sum, if there was such an add. Nobody else was given that number.
 */
export function checkSoleByMoving(parts: ExternalParts, own: SequenceSettings): Promise<bigint | undefined> {
  return testing.run(async () => {
    await parts.catalogue.sync();
    checkSoleByName(parts, own);
    const equal = await keepEqual(parts, own, othersOf(parts, own));
    const [suspect] = equal;
    if (!suspect) return undefined;
    const external = new ExternalCounter(parts, own);
    const skipped = await external.skipOne().catch((error: unknown) => {
      throw undecided(suspect, error);
    });
    if (skipped === undefined) {
      throw unusable(
        external.location,
        `it is too near its maximum to test whether keyspace ${quote(suspect.name)} draws from it too; if it does, retire that keyspace, and if not, detach with --past ID`,
      );
    }
    const [follower] = await keepEqual(parts, own, equal);
    if (follower) throw shared(own, follower);
    return skipped;
  });
}

function othersOf({ catalogue }: ExternalParts, own: SequenceSettings): SequenceSettings[] {
  return catalogue
    .all()
    .filter(isAttached)
    .map(asSequence)
    .filter(({ name }) => name !== own.name);
}

/**
 * Returns those of `others` whose counters may hold the same number as the counter of `own`.
 * Nodes keep drawing, so a counter counts as equal if it lies between two readings of that one, taken before and after.
 */
async function keepEqual(
  parts: ExternalParts,
  own: SequenceSettings,
  others: readonly SequenceSettings[],
): Promise<SequenceSettings[]> {
  const external = new ExternalCounter(parts, own);
  const mark = markOf(parts, own.name);
  const before = (await external.read(await mark.read())).value;
  const readings: { other: SequenceSettings; value: bigint }[] = [];
  // Read one at a time: a connection takes only one call at once, and a call waits only a limited time for its turn.
  for (const other of others) {
    try {
      readings.push({ other, value: await new ExternalCounter(parts, other).peek() });
    } catch (error) {
      // No keyspace draws from a row that is gone or refused.
      if (!(error instanceof IdmintError && error.reason === 'COUNTER_UNUSABLE'))
        throw undecided(other, error);
    }
  }
  const after = await external.peek();
  return readings.filter(({ value }) => before <= value && value <= after).map(({ other }) => other);
}

function shared(own: SequenceSettings, other: SequenceSettings): IdmintError {
  return new IdmintError(
    'COUNTER_IN_USE',
    `keyspace ${quote(other.name)} draws from the same counter; move its callers to ${quote(own.name)} and retire it, then detach again`,
  );
}

function undecided(other: SequenceSettings, error: unknown): IdmintError {
  return new IdmintError(
    'COUNTER_IN_USE',
    `idmint could not test whether keyspace ${quote(other.name)} draws from the same counter: ${messageOf(error)}`,
  );
}
