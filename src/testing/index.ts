import { formatAddress } from '../base/address';
import { type Logger, systemRandom } from '../base/environment';
import { IdmintError } from '../base/errors';
import type { Declaration } from '../cli/declared-keyspaces';
import { EPHEMERAL_NAME, openEphemeralStores } from '../cli/ephemeral';
import { readKeyspaceFile } from '../cli/keyspace-file';
import { startNode } from '../cli/running-node';
import { IdmintAdmin, type KeyspaceSettings } from '../client/admin';
import { IdmintClient } from '../client/client';
import { checkOptions } from '../client/options';
import { parseSpecs } from '../formats/keyspace-spec';
import { cancellableClock } from './cancellable-clock';

export interface TestServerOptions {
  /** The keyspaces to make beside "default": a list of settings, or the path of an apply file. */
  readonly keyspaces?: string | readonly KeyspaceSettings[];
}

export interface TestServer {
  /** The gRPC address as `HOST:PORT`, for a client's `servers`. */
  readonly address: string;
  /** Such as `http://127.0.0.1:40123`. */
  readonly httpUrl: string;
  /** It is closed with the server. */
  readonly client: IdmintClient;
  readonly admin: IdmintAdmin;
  /** Stops the server, and forgets all its state. It may be called more than once. */
  close(): Promise<void>;
}

const FREE_PORT = { host: '127.0.0.1', port: 0 };
const STOP_TIMEOUT_MS = 3_000;

const ignore = (): void => undefined;
const log: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  // An INTERNAL error tells its caller to see the node's log.
  error: (fields, message) => console.error(`idmint test server: ${message}`, fields),
};

/**
 * Starts a real node in this process, on free loopback ports, with its state in memory.
 * Each one counts from the start and repeats the IDs of the others, so use it only in tests.
 */
export async function startTestServer(options?: TestServerOptions): Promise<TestServer> {
  checkOptions(options, ['keyspaces']);
  const { clock, cancelAll } = cancellableClock();
  const env = { clock, random: systemRandom, log };
  const { listeners, stop } = await startNode(env, {
    listen: FREE_PORT,
    http: FREE_PORT,
    maxConnectionAge: 300,
    workerIds: 1,
    stopTimeoutMs: STOP_TIMEOUT_MS,
    ownsProcess: false,
    declaration: await declarationOf(options?.keyspaces ?? []),
    openStores: () => openEphemeralStores(env),
    identityAt: (grpc) => ({ name: EPHEMERAL_NAME, address: formatAddress(grpc), weight: 1 }),
  }).catch((error: unknown) => {
    cancelAll();
    throw error;
  });
  const address = formatAddress(listeners.grpc.address);
  const client = new IdmintClient({ servers: address });
  let stopping: Promise<boolean> | undefined;
  return {
    address,
    httpUrl: `http://${formatAddress(listeners.http.address)}`,
    client,
    admin: new IdmintAdmin({ servers: address }),
    async close() {
      client.close();
      stopping ??= stop().finally(cancelAll);
      await stopping;
    },
  };
}

async function declarationOf(keyspaces: string | readonly KeyspaceSettings[]): Promise<Declaration> {
  if (typeof keyspaces === 'string') return { source: keyspaces, specs: await readKeyspaceFile(keyspaces) };
  if (Array.isArray(keyspaces)) return { source: 'keyspaces', specs: parseSpecs(keyspaces) };
  throw new IdmintError('INVALID_REQUEST', 'keyspaces must be an array of settings, or the path of a file');
}
