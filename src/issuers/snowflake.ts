import { andThen } from '../core/async';
import { type Batch, batchOf } from '../core/batch';
import type { DecodedId } from '../core/decoded';
import type { Layout } from '../core/layout';
import { parseNumericId } from '../core/limits';
import type { Generator } from './generator';
import type { Issuer, Outlook, Traits } from './issuer';

export class SnowflakeIssuer implements Issuer {
  readonly traits: Traits;

  constructor(
    private readonly layout: Layout,
    private readonly generator: Generator,
  ) {
    this.traits = { maxId: layout.maxId, ranged: true, timed: true, maxCount: generator.maxCount };
  }

  isReady(): boolean {
    return this.generator.isReady();
  }

  take(count: number): Batch | Promise<Batch> {
    return andThen(this.generator.take(count), batchOf);
  }

  decode(id: string): DecodedId {
    return this.layout.decode(parseNumericId(id), this.generator.format.fallbackWorker);
  }

  async outlook(): Promise<Outlook> {
    return { endsMs: this.generator.endsMs };
  }
}
