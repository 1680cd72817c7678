import { Counters } from '../allocation/counters/counters';
import type { Database } from '../allocation/external/databases/database';
import { TableMemory } from '../allocation/tables/table-memory';
import { TABLE_SIZES, type TableParts } from '../allocation/tables/table-parts';
import { Generators } from '../allocation/ticks/generators';
import { within } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError, messageOf, quote } from '../base/errors';
import { Attendance } from '../cluster/attendance';
import { Catalogue } from '../cluster/catalogue';
import { CatalogueWriter } from '../cluster/catalogue-writer';
import { type Identity, Membership } from '../cluster/membership';
import { Timekeeper } from '../cluster/timekeeper';
import { Upgrade } from '../cluster/upgrade';
import { DEFINITION_RULES } from '../kinds/definitions';
import { Journal, type NodeDirectory } from '../marks/journal/journal';
import { Marks } from '../marks/mark';
import { Witness } from '../marks/witness';
import { WriteFence } from '../marks/write-fence';
import { auditRestore } from '../recovery/audit';
import { JournalKeeper } from '../recovery/journal-keeper';
import type { Store } from '../store/store';
import { Admin } from './admin';
import { Forwarder } from './forwarder';
import { JournalAdmin } from './journal-admin';
import { Lifecycle, type LifecycleView } from './lifecycle';
import { Minter } from './minter';
import type { Peers } from './peers';
import { Registry } from './registry';
import { ScopeAdmin } from './scope-admin';

/** A start waits this long for the journal's first full copy. A large one is finished while the node serves. */
const FIRST_COPY_WAIT_MS = 2_000;

export interface NodeOptions<P extends Peers> {
  readonly env: Environment;
  readonly store: Store;
  /** A cluster node's data directory. Without it the node is standalone, and `store` is that directory. */
  readonly local?: NodeDirectory | undefined;
  /** How many worker IDs to hold in each layout. */
  readonly workerIds: number;
  /** The databases of external counters, by the names that `--database` gives them. */
  readonly databases?: ReadonlyMap<string, Database>;
  /** Default: `TABLE_SIZES`, and a cache of the usual size. */
  readonly tables?: Pick<TableParts, 'sizes' | 'memory'>;
  /** How far the journal's logs grow before its full copy is renewed. */
  readonly logBytes?: number;
  peers(membership: Membership, fence: WriteFence): P;
}

/**
 * A node without its transports, for both `idmint serve` and the simulation.
 * A standalone server is a cluster of one.
 */
export class IdNode<P extends Peers = Peers> {
  readonly env: Environment;
  readonly store: Store;
  readonly standalone: boolean;
  readonly fence: WriteFence;
  readonly time: Timekeeper;
  readonly membership: Membership;
  /** A standalone server has none. */
  readonly attendance: Attendance | undefined;
  readonly catalogue: Catalogue;
  readonly catalogueWriter: CatalogueWriter;
  readonly generators: Generators;
  readonly registry: Registry;
  readonly peers: P;
  readonly forwarder: Forwarder;
  readonly minter: Minter;
  readonly admin: Admin;
  readonly scopeAdmin: ScopeAdmin;
  readonly upgrade: Upgrade;
  readonly tables: Pick<TableParts, 'sizes' | 'memory'>;
  readonly journalAdmin: JournalAdmin;
  readonly keeper: JournalKeeper | undefined;
  private readonly life = new Lifecycle();
  readonly lifecycle: LifecycleView = this.life;
  private readonly joining: BackgroundTask;

  static async create<P extends Peers>(options: NodeOptions<P>): Promise<IdNode<P>> {
    return new IdNode(options, options.local && (await Journal.open(options.env, options.local)));
  }

  private constructor(
    private readonly options: NodeOptions<P>,
    private readonly journal: Journal | undefined,
  ) {
    const { env, store, local, workerIds } = options;
    const { lifecycle, database } = this;
    const nodeId = journal?.nodeId ?? 'standalone';
    const tables = options.tables ?? { sizes: TABLE_SIZES, memory: new TableMemory() };
    const offline = { env, store, ...tables };
    const time = new Timekeeper(env, store);
    const membership = new Membership(env, store, nodeId);
    const witness =
      journal &&
      new Witness({
        store,
        journal,
        name: () => membership.self.name,
        audit: (record) => auditRestore(offline, journal, record),
        async greet(self) {
          const greetings = (await membership.acquaintances()).map((member) =>
            peers.greet(member, self).catch(() => undefined),
          );
          return (await Promise.all(greetings)).filter((testimony) => testimony !== undefined);
        },
      });
    // A node that started on an empty store has never read the store's clock.
    const fence = new WriteFence(env, store, witness, () => time.comparing.run());
    const marks = new Marks({ env, store, fence });
    const catalogue = new Catalogue(env, store, fence, DEFINITION_RULES);
    const catalogueWriter = new CatalogueWriter(env, fence, DEFINITION_RULES, catalogue);
    const peers: P = options.peers(membership, fence);

    const upgrade = new Upgrade({ env, store, fence, membership, standalone: !local });

    const scopes = { ...offline, fence, time, catalogue };
    const counters = new Counters({ env, store, upgrade, marks, membership, nodeId });
    const externals = { env, fence, marks, catalogue, catalogueWriter, database };
    const memberNumber = (): number => membership.number;
    const generators = new Generators({ env, store, fence, marks, time, memberNumber }, workerIds);
    const sources = { env, time, counters, scopes, externals, generators };
    const registry = new Registry({ env, catalogue, membership, fence, sources });

    this.env = env;
    this.store = store;
    this.standalone = !local;
    this.fence = fence;
    this.time = time;
    this.membership = membership;
    this.attendance = local && new Attendance({ env, store, fence, membership, time });
    this.catalogue = catalogue;
    this.catalogueWriter = catalogueWriter;
    this.generators = generators;
    this.registry = registry;
    this.peers = peers;
    this.forwarder = new Forwarder({ env, store, membership, peers });
    this.minter = new Minter({
      clock: env.clock,
      lifecycle,
      fence,
      membership,
      catalogue,
      registry,
      forwarder: this.forwarder,
      upgrade,
    });
    const scopeAdmin = new ScopeAdmin(this.minter, this.forwarder);
    this.scopeAdmin = scopeAdmin;
    this.upgrade = upgrade;
    this.admin = new Admin({
      ...externals,
      store,
      time,
      membership,
      registry,
      generators,
      peers,
      upgrade,
      scopeAdmin,
      counters,
      nodeId,
    });
    this.tables = tables;
    this.journalAdmin = new JournalAdmin({ ...offline, witness, fence, membership, peers });
    this.keeper =
      journal &&
      new JournalKeeper({
        ...offline,
        journal,
        fence,
        time,
        membership,
        catalogue,
        logBytes: options.logBytes,
      });
    this.joining = new BackgroundTask(env, 'join the cluster', () => this.join());
  }

  /** True while the node can issue, with or without the store. */
  get ready(): boolean {
    if (this.life.phase !== 'serving' || this.fence.frozen) return false;
    return (
      (this.store.session !== 0 && this.journal?.failure === undefined) ||
      this.generators.pools().some((pool) => pool.remainingMs() > 0) ||
      [...this.registry.keyspaces.values()].some(({ issuer }) => issuer.segments?.reservedCount)
    );
  }

  readonly database = (name: string): Database => {
    const database = this.options.databases?.get(name);
    if (database) return database;
    throw new IdmintError(
      'DATABASE_UNKNOWN',
      `the node ${this.membership.self.name} has no database ${quote(name)}; start every node with --database ${name}=URL`,
    );
  };

  /**
   * Joins the cluster and claims worker IDs.
   * If the store has lost this node's cluster, the node starts frozen, so that a recovery can ask for its journal.
   * @param prepare runs before the node takes any call. If it rejects, the node never does.
   */
  async start(identity: Identity, prepare?: () => Promise<void>): Promise<void> {
    const { env, store, fence, joining, journal, keeper } = this;
    this.membership.self = identity;
    const isForeign = await fence.identify().then(
      () => false,
      (error: unknown) => (fence.frozen && journal?.state.cluster ? true : Promise.reject(error)),
    );
    store.onSessionChange(() => store.session !== 0 && joining.kick());
    fence.onReset(joining.kick);
    if (!isForeign) await joining.run();
    if (prepare) await prepare();
    if (keeper) await within(env.clock, FIRST_COPY_WAIT_MS, keeper.copying.settled()).catch(() => undefined);
    this.life.enter('serving');
  }

  /** Reports the node as not ready, so that balancers stop sending calls. The node keeps serving. */
  drain(): void {
    if (this.life.phase === 'serving') this.life.enter('draining');
  }

  /** Gives back its segments and leaves the ring. It still answers the calls that reach it. */
  async leave(): Promise<void> {
    this.drain();
    await this.joining.stop();
    const signingOut = this.attendance?.leave().catch((error: unknown) => {
      this.env.log.warn(
        { cause: messageOf(error) },
        'could not record the clean stop; the status will show this node as missing',
      );
    });
    // This comes first, so that the next owner finds each mark where the issued IDs end.
    await this.registry.giveBackSegments();
    await signingOut;
    await this.membership.leave().catch((error: unknown) => {
      this.env.log.warn(
        { cause: messageOf(error) },
        'could not leave the ring; the others will notice by themselves',
      );
    });
  }

  /** Refuses all calls, and gives back its worker IDs. The stores stay open. */
  async stop(): Promise<void> {
    this.life.enter('stopped');
    await this.registry.giveBackWorkerIds();
    await this.registry.closeTables();
    await this.keeper?.stop();
    await Promise.all([
      this.upgrade.noting.stop(),
      this.time.comparing.stop(),
      this.catalogue.stop(),
      this.fence.stop(),
    ]);
    await this.journal?.close();
  }

  /** Runs at the start, on each new session, and after a freeze or a restore. */
  private async join(): Promise<number> {
    const { fence, registry } = this;
    await fence.identify();
    await this.time.comparing.run();
    await this.catalogue.refreshing.run();
    // Another node may have stood in and overtaken these segments. Drop them before other nodes send calls here again.
    await registry.review();
    await this.membership.join();
    if (!fence.frozen) await registry.claimWorkerIds();
    this.keeper?.start();
    return Number.POSITIVE_INFINITY;
  }
}
