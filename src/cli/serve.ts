import { once } from 'node:events';
import { hostname } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import pino from 'pino';
import type { Database } from '../allocation/external/databases/database';
import { openDatabases } from '../allocation/external/databases/open';
import { isAttached } from '../allocation/external/external-counter';
import { type Address, formatAddress } from '../base/address';
import { type Environment, sleep, systemClock, systemRandom } from '../base/environment';
import type { Identity } from '../cluster/membership';
import { locationOf } from '../formats/counter-location';
import type { IdNode } from '../node/id-node';
import { isLoopback, isWildcard } from '../server/access/loopback';
import { Certificates } from '../server/access/tls';
import { exposedAddress, type Listeners } from '../server/listeners';
import { EPHEMERAL_NAME, openEphemeralStores } from './ephemeral';
import { readKeyspaceFile } from './keyspace-file';
import { dataDirOf, type ServeOptions } from './options';
import { startNode } from './running-node';
import { checkServeOptions } from './serve-checks';
import { openNodeStores } from './stores';

/** It goes to standard error, so that no log level hides it. */
const EPHEMERAL_WARNING =
  'warning: this server stores nothing, and REPEATS ITS IDS after each start. Use it only for tests.\n';

/** Runs a node until SIGTERM or SIGINT. */
export async function serve(options: ServeOptions): Promise<void> {
  // After one burst of waiting calls, V8 would treat the objects of all calls as long-lived.
  // Each call would then cost 50% more.
  setFlagsFromString('--no-allocation-site-pretenuring');
  checkServeOptions(options);
  const stopAsked = Promise.race(['SIGTERM', 'SIGINT'].map(listenFor));
  const log = await createLogger(options.logLevel);
  const env: Environment = { clock: systemClock, random: systemRandom, log };
  const { keyspaces: file, ephemeral } = options;
  const declaration = file ? { source: file, specs: await readKeyspaceFile(file) } : undefined;
  const databases = await openDatabases(env.clock, options.database ?? []);
  const certificates = await watchCertificates(env, options);
  const { node, listeners, drain, stop } = await startNode(env, {
    ...options,
    stopTimeoutMs: options.stopTimeout * 1000,
    ownsProcess: true,
    certificates,
    databases,
    declaration,
    openStores: () => (ephemeral ? openEphemeralStores(env) : openNodeStores(env, options)),
    identityAt: (grpc) => identityOf(options, grpc),
  });
  if (ephemeral) process.stderr.write(EPHEMERAL_WARNING);
  announce(env, options, node.membership.self.name, listeners);
  warnOfMissingDatabases(node, databases);
  if (exposedAddress(options) && options.tokens && !certificates)
    log.warn({}, 'tokens cross the network in the clear; set --tls-cert and --tls-key');

  log.info({ signal: await stopAsked }, 'stopping');
  drain();
  await sleep(env.clock, options.drainDelay * 1000);
  if (await stop()) log.info({}, 'stopped');
  else log.warn({}, 'stopped before all unused IDs were given back; this leaves gaps, but no duplicates');
  // Flush now. At the exit, pino would retry unwritten lines for ever if the reader has closed the pipe.
  await new Promise((resolve) => log.flush(resolve));
}

/** Keeps listening afterwards, so that a second signal does not cut the stop short. */
async function listenFor(signal: string): Promise<string> {
  process.on(signal, () => undefined);
  await once(process, signal);
  return signal;
}

async function watchCertificates(env: Environment, options: ServeOptions): Promise<Certificates | undefined> {
  const { tlsCert: cert, tlsKey: key, tlsCa: ca, tlsClientCa: clientCa, tlsServerName: serverName } = options;
  return cert && key ? Certificates.watch(env, { cert, key, ca, clientCa, serverName }) : undefined;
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

function identityOf({ name, advertise, weight, ephemeral }: ServeOptions, { host, port }: Address): Identity {
  const address = formatAddress(advertise ?? { host: isWildcard(host) ? hostname() : host, port });
  return { name: ephemeral ? EPHEMERAL_NAME : (name ?? `${hostname()}:${port}`), address, weight };
}

async function createLogger(level: string): Promise<pino.Logger> {
  const settings: pino.LoggerOptions = { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime };
  if (process.stdout.isTTY)
    return pino(settings, (await import('pino-pretty')).default({ singleLine: true, sync: true }));
  // Without a minLength, `flush` does not wait.
  const output = pino.destination({ minLength: 1 });
  return pino({ ...settings, formatters: { level: (label) => ({ level: label }) } }, output);
}

function announce({ log }: Environment, options: ServeOptions, name: string, listeners: Listeners): void {
  const addresses = Object.fromEntries(
    Object.entries(listeners).map(([protocol, { address }]) => [protocol, formatAddress(address)]),
  );
  const store = options.ephemeral ? 'memory' : (options.zookeeper ?? dataDirOf(options));
  log.info({ node: name, ...addresses, store }, 'serving');
  if (!options.tokens && !options.tlsCert && isLoopback(listeners.http.address.host)) {
    log.info({}, `get an ID with: curl -X POST http://${addresses.http}/v1/keyspaces/default/ids`);
  }
}
