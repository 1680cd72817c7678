import type { Generator } from '../allocation/ticks/generator';
import { type Batch, batchOf, type Range } from '../base/batch';
import type { Clock } from '../base/environment';
import type { DecodedId } from '../formats/decoded';
import type { Definition, Settings } from '../formats/definition';
import { given, type KeyspaceSpec } from '../formats/keyspace-spec';
import { Layout } from '../formats/layout';
import { isText, NumberText, type NumberTextSettings } from '../formats/number-text';
import type { TickFormat } from '../formats/tick-format';
import { checkTimeLeft } from '../formats/timeline';
import { parseNumericId } from '../formats/values';
import type { Issuer, Outlook, Traits } from './issuer';
import type { KindModule } from './kind-module';
import { renderRanges } from './render';

type SnowflakeSettings = Settings<'snowflake', 'layout' | 'tick' | 'epoch'>;

export const snowflake: KindModule<SnowflakeSettings> = {
  settings: ['layout', 'tick', 'epoch', 'datacenter', 'workers', 'prefix', 'alphabet'],
  settle: settleSnowflake,
  complete(definition, nowMs) {
    checkTimeLeft(new Layout(definition.settings), nowMs);
    return definition;
  },
  faultIn: () => undefined,
  counter: () => undefined,
  tickFormat: snowflakeFormatOf,
  example(definition, nowMs) {
    const { compose, timeline, firstWorker } = snowflakeFormatOf(definition);
    const id = compose(timeline.tickAt(nowMs), firstWorker, 0);
    return textOf(definition.settings, new Layout(definition.settings))?.write(id) ?? `${id}`;
  },
  issuer: ({ definition }, { env, generators }) =>
    new SnowflakeIssuer(
      env.clock,
      definition.settings,
      generators.open(snowflakeFormatOf(definition), definition),
    ),
};

export function snowflakeFormatOf({ settings }: Definition<SnowflakeSettings>): TickFormat {
  return new Layout(settings).format(settings.datacenter, settings.workers);
}

const textOf = (settings: NumberTextSettings, { maxId }: Layout): NumberText | undefined =>
  isText(settings) ? new NumberText(settings, maxId) : undefined;

function settleSnowflake(spec: KeyspaceSpec): SnowflakeSettings {
  const { name, spread = 'all', datacenter, workers } = spec;
  const layout = new Layout({ ...spec, layout: spec.layout ?? 'snowflake' });
  const { firstWorker, fallbackWorker } = layout.format(datacenter, workers);
  const text = textOf(spec, layout);
  return {
    name,
    kind: 'snowflake',
    spread,
    layout: layout.text,
    tick: `${layout.timeline.tickMs}ms`,
    epoch: new Date(layout.epochMs).toISOString(),
    ...(datacenter !== undefined && { datacenter }),
    workers: `${firstWorker}-${fallbackWorker}`,
    ...given({ prefix: spec.prefix, alphabet: spec.alphabet && text?.alphabet.text }),
  };
}

class SnowflakeIssuer implements Issuer {
  readonly traits: Traits;
  private readonly layout: Layout;
  private readonly text: NumberText | undefined;

  constructor(
    private readonly clock: Clock,
    settings: SnowflakeSettings,
    private readonly generator: Generator,
  ) {
    this.layout = new Layout(settings);
    this.text = textOf(settings, this.layout);
    this.traits = {
      maxId: this.text ? undefined : this.layout.maxId,
      ranged: !this.text,
      timed: true,
      maxCount: generator.maxCount,
    };
  }

  isReady(): boolean {
    return this.generator.isReady();
  }

  takeNumbers(count: number): Range[] | Promise<Range[]> {
    return this.generator.take(count);
  }

  print(numbers: Range[]): Batch | Promise<Batch> {
    return this.text ? renderRanges(this.clock, numbers, this.write) : batchOf(numbers);
  }

  decode(id: string): DecodedId {
    return this.layout.decode(
      this.text?.read(id) ?? parseNumericId(id),
      this.generator.format.fallbackWorker,
    );
  }

  async outlook(): Promise<Outlook> {
    return { endsMs: this.generator.endsMs };
  }

  private readonly write = (ranges: Range[]): Batch => {
    const ids: string[] = [];
    for (const range of ranges) this.text?.writeRange(range, ids);
    return { shape: 'texts', ids };
  };
}
