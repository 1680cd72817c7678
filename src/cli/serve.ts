import { once } from 'node:events';
import { hostname } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import pino from 'pino';
import type { Database } from '../allocation/external/databases/database';
import { openDatabases } from '../allocation/external/databases/open';
import { isAttached } from '../allocation/external/external-counter';
import { type Address, formatAddress } from '../base/address';
import { type Environment, sleep, systemClock, systemRandom } from '../base/environment';
import { about, IdmintError } from '../base/errors';
import type { Identity } from '../cluster/membership';
import { locationOf } from '../formats/counter-location';
import { Inspector } from '../monitoring/inspector';
import { MeasuredStore } from '../monitoring/measured-store';
import { Metrics } from '../monitoring/metrics';
import { IdNode } from '../node/id-node';
import { Access } from '../server/access/access';
import { isLoopback, isWildcard } from '../server/access/loopback';
import { Certificates } from '../server/access/tls';
import { watchFiles } from '../server/access/watched-files';
import { Gateway } from '../server/gateway';
import { GrpcPeers } from '../server/grpc/grpc-peers';
import { exposedAddress, type Listeners, listenAll } from '../server/listeners';
import { dataDirOf, type ServeOptions } from './options';
import { openNodeStores } from './stores';

/**
 * The share of --stop-timeout that the listeners get to close.
 * It is limited because a health watcher never hangs up, while calls under way are answered within moments.
 */
const CALLS_SHARE_OF_STOP = 0.3;

/** Runs a node until SIGTERM or SIGINT. */
export async function serve(options: ServeOptions): Promise<void> {
  // After one burst of waiting calls, V8 would treat the objects of all calls as long-lived.
  // Each call would then cost 50% more.
  setFlagsFromString('--no-allocation-site-pretenuring');
  const exposed = checkOptions(options);
  const stopAsked = Promise.race(['SIGTERM', 'SIGINT'].map(listenFor));
  const env: Environment = {
    clock: systemClock,
    random: systemRandom,
    log: await createLogger(options.logLevel),
  };
  const databases = await openDatabases(env.clock, options.database ?? []);
  const {
    tlsCert: cert,
    tlsKey: key,
    tlsCa: ca,
    tlsClientCa: clientCa,
    tlsServerName: serverName,
    tokens,
  } = options;
  const certificates =
    cert && key ? await Certificates.watch(env, { cert, key, ca, clientCa, serverName }) : undefined;
  const access = new Access({
    exposed,
    allowAnonymous: options.allowAnonymous ?? false,
    mutualTls: certificates?.mutual,
    peerSecret: () => node.fence.cluster.record.peerSecret,
  });
  if (tokens) await watchFiles(env, [tokens], ([text = '']) => about(tokens, () => access.load(text)));

  const { store, local, close } = await openNodeStores(env, options);
  const measured = new MeasuredStore(env.clock, store);
  const node: IdNode<GrpcPeers> = await IdNode.create({
    env,
    store: measured,
    local,
    workerIds: options.workerIds,
    databases,
    peers: (membership, fence) => new GrpcPeers(env.clock, membership, fence, certificates),
  });
  const inspector = new Inspector(node, node.peers);
  const gateway = new Gateway(node, inspector, access, new Metrics(node, inspector, measured.metrics));
  const listeners = await listenAll(gateway, options, certificates);
  const { grpc } = listeners;
  const identity = identityOf(options, grpc.address);
  await node.start(identity);
  grpc.refresh?.();
  announce(env, options, identity.name, listeners);
  warnOfMissingDatabases(node, databases);
  if (exposed && tokens && !certificates)
    env.log.warn({}, 'tokens cross the network in the clear; set --tls-cert and --tls-key');

  env.log.info({ signal: await stopAsked }, 'stopping');
  node.drain();
  grpc.refresh?.();
  await sleep(env.clock, options.drainDelay * 1000);
  const timeoutMs = options.stopTimeout * 1000;
  const stop = async (): Promise<true> => {
    await node.leave();
    await Promise.race([
      Promise.all(Object.values(listeners).map((listener) => listener.close())),
      sleep(env.clock, timeoutMs * CALLS_SHARE_OF_STOP),
    ]);
    await node.stop();
    await close();
    return true;
  };
  if (await Promise.race([stop(), sleep(env.clock, timeoutMs)])) env.log.info({}, 'stopped');
  else env.log.warn({}, 'stopped before all was given back; that leaves gaps, never duplicates');
}

/** Keeps listening afterwards, so that a second signal does not cut the stop short. */
async function listenFor(signal: string): Promise<string> {
  process.on(signal, () => undefined);
  await once(process, signal);
  return signal;
}

/** Returns whether a listener is beyond loopback. */
function checkOptions(options: ServeOptions): boolean {
  const refuse = (message: string): never => {
    throw new IdmintError('INVALID_REQUEST', message);
  };
  const { zookeeper, standalone, tlsCert, tlsKey, tlsCa, tlsClientCa, tlsServerName, advertise } = options;
  if (zookeeper && standalone) refuse('--standalone and --zookeeper exclude each other');
  if (!zookeeper && options.zookeeperAuth) refuse('--zookeeper-auth needs --zookeeper');
  if ((tlsCert || tlsKey || tlsCa || tlsClientCa || tlsServerName) && !(tlsCert && tlsKey))
    refuse('TLS needs both --tls-cert and --tls-key');
  if (advertise && (isWildcard(advertise.host) || advertise.port === 0))
    refuse('--advertise must be an address that others can dial');
  const open = exposedAddress(options);
  if (open && !zookeeper && !standalone) {
    refuse(
      `${formatAddress(open)} is beyond loopback, and replicas that count alone repeat IDs; give --zookeeper, or --standalone if this is the only server`,
    );
  }
  if (open && !options.tokens && !tlsClientCa && !options.allowAnonymous) {
    refuse(
      `${formatAddress(open)} is beyond loopback; give --tokens or --tls-client-ca, or --allow-anonymous to let anyone draw IDs`,
    );
  }
  return open !== undefined;
}

function warnOfMissingDatabases({ env, catalogue }: IdNode, databases: ReadonlyMap<string, Database>): void {
  for (const { settings } of catalogue.all().filter(isAttached)) {
    const database = locationOf(settings)?.database;
    if (database && !databases.has(database))
      env.log.warn(
        { keyspace: settings.name, database },
        'a keyspace needs a --database that this node lacks',
      );
  }
}

function identityOf({ name, advertise, weight }: ServeOptions, { host, port }: Address): Identity {
  const address = formatAddress(advertise ?? { host: isWildcard(host) ? hostname() : host, port });
  return { name: name ?? `${hostname()}:${port}`, address, weight };
}

async function createLogger(level: string): Promise<pino.Logger> {
  const settings: pino.LoggerOptions = { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime };
  if (process.stdout.isTTY)
    return pino(settings, (await import('pino-pretty')).default({ singleLine: true, sync: true }));
  return pino({ ...settings, formatters: { level: (label) => ({ level: label }) } });
}

function announce({ log }: Environment, options: ServeOptions, name: string, listeners: Listeners): void {
  const addresses = Object.fromEntries(
    Object.entries(listeners).map(([protocol, { address }]) => [protocol, formatAddress(address)]),
  );
  log.info({ node: name, ...addresses, store: options.zookeeper ?? dataDirOf(options) }, 'serving');
  if (!options.tokens && !options.tlsCert && isLoopback(listeners.http.address.host)) {
    log.info({}, `get an ID with: curl -X POST http://${addresses.http}/v1/keyspaces/default/ids`);
  }
}
