import { Counters } from '../allocation/counters/counters';
import type { Database } from '../allocation/external/databases/database';
import type { Table } from '../allocation/tables/table';
import { TableMemory } from '../allocation/tables/table-memory';
import { TABLE_SIZES, type TableParts } from '../allocation/tables/table-parts';
import { Generators } from '../allocation/ticks/generators';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError, messageOf, quote } from '../base/errors';
import { Catalogue } from '../cluster/catalogue';
import { type Identity, Membership } from '../cluster/membership';
import { Timekeeper } from '../cluster/timekeeper';
import { Upgrade } from '../cluster/upgrade';
import { DEFINITION_RULES } from '../kinds/definitions';
import { Marks } from '../marks/mark';
import { Witness } from '../marks/witness';
import { WriteFence } from '../marks/write-fence';
import type { Store } from '../store/store';
import { Admin } from './admin';
import { Forwarder } from './forwarder';
import { Lifecycle, type LifecycleView } from './lifecycle';
import { Minter } from './minter';
import type { Peers } from './peers';
import { Registry } from './registry';
import { ScopeAdmin } from './scope-admin';

export interface NodeOptions<P extends Peers> {
  readonly env: Environment;
  readonly store: Store;
  /** A cluster node's data directory. Without it the node is standalone, and `store` is that directory. */
  readonly local?: Store;
  /** How many worker IDs to hold in each layout. */
  readonly workerIds: number;
  /** The databases of external counters, by the names that `--database` gives them. */
  readonly databases?: ReadonlyMap<string, Database>;
  /** Default: `TABLE_SIZES`, and a cache of the usual size. */
  readonly tables?: Pick<TableParts, 'sizes' | 'memory'>;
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
  readonly catalogue: Catalogue;
  readonly generators: Generators;
  readonly registry: Registry;
  readonly peers: P;
  readonly forwarder: Forwarder;
  readonly minter: Minter;
  readonly admin: Admin;
  readonly scopeAdmin: ScopeAdmin;
  readonly upgrade: Upgrade;
  private readonly life = new Lifecycle();
  readonly lifecycle: LifecycleView = this.life;
  private readonly joining: BackgroundTask;

  static async create<P extends Peers>(options: NodeOptions<P>): Promise<IdNode<P>> {
    return new IdNode(options, await Witness.load(options.env, options.local));
  }

  private constructor(
    private readonly options: NodeOptions<P>,
    private readonly witness: Witness,
  ) {
    const { env, store, local, workerIds } = options;
    const { lifecycle, database } = this;
    const { nodeId } = witness;
    const fence = new WriteFence(env, store, witness);
    const marks = new Marks({ env, store, fence, witness });
    const time = new Timekeeper(env, store);
    const membership = new Membership(env, store);
    const catalogue = new Catalogue(env, store, fence, DEFINITION_RULES);
    const peers = options.peers(membership, fence);

    const upgrade = new Upgrade({ env, store, fence, membership, standalone: !local });

    const { sizes, memory } = options.tables ?? { sizes: TABLE_SIZES, memory: new TableMemory() };
    const scopes = { env, store, fence, witness, memory, sizes, time, catalogue };
    const counters = new Counters({ env, store, upgrade, marks, membership, nodeId });
    const externals = { env, fence, marks, catalogue, database };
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
    this.catalogue = catalogue;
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
    this.joining = new BackgroundTask(env, 'join the cluster', () => this.join());
  }

  /** True while the node can issue, with or without the store. */
  get ready(): boolean {
    if (this.life.phase !== 'serving' || this.fence.frozen) return false;
    return (
      this.store.session !== 0 ||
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

  tableOf(name: string): Table | undefined {
    return this.registry.open(this.catalogue.require(name)).scopes?.table;
  }

  /** Joins the cluster and claims worker IDs. */
  async start(identity: Identity): Promise<void> {
    const { store, fence, joining } = this;
    this.membership.self = identity;
    await fence.identify();
    store.onSessionChange(() => store.session !== 0 && joining.kick());
    fence.onReset(joining.kick);
    await joining.run();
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
    // This comes first, so that the next owner finds each mark where the issued IDs end.
    await this.registry.giveBackSegments();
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
    await Promise.all([
      this.upgrade.noting.stop(),
      this.time.comparing.stop(),
      this.catalogue.stop(),
      this.fence.stop(),
    ]);
    await this.witness.stop();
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
    return Number.POSITIVE_INFINITY;
  }
}
