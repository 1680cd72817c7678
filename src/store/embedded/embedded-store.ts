import type { Clock } from '../../base/environment';
import { messageOf } from '../../base/errors';
import { Mutex } from '../../base/mutex';
import { type Entry, failedWith, type Operation, type Outcome, type Store, StoreError } from '../store';
import { SealedLevel } from './sealed-level';
import { type Changes, Tree, type TreeRecord } from './tree';

/** The store of a standalone node: all records in memory, and each commit synced to a locked directory. */
export class EmbeddedStore implements Store {
  private readonly tree = new Tree();
  private readonly sessionListeners: (() => void)[] = [];
  private readonly watchListeners = new Map<string, (() => void)[]>();
  private readonly turn = new Mutex();
  private writeFailure: StoreError | undefined;
  private closed: Promise<void> | undefined;

  static async open(directory: string, clock: Clock): Promise<EmbeddedStore> {
    return new EmbeddedStore(directory, await SealedLevel.open(directory), clock);
  }

  private constructor(
    private readonly directory: string,
    private readonly database: SealedLevel,
    private readonly clock: Clock,
  ) {
    const stored: Changes = new Map();
    for (const [path, value] of database.entries()) stored.set(path, JSON.parse(value) as TreeRecord);
    this.tree.apply(stored);
  }

  get session(): number {
    return this.writeFailure || this.closed ? 0 : 1;
  }

  onSessionChange(listener: () => void): void {
    this.sessionListeners.push(listener);
  }

  async read(path: string): Promise<Entry | undefined> {
    this.checkUsable();
    const record = this.tree.get(path);
    return record && { data: record.data, version: record.version };
  }

  async list(path: string): Promise<string[]> {
    this.checkUsable();
    return this.tree.list(path);
  }

  async commit(operations: readonly Operation[]): Promise<Outcome[]> {
    this.checkUsable();
    return this.turn.run(() => this.apply(operations));
  }

  watch(path: string, listener: () => void): void {
    this.watchListeners.set(path, [...(this.watchListeners.get(path) ?? []), listener]);
  }

  async createRoot(): Promise<void> {
    try {
      await this.commit([{ type: 'create', path: '/', data: '' }]);
    } catch (error) {
      if (!failedWith(error, 'conflict')) throw error;
    }
  }

  close(): Promise<void> {
    if (!this.closed) {
      this.closed = this.turn.run(() => this.database.close());
      if (!this.writeFailure) this.announceEnd();
    }
    return this.closed;
  }

  private async apply(operations: readonly Operation[]): Promise<Outcome[]> {
    if (this.writeFailure) throw this.writeFailure;
    const { changes, outcomes } = this.tree.plan(operations, this.clock.wallMs());
    await this.persist(changes);
    for (const path of this.tree.apply(changes)) {
      // Listeners are called later, so that one that throws cannot fail a commit that has landed.
      for (const listener of this.watchListeners.get(path) ?? []) this.clock.soon(listener);
    }
    return outcomes;
  }

  private async persist(changes: Changes): Promise<void> {
    if (changes.size === 0) return;
    const values = new Map<string, string | undefined>();
    for (const [path, record] of changes) {
      values.set(path, record && !record.ephemeral ? JSON.stringify(record) : undefined);
    }
    try {
      await this.database.write(values);
    } catch (error) {
      // The batch may or may not be on disk, and only the next open can tell.
      this.writeFailure = new StoreError(
        'unavailable',
        `cannot write to data directory ${this.directory} (${messageOf(error)}); fix that and restart`,
      );
      if (!this.closed) this.announceEnd();
      throw this.writeFailure;
    }
  }

  private announceEnd(): void {
    for (const listener of this.sessionListeners) listener();
  }

  private checkUsable(): void {
    if (this.writeFailure) throw this.writeFailure;
    if (this.closed) throw new StoreError('unavailable', `the store in ${this.directory} is closed`);
  }
}
