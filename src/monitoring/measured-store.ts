import { Counter } from 'prom-client';
import type { Clock } from '../base/environment';
import { type Entry, type Operation, type Outcome, type Store, StoreError } from '../store/store';
import { CallHistogram } from './call-histogram';

const OPERATIONS = ['read', 'list', 'commit'] as const;

/** A store whose calls are timed and whose failures are counted. It changes nothing else. */
export class MeasuredStore implements Store {
  private readonly durations = new CallHistogram(
    'idmint_store_operation_duration_seconds',
    'Time that the store took to answer or to fail.',
    'operation',
    OPERATIONS,
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5],
  );
  private readonly failures = new Counter({
    name: 'idmint_store_failures_total',
    help: 'Store operations that failed. A conflict is a lost race, and is tried again.',
    labelNames: ['failure'],
    registers: [],
  });
  private readonly disconnects = new Counter({
    name: 'idmint_store_disconnects_total',
    help: 'Times that the connection to the store was lost.',
    registers: [],
  });
  readonly metrics = [this.durations.metric, this.failures, this.disconnects];

  constructor(
    private readonly clock: Clock,
    private readonly store: Store,
  ) {
    this.failures.inc({ failure: 'unavailable' }, 0);
    store.onSessionChange(() => store.session === 0 && this.disconnects.inc());
  }

  get session(): number {
    return this.store.session;
  }

  onSessionChange(listener: () => void): void {
    this.store.onSessionChange(listener);
  }

  read(path: string): Promise<Entry | undefined> {
    return this.measure('read', () => this.store.read(path));
  }

  list(path: string): Promise<string[]> {
    return this.measure('list', () => this.store.list(path));
  }

  commit(operations: readonly Operation[]): Promise<Outcome[]> {
    return this.measure('commit', () => this.store.commit(operations));
  }

  watch(path: string, listener: () => void): void {
    this.store.watch(path, listener);
  }

  createRoot(): Promise<void> {
    return this.store.createRoot();
  }

  close(): Promise<void> {
    return this.store.close();
  }

  /** `call` is made before any await, since a commit belongs to the session that is current at the call. */
  private async measure<T>(operation: (typeof OPERATIONS)[number], call: () => Promise<T>): Promise<T> {
    const startMs = this.clock.monotonicMs();
    try {
      return await call();
    } catch (error) {
      if (error instanceof StoreError) this.failures.inc({ failure: error.failure });
      throw error;
    } finally {
      this.durations.observe(operation, (this.clock.monotonicMs() - startMs) / 1000);
    }
  }
}
