import { type Batch, countOf, type Range } from '../base/batch';
import type { Clock } from '../base/environment';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import { alphabetOf } from '../formats/alphabet';
import type { DecodedId } from '../formats/decoded';
import { given } from '../formats/keyspace-spec';
import { followClock, type UuidSettings, type UuidText, uuidTextOf } from '../formats/uuid-text';
import type { Issuer, Outlook, Traits } from './issuer';
import type { KindModule } from './kind-module';
import { inSlices } from './render';

export const uuid: KindModule<UuidSettings> = {
  settings: ['version', 'format', 'prefix', 'alphabet'],
  settle({ name, spread = 'all', version = 7, format, prefix, alphabet }) {
    const settings: UuidSettings = {
      name,
      kind: 'uuid',
      spread,
      version,
      ...given({ format, prefix, alphabet: alphabet && alphabetOf(alphabet).text }),
    };
    uuidTextOf(settings);
    return settings;
  },
  complete: (definition) => definition,
  faultIn: () => undefined,
  counter: () => undefined,
  tickFormat: () => undefined,
  example: ({ settings }, nowMs) => uuidTextOf(settings).make(Math.floor(nowMs)),
  issuer: ({ definition }, { env }) => new UuidIssuer(env.clock, definition.settings),
};

/** UUIDs are unique by chance, not by reservation, so this issuer needs no store. */
class UuidIssuer implements Issuer {
  readonly traits: Traits;
  private readonly text: UuidText;

  constructor(
    private readonly clock: Clock,
    settings: UuidSettings,
  ) {
    this.text = uuidTextOf(settings);
    this.traits = { ranged: false, timed: settings.version === 7, maxCount: Number.POSITIVE_INFINITY };
  }

  isReady(): boolean {
    return true;
  }

  /** UUIDs need no reserved numbers, so the range only carries the count. */
  takeNumbers(count: number): Range[] {
    return [{ first: 0n, count, step: 1n }];
  }

  print(numbers: Range[]): Batch | Promise<Batch> {
    return inSlices(this.clock, countOf(numbers), this.make);
  }

  decode(id: string): DecodedId {
    return this.text.decode(id);
  }

  async outlook(): Promise<Outlook> {
    return {};
  }

  private readonly make = (count: number): Batch => {
    const ids: string[] = [];
    const nowMs = this.clock.wallMs();
    followClock(nowMs, MAX_SKEW_MS);
    for (let i = 0; i < count; i++) ids.push(this.text.make(nowMs));
    return { shape: 'texts', ids };
  };
}
