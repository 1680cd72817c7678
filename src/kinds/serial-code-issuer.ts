import type { Generator } from '../allocation/ticks/generator';
import type { Batch, Range } from '../base/batch';
import type { Clock } from '../base/environment';
import type { CodeFormat } from '../formats/code-format';
import type { DecodedId } from '../formats/decoded';
import type { Issuer, Outlook, Traits } from './issuer';
import { renderCodes } from './render';

/** Issues codes with a `{serial}`, from a generator's numbers. */
export class SerialCodeIssuer implements Issuer {
  readonly traits: Traits;

  constructor(
    private readonly clock: Clock,
    private readonly format: CodeFormat,
    private readonly generator: Generator,
  ) {
    this.traits = { ranged: false, timed: true, maxCount: generator.maxCount };
  }

  isReady(): boolean {
    return this.generator.isReady();
  }

  takeNumbers(count: number): Range[] | Promise<Range[]> {
    return this.generator.take(count);
  }

  print(numbers: Range[], shard: number): Batch | Promise<Batch> {
    return renderCodes(this.clock, this.format, numbers, shard, undefined);
  }

  decode(code: string): DecodedId {
    return this.format.decode(code);
  }

  async outlook(): Promise<Outlook> {
    return { endsMs: this.generator.endsMs };
  }
}
