import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { type Address, formatAddress } from '../../base/address';
import { AdminService, PeerService } from '../../protocol/admin-services';
import { type Certificates, ReloadingCredentials } from '../access/tls';
import type { Gateway } from '../gateway';
import { type Listener, listenError } from '../listener';
import { adminHandlers } from './admin-service';
import { addIdService } from './id-service';
import { peerHandlers } from './peer-service';
import { addReflection } from './reflection';

const MAX_REQUEST_BYTES = 4 * 2 ** 20;
const MAX_CALLS_PER_CONNECTION = 1_000;
/**
 * This is longer than any call takes, and longer than the TypeScript client keeps a stream. There are no keepalive
 * pings: grpc-js cannot send one during the grace period, and then drops the connection with its calls.
 */
const CONNECTION_GRACE_MS = 30_000;
const HEALTH_POLL_MS = 250;
const HEALTH_SERVICES = ['', 'idmint.v1.IdService'];

export interface GrpcOptions {
  readonly address: Address;
  readonly certificates?: Certificates;
  /** Plain clients look for new nodes only when they reconnect. */
  readonly maxConnectionAgeMs: number;
}

export async function listenGrpc(
  gateway: Gateway,
  { address, certificates, maxConnectionAgeMs }: GrpcOptions,
): Promise<Listener> {
  const server = new Server({
    'grpc.max_receive_message_length': MAX_REQUEST_BYTES,
    'grpc.max_concurrent_streams': MAX_CALLS_PER_CONNECTION,
    'grpc.max_connection_age_ms': maxConnectionAgeMs,
    'grpc.max_connection_age_grace_ms': CONNECTION_GRACE_MS,
    'grpc.enable_channelz': 0,
  });
  const drainStreams = addIdService(server, gateway);
  server.addService(AdminService.service, adminHandlers(gateway));
  server.addService(PeerService.service, peerHandlers(gateway));
  addReflection(server);

  const health = new HealthImplementation();
  health.addToServer(server);
  let reported: boolean | undefined;
  const refresh = (): void => {
    const { ready } = gateway.node;
    if (ready !== reported)
      for (const name of HEALTH_SERVICES) health.setStatus(name, ready ? 'SERVING' : 'NOT_SERVING');
    reported = ready;
  };
  refresh();
  const poll = setInterval(refresh, HEALTH_POLL_MS).unref();

  const credentials = certificates
    ? new ReloadingCredentials(certificates)
    : ServerCredentials.createInsecure();
  const port = await promisify(server.bindAsync.bind(server))(formatAddress(address), credentials).catch(
    (error: unknown) => {
      throw listenError(address, '--listen', error);
    },
  );
  return {
    address: { ...address, port },
    refresh,
    close() {
      clearInterval(poll);
      drainStreams();
      return new Promise((resolve) => server.tryShutdown(() => resolve()));
    },
  };
}
