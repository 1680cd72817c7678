import type { Definition } from '../../formats/definition';
import type { TickFormat } from '../../formats/tick-format';
import { Generator } from './generator';
import type { TickParts, WorkerPool } from './worker-pool';

/** This node's generators. The keyspaces of one format share one, which lasts while any of them is in service. */
export class Generators {
  private readonly shared = new Map<string, { readonly generator: Generator; readonly users: Set<string> }>();
  private closing: Promise<unknown> = Promise.resolve();

  /** @param workerIds how many to hold in each format */
  constructor(
    private readonly parts: TickParts,
    private readonly workerIds: number,
  ) {
    parts.time.onStep((stepMs) => {
      for (const pool of this.pools()) pool.followStep(stepMs);
    });
  }

  pools(): WorkerPool[] {
    return Array.from(this.shared.values(), ({ generator }) => generator.pool);
  }

  open(format: TickFormat, { settings, retired }: Definition): Generator {
    const key = keyOf(format);
    const known = this.shared.get(key);
    const entry = known ?? {
      generator: new Generator(this.parts, format, this.workerIds),
      users: new Set<string>(),
    };
    // A retired keyspace only decodes, which takes no worker ID.
    if (retired) return entry.generator;
    entry.users.add(settings.name);
    this.shared.set(key, entry);
    if (!known) entry.generator.pool.tending.kick();
    return entry.generator;
  }

  /** Call this when a keyspace is retired. If it was the last one of its format, the worker IDs are given back. */
  leave(format: TickFormat, keyspace: string): void {
    const key = keyOf(format);
    const entry = this.shared.get(key);
    if (!entry?.users.delete(keyspace) || entry.users.size > 0) return;
    this.shared.delete(key);
    this.closing = Promise.allSettled([this.closing, entry.generator.close(true)]);
  }

  /** Resolves once every `leave` so far has finished giving back its worker IDs. */
  async settled(): Promise<void> {
    await this.closing;
  }

  async giveBackAll(): Promise<void> {
    const closes = Array.from(this.shared.values(), ({ generator }) => generator.close(true));
    await Promise.allSettled([this.closing, ...closes]);
  }

  /** Stops using all worker IDs at once, and gives none back. */
  dropAll(): void {
    for (const { generator } of this.shared.values()) void generator.close(false);
    this.shared.clear();
  }
}

const keyOf = ({ key, firstWorker, fallbackWorker, lastTick }: TickFormat): string =>
  `${key} ${firstWorker} ${fallbackWorker} ${lastTick}`;
