import { inBatches, within } from '../base/async';
import { messageOf } from '../base/errors';
import type { Definition } from '../formats/definition';
import type { Outlook } from '../kinds/issuer';
import { kindOf } from '../kinds/table';
import type { IdNode } from '../node/id-node';
import { type Forecast, forecastOf } from './forecast';
import { NO_TRAFFIC, type Traffic } from './traffic';

/** A silent store must not delay the status that would report it. */
const READ_TIMEOUT_MS = 2_000;
/**
 * A reading is used again for this long, times the number of keyspaces: a minute at the limit of 20,000.
 * So the store gets a bounded number of reads a second, however many people watch the status.
 */
const REUSE_MS_PER_KEYSPACE = 3;

type TrafficByName = ReadonlyMap<string, Traffic>;

interface Reading {
  /** On the monotonic clock. */
  readonly takenMs: number;
  readonly outlook: Promise<Outlook>;
}

/** Reads the keyspaces' counters, and makes forecasts from them and from what the members report. */
export class Forecaster {
  /** A change to a keyspace replaces its definition, and so drops the reading. */
  private readonly readings = new WeakMap<Definition, Reading>();

  constructor(
    private readonly node: Pick<IdNode, 'env' | 'store' | 'fence' | 'time' | 'catalogue' | 'registry'>,
  ) {}

  /** For every keyspace, idle ones too. The counters may have been read a short while ago. */
  ofAll(traffic: TrafficByName): Promise<Forecast[]> {
    const { env, catalogue } = this.node;
    return this.of(
      catalogue.all(),
      traffic,
      env.clock.monotonicMs() - catalogue.size * REUSE_MS_PER_KEYSPACE,
    );
  }

  /**
   * It never rejects: when the store is out of reach, the rest of the status matters most.
   * @param sinceMs a counter is read again unless it was read after this time on the monotonic clock
   */
  of(definitions: readonly Definition[], all: TrafficByName, sinceMs: number): Promise<Forecast[]> {
    return inBatches(definitions, async (definition) => {
      const traffic = all.get(definition.settings.name) ?? NO_TRAFFIC;
      const unknown = { definition, rate: traffic.rate, runsOutMs: Number.POSITIVE_INFINITY };
      if (definition.retired) return { ...unknown, rate: 0 };
      try {
        const outlook = await this.outlookOf(definition, traffic, sinceMs);
        return forecastOf(definition, outlook, traffic, this.node.time.safeMs());
      } catch (error) {
        return { ...unknown, failure: messageOf(error) };
      }
    });
  }

  private outlookOf(definition: Definition, traffic: Traffic, sinceMs: number): Promise<Outlook> {
    const { env, store, fence } = this.node;
    // A store that lost writes would show more IDs left than there are.
    fence.refuseIfFrozen();
    if (store.session === 0 && kindOf(definition).counter(definition))
      throw new Error('this node has no connection to its store');
    const known = this.readings.get(definition);
    if (known && known.takenMs > sinceMs) return known.outlook;
    const outlook = this.read(definition.settings.name, traffic);
    this.readings.set(definition, { takenMs: env.clock.monotonicMs(), outlook });
    outlook.catch(() => this.readings.delete(definition));
    return outlook;
  }

  private async read(name: string, { reserved }: Traffic): Promise<Outlook> {
    const { env, registry } = this.node;
    const outlook = await within(env.clock, READ_TIMEOUT_MS, (await registry.inspect(name)).outlook());
    return outlook.left === undefined ? outlook : { ...outlook, left: outlook.left + reserved };
  }
}
