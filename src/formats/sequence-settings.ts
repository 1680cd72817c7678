import { IdmintError } from '../base/errors';
import type { Settings } from './definition';
import { parseInt63 } from './values';
export type SequenceSettings = Settings<'sequence', 'start' | 'step' | 'max' | 'strict' | 'scramble'>;

/** How many of a sequence's IDs are at most `id`. It ignores the sequence's `max`. */
export function countUpTo({ start, step }: SequenceSettings, id: bigint): bigint {
  return id < BigInt(start) ? 0n : (id - BigInt(start)) / BigInt(step) + 1n;
}

export function parsePast(settings: SequenceSettings, text: string): bigint {
  const past = parseInt63(text);
  if (past !== undefined && countUpTo(settings, past) < countUpTo(settings, BigInt(settings.max)))
    return past;
  throw new IdmintError(
    'INVALID_REQUEST',
    `past must be from 0 up, and leave an ID below the keyspace's max (${settings.max})`,
  );
}
