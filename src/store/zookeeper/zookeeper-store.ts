import { setTimeout as delay } from 'node:timers/promises';
import { formatAddress } from '../../base/address';
import { backoffMs, type Logger, systemClock, systemRandom } from '../../base/environment';
import { IdmintError, messageOf } from '../../base/errors';
import { type Entry, type Operation, type Outcome, type Store, StoreError } from '../store';
import { type Ensemble, parseConnectString } from './connect-string';
import { Connection, SILENCE_LIMIT_MS } from './connection';
import type { Server } from './server-name';
import { ServerRotation } from './server-rotation';
import { Znodes } from './znodes';

const FIRST_CONNECT_LIMIT_MS = 5000;
const FIRST_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 1000;

export interface ZooKeeperOptions {
  /** `HOSTS[/ROOT]` */
  readonly connectString: string;
  /** `user:password`. Without it, new znodes are open to anyone who reaches ZooKeeper. */
  readonly auth?: string | undefined;
  /** The servers clamp this timeout, by default to between 2 and 20 of their ticks. */
  readonly sessionTimeoutMs: number;
  readonly log: Logger;
}

/** Keeps one connection at a time. Each is a new ZooKeeper session; a lost one is left to time out. */
export class ZooKeeperStore implements Store {
  // A true private field, so that logging or inspecting the store cannot show the password.
  readonly #options: ZooKeeperOptions;
  #connection: Connection | undefined;
  /** Set from the barrier until the connection ends. */
  #znodes: Znodes | undefined;
  private readonly ensemble: Ensemble;
  private readonly rotation: ServerRotation;
  private readonly sessionListeners: (() => void)[] = [];
  private readonly watchListeners = new Map<string, (() => void)[]>();
  private readonly stopping = new AbortController();
  private closed: Promise<void> | undefined;
  private sessions = 0;
  /** Why the last connection ended. Absent until a server has been dialled. */
  private lastFault: string | undefined;

  /** Resolves with the first session, and from then on reconnects until `close`. */
  static async connect(options: ZooKeeperOptions): Promise<ZooKeeperStore> {
    const store = new ZooKeeperStore(options);
    await store.connectFirst();
    return store;
  }

  private constructor(options: ZooKeeperOptions) {
    // Without a colon, ZooKeeper would publish the whole text as the user's name.
    if (options.auth !== undefined && !/^[^:]+:./s.test(options.auth)) {
      throw new IdmintError('INVALID_REQUEST', 'write the ZooKeeper credentials as USER:PASSWORD');
    }
    this.#options = options;
    this.ensemble = parseConnectString(options.connectString);
    this.rotation = new ServerRotation(this.ensemble.servers, options.log);
  }

  get session(): number {
    return this.#znodes ? this.sessions : 0;
  }

  onSessionChange(listener: () => void): void {
    this.sessionListeners.push(listener);
  }

  read(path: string): Promise<Entry | undefined> {
    return this.#znodes?.read(path) ?? this.refuse();
  }

  list(path: string): Promise<string[]> {
    return this.#znodes?.list(path) ?? this.refuse();
  }

  commit(operations: readonly Operation[]): Promise<Outcome[]> {
    return this.#znodes?.commit(operations) ?? this.refuse();
  }

  createRoot(): Promise<void> {
    return this.#znodes?.createRoot() ?? this.refuse();
  }

  watch(path: string, listener: () => void): void {
    const earlier = this.watchListeners.get(path);
    this.watchListeners.set(path, [...(earlier ?? []), listener]);
    if (!earlier && this.#znodes) this.arm(this.#znodes, path);
  }

  close(): Promise<void> {
    if (!this.closed) {
      this.stopping.abort();
      this.closed = this.#connection?.close() ?? Promise.resolve();
      this.endSession();
    }
    return this.closed;
  }

  private async connectFirst(): Promise<void> {
    const { rotation } = this;
    const endMs = systemClock.monotonicMs() + FIRST_CONNECT_LIMIT_MS;
    for (let attempt = 0; ; attempt++) {
      const server = await rotation.next();
      // Every server gets a turn within the limit, however many are silent.
      const handshakeLimitMs = Math.min(SILENCE_LIMIT_MS, Math.floor(FIRST_CONNECT_LIMIT_MS / rotation.size));
      if (server && (await this.dial(server, handshakeLimitMs))) return;
      if (rotation.allTried && systemClock.monotonicMs() + handshakeLimitMs >= endMs)
        throw this.unreachable();
      await this.backOff(attempt);
    }
  }

  private unreachable(): StoreError {
    const where = `${this.serverList()} (${this.faults()})`;
    return new StoreError(
      'unavailable',
      this.lastFault === undefined
        ? `found no address for ZooKeeper at ${where}; check the names, and this machine's name servers`
        : `no ZooKeeper server answers at ${where}; check the addresses, and that a majority of the servers is running`,
    );
  }

  private async reconnect(): Promise<void> {
    const { signal } = this.stopping;
    this.rotation.endRound();
    for (let attempt = 0; ; attempt++) {
      await this.backOff(attempt);
      const server = signal.aborted ? undefined : await this.rotation.next();
      if (signal.aborted || (server && (await this.dial(server, SILENCE_LIMIT_MS)))) return;
    }
  }

  /**
   * The delay grows with each round, not each try, so that a live server among dead ones is reached soon.
   * `close` ends it.
   */
  private async backOff(attempt: number): Promise<void> {
    const round = Math.floor(attempt / this.rotation.size);
    const delayMs = backoffMs(systemRandom, round, FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
    await delay(delayMs, undefined, { signal: this.stopping.signal }).catch(() => {});
  }

  /** Tells whether a session began. */
  private async dial(server: Server, handshakeLimitMs: number): Promise<boolean> {
    const { auth, sessionTimeoutMs, log } = this.#options;
    const connection: Connection = new Connection({
      server,
      auth,
      sessionTimeoutMs,
      handshakeLimitMs,
      onEnd: (reason) => this.onEnd(connection.server, reason),
    });
    this.#connection = connection;
    const znodes = new Znodes(connection, this.ensemble.root, auth);
    try {
      await connection.open();
      await znodes.barrier();
    } catch (error) {
      connection.end(messageOf(error));
    }
    if (!connection.isOpen) return false;

    this.#znodes = znodes;
    this.sessions++;
    log[this.sessions === 1 ? 'debug' : 'info']({ server: connection.server }, 'connected to ZooKeeper');
    const watches = [...this.watchListeners];
    for (const [path] of watches) this.arm(znodes, path);
    this.notify(this.sessionListeners);
    // Changes between two sessions raised no event, so every listener is told.
    for (const [, listeners] of watches) this.notify(listeners);
    return true;
  }

  private onEnd(server: string, reason: string): void {
    if (this.stopping.signal.aborted) return;
    this.lastFault = reason;
    if (!this.#znodes) {
      this.#options.log.debug({ server, reason }, 'could not connect to ZooKeeper');
      return;
    }
    this.#options.log.warn({ server, reason }, 'lost the connection to ZooKeeper; reconnecting');
    this.endSession();
    void this.reconnect();
  }

  private endSession(): void {
    if (!this.#znodes) return;
    this.#znodes = undefined;
    this.notify(this.sessionListeners);
  }

  private arm(znodes: Znodes, path: string): void {
    // The same function is used for the whole connection, because the library keeps each distinct one that it is given.
    const watcher = (): void => {
      if (this.#znodes !== znodes) return;
      // A watch fires once. It is set again before the listeners read, so that no change is missed in between.
      request();
      this.notify(this.watchListeners.get(path) ?? []);
    };
    const request = (): void => {
      Promise.all([znodes.exists(path, watcher), znodes.list(path, watcher)]).catch((error: unknown) =>
        this.#options.log.debug({ path, reason: messageOf(error) }, 'could not set a watch'),
      );
    };
    request();
  }

  private notify(listeners: readonly (() => void)[]): void {
    for (const listener of listeners) {
      try {
        listener();
      } catch (error) {
        this.#options.log.error({ reason: messageOf(error) }, 'a store listener failed');
      }
    }
  }

  private refuse(): Promise<never> {
    const reason = this.stopping.signal.aborted ? 'the store is closed' : this.faults();
    return Promise.reject(
      new StoreError('unavailable', `not connected to ZooKeeper at ${this.serverList()} (${reason})`),
    );
  }

  private faults(): string {
    return [this.lastFault ?? [], this.rotation.dnsFaults].flat().join('; ');
  }

  private serverList(): string {
    return this.ensemble.servers.map(formatAddress).join(',');
  }
}
