import { chunks, inBatches } from '../core/async';
import { backoffMs, type Environment, sleep } from '../core/environment';
import { IdmintError, quote } from '../core/errors';
import type { Definition } from '../core/keyspace';
import { checkKeyspaceName, MAX_KEYSPACES } from '../core/limits';
import { Mutex } from '../core/mutex';
import { Routine } from '../core/routine';
import type { Operation } from '../store/store';
import { type Examined, examineDefinition } from './damage';
import type { Guard } from './guard';
import { NEW_MARK } from './mark';
import { catalogueRecord, missingRecord, PATHS, put, requireRecord, type Stored } from './records';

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
  /** The names whose definitions cannot be read. */
  private readonly damaged = new Set<string>();
  /** The names to read again although no change was announced: damage changes a record's version too. */
  private readonly suspect = new Set<string>();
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

  get size(): number {
    return this.entries.size;
  }

  onChange(listener: (definitions: Definition[]) => void): void {
    this.listeners.push(listener);
  }

  /** Throws if the definition is damaged, so that its name is never taken for free. */
  get(name: string): Definition | undefined {
    if (this.damaged.has(name)) {
      throw new IdmintError(
        'DAMAGED_STATE',
        `the record ${PATHS.keyspace(name)} is damaged or gone; recover with idmint restore`,
      );
    }
    return this.entries.get(name)?.record;
  }

  /** Without those that are damaged. */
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

  /**
   * Writes the definitions that `plan` returns. It sees the latest ones, and runs again if they change meanwhile.
   * @param dryRun refuse what the writes would be refused for, but write nothing
   */
  change(plan: () => Definition[], { dryRun = false } = {}): Promise<void> {
    return this.changing.run(async () => {
      for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        await this.guard.permit();
        await this.sync();
        if (await this.write(plan(), dryRun)) return this.refreshing.run();
        await sleep(this.env.clock, backoffMs(this.env.random, attempt, 5, 200));
      }
      throw new IdmintError('BUSY', 'other changes to the keyspaces keep coming first');
    });
  }

  async stop(): Promise<void> {
    await Promise.all([this.lookingUp.stop(), this.refreshing.stop()]);
  }

  private async write(definitions: Definition[], dryRun: boolean): Promise<boolean> {
    // Taken before any await, so that they are the versions that the plan saw.
    let { head } = this;
    const changes = definitions.map((definition) => {
      const { name } = definition.settings;
      const entry = this.entries.get(name);
      return {
        name,
        operations: entry ? [put(PATHS.keyspace(name), definition, entry.version)] : creationOf(definition),
      };
    });
    const added = definitions.filter(({ settings }) => !this.entries.has(settings.name));
    if (this.entries.size + this.damaged.size + added.length > MAX_KEYSPACES) {
      throw new IdmintError('LIMIT_REACHED', `a cluster holds ${MAX_KEYSPACES} keyspaces at most`);
    }
    await inBatches(added.filter(hasCounter), ({ settings }) => this.refuseIfLost(settings.name));
    if (dryRun) return true;
    for (const chunk of chunks(changes, CHANGES_PER_COMMIT)) {
      if (!head) return false;
      const names = chunk.map(({ name }) => name);
      const record = {
        serial: head.record.serial + names.length,
        recent: [...head.record.recent, ...names].slice(-Math.max(names.length, 16)),
      };
      const outcomes = await this.guard.commit(await this.guard.permit(), [
        put(PATHS.keyspaces, record, head.version),
        ...chunk.flatMap(({ operations }) => operations),
      ]);
      if (!outcomes) {
        for (const name of names) this.suspect.add(name);
        return false;
      }
      head = { record, version: outcomes[0]?.version as number };
    }
    return true;
  }

  /** A counter without a definition is what is left of a keyspace, and that may have issued IDs. */
  private async refuseIfLost(name: string): Promise<void> {
    const { store } = this.guard;
    if ((await store.read(PATHS.counter(name))) && !(await store.read(PATHS.keyspace(name))))
      missingRecord(PATHS.keyspace(name));
  }

  private async refresh(): Promise<number> {
    const { store } = this.guard;
    if (this.guard.frozen) return POLL_MS;
    const permit = await this.guard.permit();
    const head = await requireRecord(store, catalogueRecord, PATHS.keyspaces);
    const { serial, recent } = head.record;
    const missed = this.head ? serial - this.head.record.serial : -1;
    const whole = missed < 0 || missed > recent.length;
    const names = whole
      ? await store.list(PATHS.keyspaces)
      : [...new Set([...recent.slice(recent.length - missed), ...this.suspect])];
    const found = await inBatches(names, (name) => examineDefinition(store, name));
    if (permit !== (await this.guard.permit())) return this.refresh();
    if (whole) {
      this.entries.clear();
      this.damaged.clear();
    }
    for (const [i, name] of names.entries()) this.take(name, found[i]);
    this.head = head;
    const definitions = found.flatMap((entry) => entry?.record ?? []);
    if (definitions.length > 0) for (const listener of this.listeners) listener(definitions);
    return POLL_MS;
  }

  private take(name: string, found: Examined<Definition> | undefined): void {
    this.suspect.delete(name);
    if (found?.record) {
      this.entries.set(name, { record: found.record, version: found.version });
      this.damaged.delete(name);
    } else {
      this.entries.delete(name);
      this.damaged.add(name);
      this.env.log.error(
        { keyspace: name },
        "a keyspace's definition is damaged; recover with idmint restore",
      );
    }
  }
}
