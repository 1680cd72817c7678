import { type Entry, type Operation, type Outcome, type Store, StoreError } from './store';

/**
 * A store for one long job. It refuses every call once the session has changed, because the store may have been
 * replaced in between.
 */
export class GuardedStore implements Store {
  readonly session: number;
  private ended = false;

  /** @param conditions are added to every commit */
  constructor(
    private readonly store: Store,
    private readonly conditions: readonly Operation[] = [],
  ) {
    this.session = store.session;
  }

  async read(path: string): Promise<Entry | undefined> {
    return this.checked().read(path);
  }

  async list(path: string): Promise<string[]> {
    return this.checked().list(path);
  }

  async commit(operations: readonly Operation[]): Promise<Outcome[]> {
    const { conditions } = this;
    return (await this.checked().commit([...conditions, ...operations])).slice(conditions.length);
  }

  async createRoot(): Promise<void> {
    return this.checked().createRoot();
  }

  onSessionChange(listener: () => void): void {
    this.store.onSessionChange(listener);
  }

  watch(path: string, listener: () => void): void {
    this.store.watch(path, listener);
  }

  /** Ends the job at its next call. The store itself stays open. */
  async close(): Promise<void> {
    this.ended = true;
  }

  private checked(): Store {
    if (this.store.session === this.session && !this.ended) return this.store;
    throw new StoreError('unavailable', 'the connection to the store was lost meanwhile; try again');
  }
}
