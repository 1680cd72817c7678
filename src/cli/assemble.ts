import { Catalogue } from '../cluster/catalogue';
import type { ClusterContext } from '../cluster/context';
import { Guard } from '../cluster/guard';
import { Membership } from '../cluster/membership';
import { Timekeeper } from '../cluster/timekeeper';
import { Witness } from '../cluster/witness';
import type { Environment } from '../core/environment';
import { messageOf } from '../core/errors';
import { Routine } from '../core/routine';
import { Registry } from '../issuers/registry';
import { Admin } from '../server/admin';
import { Forwarder } from '../server/forwarder';
import type { IdNode } from '../server/id-node';
import { Inspector } from '../server/inspector';
import { Minter } from '../server/minter';
import type { Peers } from '../server/peers';
import type { Store } from '../store/store';

export interface NodeParts {
  readonly env: Environment;
  readonly store: Store;
  /** A cluster node's data directory. Without it the node is standalone, and `store` is that directory. */
  readonly local?: Store;
  /** How many worker IDs to hold in each layout. */
  readonly workerIds: number;
  readonly databases?: ClusterContext['databases'];
  peers(cluster: ClusterContext): Peers;
}

/** Puts a node together, for `idmint serve` and for the simulation alike. */
export async function assembleNode({
  env,
  store,
  local,
  workerIds,
  databases = new Map(),
  peers: makePeers,
}: NodeParts): Promise<IdNode> {
  const witness = await Witness.load(env, local);
  const guard = new Guard(env, store, witness);
  const time = new Timekeeper(env, store);
  const membership = new Membership(env, store);
  const catalogue = new Catalogue(env, guard);
  const cluster: ClusterContext = { env, guard, time, membership, catalogue, databases };
  const peers = makePeers(cluster);
  const registry = new Registry(cluster, workerIds);
  const forwarder = new Forwarder(cluster, peers);
  const minter = new Minter(cluster, registry, forwarder);

  const joining = new Routine(env, 'join the cluster', async () => {
    await guard.identify();
    await time.comparing.run();
    await catalogue.refreshing.run();
    // Before others see this node again, so that it goes on above whoever stood in for it.
    await registry.review();
    await membership.join();
    if (!guard.frozen) await registry.claimWorkerIds();
    return Number.POSITIVE_INFINITY;
  });

  return {
    cluster,
    registry,
    forwarder,
    minter,
    admin: new Admin(cluster, registry, peers),
    inspector: new Inspector(cluster, registry, minter, peers, !local),

    async start(identity) {
      membership.self = identity;
      await guard.identify();
      store.onSessionChange(() => store.session !== 0 && joining.kick());
      guard.onReset(joining.kick);
      await joining.run();
      if (minter.phase === 'starting') minter.phase = 'serving';
    },

    async leave() {
      if (minter.phase === 'serving') minter.phase = 'draining';
      await joining.stop();
      // First, so that the next owner finds the marks where the issued IDs end.
      await registry.giveBackSegments();
      await membership.leave().catch((error: unknown) => {
        env.log.warn(
          { cause: messageOf(error) },
          'could not leave the ring; the others will notice by themselves',
        );
      });
    },

    async stop() {
      minter.phase = 'stopped';
      await registry.giveBackWorkerIds();
      await Promise.all([time.comparing.stop(), catalogue.stop(), guard.stop()]);
      await witness.stop();
    },
  };
}
