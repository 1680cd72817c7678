import { inBatches } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError, quote } from '../base/errors';
import { MAX_KEYSPACES } from '../base/limits';
import { Mutex } from '../base/mutex';
import type { Definition } from '../formats/definition';
import { checkKeyspaceName } from '../formats/values';
import type { WriteFence } from '../marks/write-fence';
import { keyspaceNameOf, PATHS } from '../store/paths';
import { type Examined, HOW_TO_REPAIR, missingRecord, requireRecord, type Stored } from '../store/records';
import type { Store } from '../store/store';
import {
  type CatalogueHead,
  catalogueRecord,
  type DefinitionRules,
  examineDefinition,
} from './catalogue-records';

const POLL_MS = 10_000;
/** Look-ups of unknown names reach the store at most this often, however many are asked for. */
const LOOKUP_SPACING_MS = 100;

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
  /** Absent until the keyspaces have been read. Only this class sets it. */
  head?: CatalogueHead;
  /** The names that have a counter but no definition here. It is read when first needed. */
  private strays?: Set<string>;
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

  /** The stored record of this name, which may be a tombstone. */
  entryOf(name: string): Stored<Definition> | undefined {
    return this.entries.get(name);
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
    if (!this.entries.has(name) || this.tombstones.has(name)) await this.lookUp();
    return this.require(name);
  }

  /** Like `sync`, for calls that may come in great numbers. They share one `sync`, and may wait a moment for it. */
  async lookUp(): Promise<void> {
    this.fence.refuseIfFrozen();
    await this.lookingUp.run();
    // A node that has frozen meanwhile has read nothing.
    this.fence.refuseIfFrozen();
  }

  /** Catches up with every change that was confirmed, on any node, before this call. */
  async sync(): Promise<void> {
    await this.store.commit([{ type: 'check', path: PATHS.keyspaces }]);
    await this.refreshing.run();
  }

  async stop(): Promise<void> {
    await Promise.all([this.lookingUp.stop(), this.refreshing.stop()]);
  }

  /**
   * Runs a write of these keyspaces, and takes in what it has written, so that this node need not read it back.
   * @param write resolves with nothing if another change came first
   */
  takeOwnWrite(
    before: CatalogueHead,
    names: readonly string[],
    write: () => Promise<{ head: CatalogueHead; found: Examined<Definition>[] } | undefined>,
  ): Promise<CatalogueHead | undefined> {
    return this.updating.run(async () => {
      const written = await write();
      if (!written) {
        for (const name of names) if (this.entries.has(name)) this.suspect.add(name);
        this.strays = undefined;
      }
      // After a freeze, all must be read again.
      if (written && this.head?.version === before.version)
        this.advanceTo(written.head, names, written.found);
      return written?.head;
    });
  }

  /** Refuses a new name that has a counter but no definition. That keyspace was lost, and may have issued IDs. */
  async refuseLost(names: readonly string[]): Promise<void> {
    const { store, entries } = this;
    if (names.length === 0) return;
    // One listing is enough, because this node has the definition of any keyspace that is made later.
    this.strays ??= new Set(
      (await store.list(PATHS.counters)).map(keyspaceNameOf).filter((name) => !entries.has(name)),
    );
    const { strays } = this;
    for (const path of names.filter((name) => strays.has(name)).map(PATHS.keyspace))
      if (!(await store.read(path))) missingRecord(path);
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
      this.strays = undefined;
      this.damaged.clear();
      this.suspect.clear();
    }
    this.advanceTo(head, names, found);
    return POLL_MS;
  }

  private advanceTo(
    head: CatalogueHead,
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
