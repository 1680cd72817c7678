import { chunks, inBatches } from '../core/async';
import { backoffMs, type Environment, sleep } from '../core/environment';
import { IdmintError, quote } from '../core/errors';
import type { Definition } from '../core/keyspace';
import { checkKeyspaceName, MAX_KEYSPACES } from '../core/limits';
import { Mutex } from '../core/mutex';
import { Routine } from '../core/routine';
import type { Operation } from '../store/store';
import type { Guard } from './guard';
import { NEW_MARK } from './mark';
import {
  catalogueRecord,
  definitionRecord,
  PATHS,
  put,
  readRecord,
  requireRecord,
  type Stored,
} from './records';

const POLL_MS = 10_000;
/** However many unknown names are asked for, the store hears of them this often at most. */
const LOOKUP_SPACING_MS = 100;
const MAX_LOOKUPS = 10_000;
/** Keeps a transaction well below ZooKeeper's 1 MiB. */
const CHANGES_PER_COMMIT = 200;
const MAX_ATTEMPTS = 20;

/** Every kind that counts has its mark from the start, so that a missing one shows as damage. */
export function creationOf(definition: Definition): Operation[] {
  const { name } = definition.settings;
  return [
    put(PATHS.keyspace(name), definition),
    ...(hasCounter(definition) ? [put(PATHS.counter(name), NEW_MARK)] : []),
  ];
}

export function hasCounter({ settings }: Definition): boolean {
  return settings.kind === 'sequence' || settings.kind === 'code';
}

/** All keyspaces, held in memory and kept up with the store. */
export class Catalogue {
  readonly refreshing: Routine;
  private readonly lookingUp: Routine;
  private lookups = 0;
  private readonly entries = new Map<string, Stored<Definition>>();
  private head?: Stored<{ serial: number; recent: string[] }>;
  private readonly changing = new Mutex();
  private readonly listeners: ((definitions: Definition[]) => void)[] = [];

  constructor(
    private readonly env: Environment,
    private readonly guard: Guard,
  ) {
    this.refreshing = new Routine(env, 'read the keyspaces', () => this.refresh());
    const lookUp = (): Promise<number> => this.sync().then(() => Number.POSITIVE_INFINITY);
    this.lookingUp = new Routine(env, 'look for new keyspaces', lookUp, LOOKUP_SPACING_MS);
    guard.store.watch(PATHS.keyspaces, this.refreshing.kick);
    guard.onReset(() => {
      this.head = undefined;
      // A lost keyspace may have been made again with other settings. While frozen, they still serve to decode.
      if (!guard.frozen) this.entries.clear();
    });
  }

  /** Changes whenever a keyspace does. */
  get serial(): number {
    return this.head?.record.serial ?? 0;
  }

  onChange(listener: (definitions: Definition[]) => void): void {
    this.listeners.push(listener);
  }

  get(name: string): Definition | undefined {
    return this.entries.get(name)?.record;
  }

  all(): Definition[] {
    return Array.from(this.entries.values(), ({ record }) => record);
  }

  require(name: string): Definition {
    checkKeyspaceName(name);
    const definition = this.get(name);
    if (definition) return definition;
    throw new IdmintError(
      'KEYSPACE_NOT_FOUND',
      `there is no keyspace ${quote(name)}; make it with: idmint keyspace create ${name} --kind KIND`,
    );
  }

  /** `require`, for a keyspace that another node may have made a moment ago. */
  async find(name: string): Promise<Definition> {
    checkKeyspaceName(name);
    if (!this.entries.has(name)) {
      this.guard.refuseIfFrozen();
      if (this.lookups >= MAX_LOOKUPS)
        throw new IdmintError('BUSY', 'too many calls for unknown keyspaces are waiting');
      this.lookups++;
      await this.lookingUp.run().finally(() => this.lookups--);
    }
    return this.require(name);
  }

  /** Catches up with every change that was confirmed, on any node, before this call. */
  async sync(): Promise<void> {
    await this.guard.store.commit([{ type: 'check', path: PATHS.keyspaces }]);
    await this.refreshing.run();
  }

  /** Writes the definitions that `plan` returns. It sees the latest ones, and runs again if they change meanwhile. */
  change(plan: () => Definition[]): Promise<void> {
    return this.changing.run(async () => {
      for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        await this.guard.permit();
        await this.sync();
        if (await this.write(plan())) return this.refreshing.run();
        await sleep(this.env.clock, backoffMs(this.env.random, attempt, 5, 200));
      }
      throw new IdmintError('BUSY', 'other changes to the keyspaces keep coming first');
    });
  }

  async stop(): Promise<void> {
    await Promise.all([this.lookingUp.stop(), this.refreshing.stop()]);
  }

  private async write(definitions: Definition[]): Promise<boolean> {
    // Taken before any await, so that they are the versions that the plan saw.
    let { head } = this;
    const changes = definitions.map((definition) => ({
      definition,
      entry: this.entries.get(definition.settings.name),
    }));
    if (this.entries.size + changes.filter(({ entry }) => !entry).length > MAX_KEYSPACES) {
      throw new IdmintError('LIMIT_REACHED', `a cluster holds ${MAX_KEYSPACES} keyspaces at most`);
    }
    for (const chunk of chunks(changes, CHANGES_PER_COMMIT)) {
      if (!head) return false;
      const names = chunk.map(({ definition }) => definition.settings.name);
      const record = {
        serial: head.record.serial + names.length,
        recent: [...head.record.recent, ...names].slice(-Math.max(names.length, 16)),
      };
      const outcomes = await this.guard.commit(await this.guard.permit(), [
        put(PATHS.keyspaces, record, head.version),
        ...chunk.flatMap(({ definition, entry }) =>
          entry
            ? put(PATHS.keyspace(definition.settings.name), definition, entry.version)
            : creationOf(definition),
        ),
      ]);
      if (!outcomes) return false;
      head = { record, version: outcomes[0]?.version as number };
    }
    return true;
  }

  private async refresh(): Promise<number> {
    const { store } = this.guard;
    if (this.guard.frozen) return POLL_MS;
    const permit = await this.guard.permit();
    const head = await requireRecord(store, catalogueRecord, PATHS.keyspaces);
    const { serial, recent } = head.record;
    const missed = this.head ? serial - this.head.record.serial : -1;
    const whole = missed < 0 || missed > recent.length;
    const names = whole ? await store.list(PATHS.keyspaces) : recent.slice(recent.length - missed);
    const found = await inBatches(names, (name) => readRecord(store, definitionRecord, PATHS.keyspace(name)));
    if (permit !== (await this.guard.permit())) return this.refresh();
    if (whole) this.entries.clear();
    const entries = found.filter((entry) => entry !== undefined);
    for (const entry of entries) this.entries.set(entry.record.settings.name, entry);
    this.head = head;
    if (entries.length > 0)
      for (const listener of this.listeners) listener(entries.map(({ record }) => record));
    return POLL_MS;
  }
}
