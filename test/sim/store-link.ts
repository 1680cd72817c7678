import { type Operation, type Store, StoreError } from '../../dist/store/store';
import type { Cluster } from './cluster';
import type { Host } from './host';
import { countTableWrites } from './tables/parts';

export const SESSION_TIMEOUT_MS = 4_000;
export const SILENCE_LIMIT_MS = 2_000;

class Session {
  /** How to reject each call that awaits an answer. */
  readonly calls = new Set<(error: unknown) => void>();
  /** Nothing gets through any more, though the node does not know yet. */
  silent = false;
  expired = false;
  /** Requests keep their order, and so do replies. */
  arrivalMs = 0;
  replyMs = 0;

  constructor(
    readonly number: number,
    /** The transaction that its server has caught up with. */
    public seen: number,
    /** A store that is wiped or put back knows no earlier session. */
    readonly life: number,
  ) {}
}

/** One process's connection to the store. It does all that the contract of `Store` allows. */
export class StoreLink implements Store {
  private current?: Session;
  private sessions = 0;
  private closed = false;
  private cutUntilMs = 0;
  private staleUntilMs = 0;
  private deafUntilMs = 0;
  private writeDelayMs = 0;
  private readonly sessionListeners: (() => void)[] = [];
  /** The tables whose pages it has listed. */
  private readonly loaded = new Set<string>();
  private readonly watches = new Map<string, (() => void)[]>();

  constructor(
    private readonly cluster: Cluster,
    private readonly host: Host,
  ) {
    this.connect();
  }

  get session() {
    return this.current?.number ?? 0;
  }

  onSessionChange(listener: () => void) {
    this.sessionListeners.push(listener);
  }

  watch(path: string, listener: () => void) {
    this.watches.set(path, [...(this.watches.get(path) ?? []), listener]);
  }

  read(path: string) {
    return this.call((session) => this.cluster.ensemble.read(path, this.viewOf(session)));
  }

  list(path: string) {
    if (path.endsWith('/pages')) {
      this.cluster.world.count(this.loaded.has(path) ? 'tables: loaded again' : 'tables: loaded');
      this.loaded.add(path);
    }
    return this.call((session) => this.cluster.ensemble.list(path, this.viewOf(session)));
  }

  commit(operations: readonly Operation[]) {
    const { cluster, host } = this;
    const { ensemble, world } = cluster;
    const tally = operations.find(({ path }) => path.startsWith('/tallies/'));
    // All others are a restore's or a recovery's.
    const reserves = tally?.type === 'set' && operations[1] === tally;
    const marks = reserves
      ? operations.filter((each) => 'data' in each && each.data.includes('"revision":')).length
      : 0;
    const sender = cluster.machines.find(({ process }) => process?.store === this)?.process;
    if (marks > 0 && sender?.node.fence.frozen)
      world.fail(`frozen: ${host.label} sent a write after it froze`);
    let transaction = 0;
    const committing = this.call((session) => {
      try {
        const outcomes = ensemble.commit(operations, cluster.storeMs(), session);
        transaction = ensemble.latest;
        if (marks > 0 && cluster.frozen)
          world.fail(`frozen: a write by ${host.label} landed in a frozen store`);
        if (marks > 1) world.count('writes that shared a transaction', marks);
        countTableWrites(world, operations);
        world.note?.(host.label, `wrote ${describe(operations)}`);
        cluster.losses?.landed(operations, reserves ? sender : undefined);
        return outcomes;
      } finally {
        session.seen = ensemble.latest;
      }
    }, true);
    if (tally && sender)
      committing.then(
        () => cluster.losses?.confirmed(sender, transaction),
        () => undefined,
      );
    return committing;
  }

  async createRoot() {}

  async close() {
    const { current } = this;
    this.closed = true;
    if (current && !current.silent) this.expire(current);
    this.drop();
  }

  /** From the store: a record has changed. */
  notify(path: string) {
    const listeners = this.watches.get(path);
    if (!listeners || !this.current || this.current.silent) return;
    if (this.deaf || this.cluster.strikes('missed watch', this.host)) return;
    for (const listener of listeners) this.host.deliver(this.cluster.latencyMs(this.host), listener);
  }

  /** For a while no watch fires, and each write takes up to `writeDelayMs` longer to arrive. */
  deafen(durationMs: number, writeDelayMs: number) {
    this.deafUntilMs = this.cluster.world.nowMs + durationMs;
    this.writeDelayMs = writeDelayMs;
  }

  /** The link goes silent, and no new one can be made for a while. */
  cut(durationMs: number) {
    const { world } = this.cluster;
    this.cutUntilMs = Math.max(this.cutUntilMs, world.nowMs + durationMs);
    this.silence(world.dice.scale(1, SILENCE_LIMIT_MS));
  }

  /** Its server falls behind: reads show nothing newer than the session's last commit. */
  lag(durationMs: number) {
    this.staleUntilMs = this.cluster.world.nowMs + durationMs;
  }

  /** The store ends the session, and the node hears of it later. */
  expireNow() {
    if (this.current) this.expire(this.current);
    this.cut(0);
  }

  /** The node gives the connection up, or dies. The store keeps the session until it times out. */
  drop() {
    const { current } = this;
    const { world } = this.cluster;
    if (!current) return;
    this.current = undefined;
    world.after(SESSION_TIMEOUT_MS, () => this.expire(current));
    if (!this.host.alive) return;
    for (const reject of current.calls) reject(unavailable());
    for (const listener of this.sessionListeners) listener();
    this.host.deliver(world.dice.scale(5, 500), () => this.connect());
  }

  private connect() {
    const { ensemble, world } = this.cluster;
    if (this.closed) return;
    if (world.nowMs < this.cutUntilMs) {
      this.host.deliver(this.cutUntilMs - world.nowMs, () => this.connect());
      return;
    }
    this.current = new Session(++this.sessions, ensemble.latest, this.cluster.losses?.life);
    world.note?.(this.host.label, `has session ${this.sessions}`);
    for (const listener of [this.sessionListeners, ...this.watches.values()].flat()) listener();
  }

  private silence(noticedAfterMs: number) {
    const { current } = this;
    if (!current) return;
    current.silent = true;
    this.host.deliver(noticedAfterMs, () => this.current === current && this.drop());
  }

  private expire(session: Session) {
    if (session.expired) return;
    session.expired = true;
    this.cluster.ensemble.expire(session);
  }

  private get deaf() {
    return this.cluster.world.nowMs < this.deafUntilMs;
  }

  private viewOf(session: Session) {
    const { ensemble, world } = this.cluster;
    if (world.nowMs >= this.staleUntilMs) session.seen = ensemble.latest;
    return session.seen;
  }

  private call<T>(work: (session: Session) => T, writes = false) {
    const { cluster, host, current: session } = this;
    const { world } = cluster;
    if (!session) return Promise.reject(unavailable());
    return new Promise<T>((resolve, reject) => {
      session.calls.add(reject);
      if (session.silent) return;
      const answer = (settle: () => void) => {
        session.replyMs = Math.max(session.replyMs, world.nowMs + cluster.latencyMs(host));
        host.deliver(session.replyMs - world.nowMs, () => {
          if (session === this.current && !session.silent && session.calls.delete(reject)) settle();
        });
      };
      const arrive = (reply: typeof answer) => {
        if (session.expired || session.life !== cluster.losses?.life) return;
        try {
          const value = work(session);
          reply(() => resolve(value));
        } catch (error) {
          reply(() => reject(error));
        }
      };
      session.arrivalMs = Math.max(session.arrivalMs, world.nowMs + cluster.latencyMs(host));
      if (writes && this.deaf) session.arrivalMs += world.dice.between(0, this.writeDelayMs);
      const delayMs = session.arrivalMs - world.nowMs;
      const mishap = writes && MISHAPS.find((name) => cluster.strikes(name, host));
      if (!mishap) return world.after(delayMs, () => arrive(answer));

      const lateMs = mishap === 'late write' ? world.dice.scale(10, SESSION_TIMEOUT_MS) : 0;
      if (mishap !== 'lost write') world.after(delayMs + lateMs, () => arrive(() => {}));
      // ZooKeeper's adapter always ends the session, but the contract does not promise that.
      if (world.dice.chance(0.5)) this.silence(delayMs + 1);
      else answer(() => reject(unavailable()));
    });
  }
}

const MISHAPS = ['lost write', 'late write', 'lost reply'] as const;

const unavailable = () => new StoreError('unavailable', 'no answer from the store');

function describe(operations: readonly Operation[]) {
  const writes = operations.filter(
    (each) => each.type !== 'check' && !('version' in each && each.version === 'any'),
  );
  const texts = writes.map((each) => `${each.type} ${each.path} ${'data' in each ? each.data : ''}`);
  return texts.length > 2 ? `${texts[0]} and ${texts.length - 1} more` : texts.join('; ') || 'a barrier';
}
