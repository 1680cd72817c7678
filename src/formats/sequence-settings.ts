import { IdmintError } from '../base/errors';
import { type CodeSettings, templateOf } from './code-format';
import type { Definition, Settings } from './definition';
import { parseInt63 } from './values';

export type SequenceSettings = Settings<'sequence', 'start' | 'step' | 'max' | 'strict' | 'scramble'>;

/** How many of a sequence's IDs are at most `id`. It ignores the sequence's `max`. */
export function countUpTo({ start, step }: SequenceSettings, id: bigint): bigint {
  return id < BigInt(start) ? 0n : (id - BigInt(start)) / BigInt(step) + 1n;
}

/** A code's counter counts like a sequence from 1. That is how a counter in a database sees it. */
export function asSequence(definition: Definition): SequenceSettings {
  const { settings } = definition;
  if (settings.kind === 'sequence') return settings as SequenceSettings;
  const max = `${templateOf(definition as Definition<CodeSettings>).sizeOf('counter') - 1}`;
  return { ...(settings as CodeSettings), kind: 'sequence', start: '1', step: '1', max };
}

export function parsePast(settings: SequenceSettings, text: string): bigint {
  const past = parseInt63(text);
  if (past !== undefined && countUpTo(settings, past) < countUpTo(settings, BigInt(settings.max)))
    return past;
  throw new IdmintError(
    'INVALID_REQUEST',
    `past must be a whole number from 0 up, and low enough to leave an ID within the keyspace's max (${settings.max})`,
  );
}
