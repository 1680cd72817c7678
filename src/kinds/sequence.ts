import { invalidDefinition } from '../base/errors';
import { MAX_ID } from '../base/limits';
import { baseOf } from '../formats/bases';
import { COUNTER_SETTINGS, settleCounter } from '../formats/counter-location';
import { given, type KeyspaceSpec } from '../formats/keyspace-spec';
import { Scrambler } from '../formats/scramble';
import { countUpTo, type SequenceSettings } from '../formats/sequence-settings';
import { settleTable, TABLE_SETTINGS } from '../formats/table-settings';
import type { KindModule } from './kind-module';
import { SequenceIssuer } from './sequence-issuer';

export const sequence: KindModule<SequenceSettings> = {
  settings: [
    'start',
    'step',
    'max',
    'strict',
    'scramble',
    'continues',
    ...TABLE_SETTINGS,
    ...COUNTER_SETTINGS,
  ],
  settle: settleSequence,
  complete: (definition) => definition,
  faultIn: () => undefined,
  counter: ({ settings }) => ({ size: countUpTo(settings, BigInt(settings.max)) }),
  tickFormat: () => undefined,
  example({ settings, starts, scrambleKey }) {
    const index = BigInt64Array.of(baseOf(starts, 0));
    if (scrambleKey)
      new Scrambler(scrambleKey, countUpTo(settings, BigInt(settings.max))).scramble(index, 0n);
    return `${BigInt(settings.start) + (index[0] as bigint) * BigInt(settings.step)}`;
  },
  issuer: (placement, sources) => new SequenceIssuer(sources, placement),
};

function settleSequence(spec: KeyspaceSpec): SequenceSettings {
  const {
    name,
    spread = '1',
    start = '1',
    step = '1',
    max = `${MAX_ID}`,
    strict = false,
    scramble = false,
  } = spec;
  if (scramble && spec.max === undefined)
    throw invalidDefinition('a scrambled sequence needs a max: its IDs are spread between start and max');
  if (BigInt(max) < BigInt(start)) throw invalidDefinition(`max (${max}) is below start (${start})`);
  return {
    name,
    kind: 'sequence',
    spread,
    start,
    step,
    max,
    strict,
    scramble,
    ...given({ continues: spec.continues }),
    ...settleTable(spec, false),
    ...settleCounter(spec),
  };
}
