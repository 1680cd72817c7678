import { z } from 'zod';
import { chunks, inBatches } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError, quote } from '../base/errors';
import { MAX_KEYSPACES } from '../base/limits';
import { Mutex } from '../base/mutex';
import { LOST_RACE, retryLostRaces } from '../base/race';
import type { Definition } from '../formats/definition';
import { checkKeyspaceName } from '../formats/values';
import type { Permit } from '../marks/fence-state';
import type { WriteFence } from '../marks/write-fence';
import { deletionsIn, keyspaceNameOf, PATHS } from '../store/paths';
import {
  decodeUnlessDamaged,
  type Examined,
  HOW_TO_REPAIR,
  missingRecord,
  put,
  requireRecord,
  type Stored,
} from '../store/records';
import type { Operation, Store } from '../store/store';

const POLL_MS = 10_000;
/** Look-ups of unknown names reach the store at most this often, however many are asked for. */
const LOOKUP_SPACING_MS = 100;
/** Keeps a transaction well below ZooKeeper's 1 MiB. */
const CHANGES_PER_COMMIT = 200;

/** `recent` names the keyspaces of the changes up to `serial`, so that a node need not read all again. */
export const catalogueRecord = z.object({ serial: z.number(), recent: z.array(z.string()) });

/** The rules that differ between the kinds of keyspace. This folder does not know the kinds. */
export interface DefinitionRules {
  /** Accepts only a definition that idmint can have made. */
  readonly record: z.ZodType<Definition>;
  /** Whether the keyspace has a mark of its own. */
  hasCounter(definition: Definition): boolean;
  /** The writes that make that mark, and its table if it has one. */
  counterCreation(definition: Definition): Operation[];
}

/** A keyspace that counts has its mark from the start, so that a missing one shows as damage. */
export function creationOf(
  rules: DefinitionRules,
  definition: Definition,
  tombstoneVersion?: number,
): Operation[] {
  return [
    put(rules.record, PATHS.keyspace(definition.settings.name), definition, tombstoneVersion),
    ...rules.counterCreation(definition),
  ];
}

export async function examineDefinition(
  store: Store,
  rules: DefinitionRules,
  name: string,
): Promise<Examined<Definition> | undefined> {
  const path = PATHS.keyspace(name);
  const entry = await store.read(path);
  if (!entry) return undefined;
  const found = decodeUnlessDamaged(rules.record, path, entry.data);
  const record = found?.settings.name === name ? found : undefined;
  return { record, version: entry.version, damaged: !record };
}

type Head = Stored<z.infer<typeof catalogueRecord>>;

interface Change {
  readonly name: string;
  readonly definition: Definition;
  readonly operations: Operation[];
}

interface ChangeOptions {
  /** Refuse what the writes would be refused for, but write nothing. */
  readonly dryRun?: boolean;
  /** More operations for the transaction that writes this definition. */
  readonly alongside?: (definition: Definition) => Promise<Operation[]>;
}

/** All keyspaces, held in memory and kept in step with the store. */
export class Catalogue {
  readonly refreshing: BackgroundTask;
  private readonly lookingUp: BackgroundTask;
  /** The tombstones of deleted keyspaces are among them. */
  private readonly entries = new Map<string, Stored<Definition>>();
  private readonly tombstones = new Set<string>();
  /** The names whose definitions cannot be read. */
  private readonly damaged = new Set<string>();
  /** The names to read again although no change was announced: damage changes a record's version too. */
  private readonly suspect = new Set<string>();
  private head?: Head;
  /** The names of the keyspaces that have a mark and were made after a delete. It is read when first needed. */
  private remade?: Set<string>;
  private readonly changing = new Mutex();
  /** Held while `entries` and `head` are brought forward, so that an older reading never replaces a newer one. */
  private readonly updating = new Mutex();
  private readonly listeners: ((definitions: Definition[]) => void)[] = [];

  constructor(
    private readonly env: Environment,
    private readonly store: Store,
    private readonly fence: WriteFence,
    private readonly rules: DefinitionRules,
  ) {
    this.refreshing = new BackgroundTask(env, 'read the keyspaces', () =>
      this.updating.run(() => this.refresh()),
    );
    const lookUp = (): Promise<number> => this.sync().then(() => Number.POSITIVE_INFINITY);
    this.lookingUp = new BackgroundTask(env, 'look for new keyspaces', lookUp, LOOKUP_SPACING_MS);
    store.watch(PATHS.keyspaces, this.refreshing.kick);
    fence.onReset(() => {
      this.head = undefined;
      // A lost keyspace may have been made again with other settings. While frozen, the old entries stay for decoding.
      if (fence.frozen) return;
      this.entries.clear();
      this.tombstones.clear();
    });
  }

  /** Changes whenever a keyspace does. */
  get serial(): number {
    return this.head?.record.serial ?? 0;
  }

  get size(): number {
    return this.entries.size - this.tombstones.size;
  }

  /** How far `size` may grow. Tombstones and damaged definitions take up room too. */
  get limit(): number {
    return MAX_KEYSPACES - this.tombstones.size - this.damaged.size;
  }

  /** Rises with each delete. */
  get deletions(): number {
    let sum = 0;
    for (const { record } of this.entries.values()) sum += record.deletions ?? 0;
    return sum;
  }

  /** How many keyspaces of this name have been deleted, if any. */
  deletionsOf(name: string): number | undefined {
    return this.entries.get(name)?.record.deletions;
  }

  /** The keyspaces whose definitions cannot be read. */
  damagedNames(): string[] {
    return [...this.damaged];
  }

  /** The listener is told of tombstones too. */
  onChange(listener: (definitions: Definition[]) => void): void {
    this.listeners.push(listener);
  }

  /** Throws if the definition is damaged, so that its name is never treated as unused. */
  get(name: string): Definition | undefined {
    if (this.damaged.has(name)) {
      throw new IdmintError(
        'DAMAGED_STATE',
        `the record ${PATHS.keyspace(name)} is damaged or gone; ${HOW_TO_REPAIR}`,
      );
    }
    const definition = this.entries.get(name)?.record;
    return definition?.deleted ? undefined : definition;
  }

  /** All definitions, except the damaged ones and the tombstones. */
  all(): Definition[] {
    return Array.from(this.entries.values(), ({ record }) => record).filter(({ deleted }) => !deleted);
  }

  require(name: string): Definition {
    checkKeyspaceName(name);
    const definition = this.get(name);
    if (definition) return definition;
    // After a freeze or a thaw, the keyspaces have to be read again before one counts as absent.
    this.fence.refuseIfFrozen();
    if (!this.head) throw new IdmintError('STARTING', 'this node is still reading the keyspaces; try again');
    throw new IdmintError(
      'KEYSPACE_NOT_FOUND',
      `there is no keyspace ${quote(name)}; make it with: idmint keyspace create ${name} --kind KIND`,
    );
  }

  /** `require`, for a keyspace that another node may have made a moment ago. */
  async find(name: string): Promise<Definition> {
    checkKeyspaceName(name);
    if (!this.entries.has(name) || this.tombstones.has(name)) {
      this.fence.refuseIfFrozen();
      await this.lookUp();
    }
    return this.require(name);
  }

  /** Like `sync`, for calls that may come in great numbers. They share one `sync`, and may wait a moment for it. */
  lookUp(): Promise<void> {
    return this.lookingUp.run();
  }

  /** Catches up with every change that was confirmed, on any node, before this call. */
  async sync(): Promise<void> {
    await this.store.commit([{ type: 'check', path: PATHS.keyspaces }]);
    await this.refreshing.run();
  }

  /**
   * Writes the definitions that `plan` returns. It sees the latest ones, and runs again if they change meanwhile.
   * It is told the names that its earlier runs have written.
   */
  async change(
    plan: (written: ReadonlySet<string>) => Definition[],
    options: ChangeOptions = {},
  ): Promise<void> {
    const written = new Set<string>();
    const attempt = async (): Promise<unknown> => {
      // The write uses this permit, because versions that were read before a restore prove nothing after it.
      const permit = await this.fence.permit();
      await this.sync();
      return (await this.write(plan(written), options, permit, written)) ? this.refreshing.run() : LOST_RACE;
    };
    await this.changing.run(() =>
      retryLostRaces(this.env, 'other changes to the keyspaces keep coming first', attempt),
    );
  }

  async stop(): Promise<void> {
    await Promise.all([this.lookingUp.stop(), this.refreshing.stop()]);
  }

  private async write(
    definitions: Definition[],
    { dryRun, alongside }: ChangeOptions,
    permit: Permit,
    written: Set<string>,
  ): Promise<boolean> {
    // Read the head and the entries before any await, so that their versions are those that the plan saw.
    let { head } = this;
    const changes = definitions.map((definition): Change => {
      const { name } = definition.settings;
      const entry = this.entries.get(name);
      const operations =
        entry && !entry.record.deleted
          ? [put(this.rules.record, PATHS.keyspace(name), definition, entry.version)]
          : creationOf(this.rules, definition, entry?.version);
      return { name, definition, operations };
    });
    const added = definitions.filter(({ settings }) => !this.entries.has(settings.name));
    if (this.size + added.length > this.limit) {
      throw new IdmintError(
        'LIMIT_REACHED',
        `a cluster holds ${MAX_KEYSPACES} keyspaces at most, retired ones included; for a counter per tenant, make one keyspace with --scoped`,
      );
    }
    await this.refuseLost(added.filter(this.rules.hasCounter).map(({ settings }) => settings.name));
    if (alongside)
      for (const { definition, operations } of changes) operations.push(...(await alongside(definition)));
    if (dryRun) return true;
    for (const chunk of chunks(changes, CHANGES_PER_COMMIT)) {
      head &&= await this.updating.run(this.commit.bind(this, chunk, head, permit));
      if (!head) return false;
      for (const { name } of chunk) written.add(name);
    }
    return true;
  }

  /** Resolves with the new head, or with nothing if another change came first. */
  private async commit(changes: readonly Change[], head: Head, permit: Permit): Promise<Head | undefined> {
    const names = changes.map(({ name }) => name);
    const record = {
      serial: head.record.serial + names.length,
      recent: [...head.record.recent, ...names].slice(-Math.max(names.length, 16)),
    };
    const outcomes = await this.fence.commit(permit, [
      put(catalogueRecord, PATHS.keyspaces, record, head.version),
      ...changes.flatMap(({ operations }) => operations),
    ]);
    if (!outcomes) {
      for (const name of names) if (this.entries.has(name)) this.suspect.add(name);
      return undefined;
    }
    const versions = new Map(outcomes.map(({ path, version }) => [path, version as number]));
    const written = { record, version: versions.get(PATHS.keyspaces) as number };
    // This node knows what it wrote, so it need not read it back. After a freeze it must.
    if (this.head?.version === head.version) {
      const found = changes.map(({ name, definition }) => ({
        record: definition,
        version: versions.get(PATHS.keyspace(name)) as number,
        damaged: false,
      }));
      this.advanceTo(written, names, found);
    }
    return written;
  }

  /** Refuses a name that has a counter but no definition. That keyspace was lost, and may have issued IDs. */
  private async refuseLost(names: readonly string[]): Promise<void> {
    const { store } = this;
    if (names.length === 0) return;
    // One listing is enough, because this node has the definition of any keyspace that is made later.
    this.remade ??= new Set((await store.list(PATHS.counters)).filter(deletionsIn).map(keyspaceNameOf));
    const lost = names.find((name) => this.remade?.has(name));
    if (lost && !(await store.read(PATHS.keyspace(lost)))) missingRecord(PATHS.keyspace(lost));
    const counted = new Set(names.length > CHANGES_PER_COMMIT ? await store.list(PATHS.counters) : names);
    await inBatches(
      names.filter((name) => counted.has(name)),
      async (name) => {
        if ((await store.read(PATHS.counter(name))) && !(await store.read(PATHS.keyspace(name))))
          missingRecord(PATHS.keyspace(name));
      },
    );
  }

  private async refresh(): Promise<number> {
    const { store } = this;
    if (this.fence.frozen) return POLL_MS;
    const permit = await this.fence.permit();
    const head = await requireRecord(store, catalogueRecord, PATHS.keyspaces);
    const { serial, recent } = head.record;
    const missed = this.head ? serial - this.head.record.serial : -1;
    const whole = missed < 0 || missed > recent.length;
    const names = whole
      ? await store.list(PATHS.keyspaces)
      : [...new Set([...recent.slice(recent.length - missed), ...this.suspect])];
    const found = await inBatches(names, (name) => examineDefinition(store, this.rules, name));
    if (permit !== (await this.fence.permit())) return this.refresh();
    if (whole) {
      this.entries.clear();
      this.tombstones.clear();
      this.remade = undefined;
      this.damaged.clear();
      this.suspect.clear();
    }
    this.advanceTo(head, names, found);
    return POLL_MS;
  }

  private advanceTo(
    head: Head,
    names: readonly string[],
    found: readonly (Examined<Definition> | undefined)[],
  ): void {
    for (const [i, name] of names.entries()) this.take(name, found[i]);
    this.head = head;
    const definitions = found.flatMap((entry) => entry?.record ?? []);
    if (definitions.length > 0) for (const listener of this.listeners) listener(definitions);
  }

  private take(name: string, found: Examined<Definition> | undefined): void {
    this.suspect.delete(name);
    if (found?.record?.deleted) this.tombstones.add(name);
    else this.tombstones.delete(name);
    if (found?.record) {
      this.entries.set(name, { record: found.record, version: found.version });
      this.damaged.delete(name);
    } else {
      this.entries.delete(name);
      this.damaged.add(name);
      this.env.log.error({ keyspace: name }, `a keyspace's definition is damaged; ${HOW_TO_REPAIR}`);
    }
  }
}
