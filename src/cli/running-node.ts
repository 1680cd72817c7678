import type { Database } from '../allocation/external/databases/database';
import type { Address } from '../base/address';
import type { Environment } from '../base/environment';
import { about } from '../base/errors';
import type { Identity } from '../cluster/membership';
import { CallerCounts } from '../monitoring/caller-counts';
import { Inspector } from '../monitoring/inspector';
import { MeasuredStore } from '../monitoring/measured-store';
import { Metrics } from '../monitoring/metrics';
import { IdNode } from '../node/id-node';
import { Access } from '../server/access/access';
import type { Certificates } from '../server/access/tls';
import { watchFiles } from '../server/access/watched-files';
import { Gateway } from '../server/gateway';
import { GrpcPeers } from '../server/grpc/grpc-peers';
import { exposedAddress, type ListenerOptions, type Listeners, listenAll } from '../server/listeners';
import { type Declaration, DeclaredKeyspaces } from './declared-keyspaces';
import type { NodeStores } from './stores';

/**
 * The listeners get this share of the stop timeout to close their connections.
 * Calls under way need only a moment, but a client that watches the health service never hangs up.
 */
const CALLS_SHARE_OF_STOP = 0.3;

export interface NodeSettings extends ListenerOptions {
  readonly workerIds: number;
  readonly stopTimeoutMs: number;
  /** Whether the process ends with the node. */
  readonly ownsProcess: boolean;
  /** The tokens file. */
  readonly tokens?: string;
  readonly allowAnonymous?: boolean;
  readonly certificates?: Certificates;
  readonly databases?: ReadonlyMap<string, Database>;
  readonly declaration?: Declaration;
  /** It is called only once the tokens are read, so that a bad file changes nothing. */
  openStores(): Promise<NodeStores>;
  identityAt(grpc: Address): Identity;
}

export interface RunningNode {
  readonly node: IdNode;
  readonly listeners: Listeners;
  /** Says "not ready", and keeps serving. */
  drain(): void;
  /** Resolves with whether the node gave back its unused IDs and closed everything in time. */
  stop(): Promise<boolean>;
}

/** Starts a node with its listeners, for `idmint serve` and for `startTestServer`. */
export async function startNode(env: Environment, settings: NodeSettings): Promise<RunningNode> {
  const { certificates, tokens, declaration, stopTimeoutMs } = settings;
  const callers = new CallerCounts(env.clock);
  const access = new Access({
    clock: env.clock,
    counts: callers,
    exposed: exposedAddress(settings) !== undefined,
    allowAnonymous: settings.allowAnonymous ?? false,
    mutualTls: certificates?.mutual,
    peerSecret: () => node.fence.cluster.record.peerSecret,
  });
  if (tokens) await watchFiles(env, [tokens], ([text = '']) => about(tokens, () => access.load(text)));

  const { close: closeStores, ...stores } = await settings.openStores();
  const measured = new MeasuredStore(env.clock, stores.store);
  const node: IdNode<GrpcPeers> = await IdNode.create({
    ...stores,
    env,
    store: measured,
    workerIds: settings.workerIds,
    databases: settings.databases,
    peers: (membership, fence) => new GrpcPeers(env.clock, membership, fence, certificates),
  });
  const inspector = new Inspector(node, node.peers, callers);
  const metrics = new Metrics(node, inspector, measured.metrics);
  if (settings.ownsProcess) metrics.measureProcess();
  const listeners = await listenAll(new Gateway(node, inspector, access, metrics), settings, certificates);
  const declared = declaration && new DeclaredKeyspaces(node, declaration);

  const drain = (): void => {
    node.drain();
    listeners.grpc.refresh?.();
  };
  const endsWithin = (timeoutMs: number, work: Promise<unknown>): Promise<boolean> =>
    new Promise((resolve, reject) => {
      const cancelTimer = env.clock.after(timeoutMs, () => resolve(false), true);
      work.then(() => resolve(true), reject).finally(cancelTimer);
    });
  const shutDown = async (): Promise<void> => {
    await declared?.stop();
    await node.leave();
    const closing = Promise.all(Object.values(listeners).map((listener) => listener.close()));
    await endsWithin(stopTimeoutMs * CALLS_SHARE_OF_STOP, closing);
    await node.stop();
    await closeStores();
  };
  const stop = (): Promise<boolean> => endsWithin(stopTimeoutMs, shutDown());

  await node.start(settings.identityAt(listeners.grpc.address), async () => {
    await declared?.apply().catch(async (error: unknown) => {
      await stop();
      throw error;
    });
  });
  listeners.grpc.refresh?.();
  return { node, listeners, drain, stop };
}
