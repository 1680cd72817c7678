import type { Clock } from '../../base/environment';
import { type Entry, type Operation, type Outcome, type Store, StoreError } from '../store';
import { Tree } from './tree';

/** The store of a server for tests. Nothing is durable, so each one must hold a cluster with a new identity. */
export class MemoryStore implements Store {
  session = 1;
  private readonly tree = new Tree();
  private readonly sessionListeners: (() => void)[] = [];
  private readonly watches: { readonly path: string; readonly listener: () => void }[] = [];

  constructor(private readonly clock: Clock) {}

  onSessionChange(listener: () => void): void {
    this.sessionListeners.push(listener);
  }

  async read(path: string): Promise<Entry | undefined> {
    const record = this.openTree().get(path);
    return record && { data: record.data, version: record.version };
  }

  async list(path: string): Promise<string[]> {
    return this.openTree().list(path);
  }

  async commit(operations: readonly Operation[]): Promise<Outcome[]> {
    const { changes, outcomes } = this.openTree().plan(operations, this.clock.wallMs());
    const touched = this.tree.apply(changes);
    for (const { path, listener } of this.watches) if (touched.has(path)) this.clock.soon(listener);
    return outcomes;
  }

  watch(path: string, listener: () => void): void {
    this.watches.push({ path, listener });
  }

  async createRoot(): Promise<void> {
    if (!this.openTree().get('/')) await this.commit([{ type: 'create', path: '/', data: '' }]);
  }

  async close(): Promise<void> {
    if (this.session === 0) return;
    this.session = 0;
    for (const listener of this.sessionListeners) listener();
  }

  private openTree(): Tree {
    if (this.session === 0) throw new StoreError('unavailable', 'the store in memory is closed');
    return this.tree;
  }
}
