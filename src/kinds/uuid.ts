import { randomInt } from 'node:crypto';
import { v4, v7, validate, version as versionOf } from 'uuid';
import type { Batch, Range } from '../base/batch';
import { countOf } from '../base/batch';
import type { Clock } from '../base/environment';
import { IdmintError, quote } from '../base/errors';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import type { DecodedId } from '../formats/decoded';
import type { Settings } from '../formats/definition';
import type { Issuer, Outlook, Traits } from './issuer';
import type { KindModule } from './kind-module';
import { inSlices } from './render';

export const uuid: KindModule<Settings<'uuid', 'version'>> = {
  settings: ['version'],
  settle: ({ name, spread = 'all', version = 7 }) => ({ name, kind: 'uuid', spread, version }),
  complete: (definition) => definition,
  faultIn: () => undefined,
  counter: () => undefined,
  tickFormat: () => undefined,
  issuer: ({ definition }, { env }) => new UuidIssuer(env.clock, definition.settings.version),
};

/** The time and the counter of this process's last UUID of version 7. */
const last = { msecs: 0, seq: 0 };

/**
 * Makes UUIDs that rise within the process. Unlike the library's own state, it follows a clock that is set far back.
 */
function nextV7(nowMs: number): string {
  if (nowMs > last.msecs || nowMs < last.msecs - MAX_SKEW_MS) {
    last.msecs = nowMs;
    // Half of the counter's values are left for counting, which is more than 10 s can use.
    last.seq = randomInt(2 ** 31);
  } else {
    last.seq++;
  }
  return v7(last);
}

/** UUIDs are unique by chance, not by reservation, so this issuer needs no store. */
class UuidIssuer implements Issuer {
  readonly traits: Traits;

  constructor(
    private readonly clock: Clock,
    private readonly version: 4 | 7,
  ) {
    this.traits = { ranged: false, timed: version === 7, maxCount: Number.POSITIVE_INFINITY };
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
    const { version } = this;
    if (!validate(id) || versionOf(id) !== version) {
      throw new IdmintError('INVALID_ID', `${quote(id)} is not a UUID of version ${version}`);
    }
    if (version === 4) return { kind: 'uuid', version };
    return {
      kind: 'uuid',
      version,
      time: new Date(Number.parseInt(id.slice(0, 8) + id.slice(9, 13), 16)).toISOString(),
    };
  }

  async outlook(): Promise<Outlook> {
    return {};
  }

  private readonly make = (count: number): Batch => {
    const ids: string[] = [];
    const nowMs = this.clock.wallMs();
    for (let i = 0; i < count; i++) ids.push(this.version === 7 ? nextV7(nowMs) : v4());
    return { shape: 'texts', ids };
  };
}
