import { v4, v7, validate, version as versionOf } from 'uuid';
import type { Batch } from '../core/batch';
import type { DecodedId } from '../core/decoded';
import type { Clock } from '../core/environment';
import { IdmintError, quote } from '../core/errors';
import type { Issuer, Outlook, Traits } from './issuer';
import { inSlices } from './render';

/** Unique by chance, not by reservation, so it needs no store. */
export class UuidIssuer implements Issuer {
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

  take(count: number): Batch | Promise<Batch> {
    return inSlices(this.clock, count, this.make);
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
    for (let i = 0; i < count; i++) ids.push(this.version === 7 ? v7() : v4());
    return { shape: 'texts', ids };
  };
}
