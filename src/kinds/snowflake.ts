import type { Generator } from '../allocation/ticks/generator';
import type { Range } from '../base/batch';
import { type Batch, batchOf } from '../base/batch';
import type { DecodedId } from '../formats/decoded';
import type { Definition, Settings } from '../formats/definition';
import type { KeyspaceSpec } from '../formats/keyspace-spec';
import { Layout } from '../formats/layout';
import type { TickFormat } from '../formats/tick-format';
import { checkTimeLeft } from '../formats/timeline';
import { parseNumericId } from '../formats/values';
import type { Issuer, Outlook, Traits } from './issuer';
import type { KindModule } from './kind-module';

type SnowflakeSettings = Settings<'snowflake', 'layout' | 'tick' | 'epoch'>;

export const snowflake: KindModule<SnowflakeSettings> = {
  settings: ['layout', 'tick', 'epoch', 'datacenter', 'workers'],
  settle: settleSnowflake,
  complete(definition, nowMs) {
    checkTimeLeft(new Layout(definition.settings), nowMs);
    return definition;
  },
  faultIn: () => undefined,
  counter: () => undefined,
  tickFormat: snowflakeFormatOf,
  issuer: ({ definition }, { generators }) =>
    new SnowflakeIssuer(
      new Layout(definition.settings),
      generators.open(snowflakeFormatOf(definition), definition),
    ),
};

export function snowflakeFormatOf({ settings }: Definition<SnowflakeSettings>): TickFormat {
  return new Layout(settings).format(settings.datacenter, settings.workers);
}

function settleSnowflake(spec: KeyspaceSpec): SnowflakeSettings {
  const { name, spread = 'all', datacenter, workers } = spec;
  const layout = new Layout({ ...spec, layout: spec.layout ?? 'snowflake' });
  const { firstWorker, fallbackWorker } = layout.format(datacenter, workers);
  return {
    name,
    kind: 'snowflake',
    spread,
    layout: layout.text,
    tick: `${layout.timeline.tickMs}ms`,
    epoch: new Date(layout.epochMs).toISOString(),
    ...(datacenter !== undefined && { datacenter }),
    workers: `${firstWorker}-${fallbackWorker}`,
  };
}

class SnowflakeIssuer implements Issuer {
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

  takeNumbers(count: number): Range[] | Promise<Range[]> {
    return this.generator.take(count);
  }

  print(numbers: Range[]): Batch {
    return batchOf(numbers);
  }

  decode(id: string): DecodedId {
    return this.layout.decode(parseNumericId(id), this.generator.format.fallbackWorker);
  }

  async outlook(): Promise<Outlook> {
    return { endsMs: this.generator.endsMs };
  }
}
