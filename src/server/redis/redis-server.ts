import { createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import type { Address } from '../../base/address';
import type { Certificates } from '../access/tls';
import type { Gateway } from '../gateway';
import { bind, type Listener } from '../listener';
import { Connection } from './connection';

/** A client may close its side after the last request, and still wait for the replies. */
const SOCKETS = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

export interface RedisOptions {
  readonly address: Address;
  readonly certificates?: Certificates;
}

export async function listenRedis(
  gateway: Gateway,
  { address, certificates }: RedisOptions,
): Promise<Listener> {
  const connections = new Set<Connection>();
  let accepted = 0;
  const accept = (socket: Socket): void => {
    const connection = new Connection(gateway, socket, ++accepted);
    connections.add(connection);
    socket.once('close', () => connections.delete(connection));
    // A TLS handshake may end after the listener has closed.
    if (!server.listening) connection.drain();
  };
  const tlsServer =
    certificates &&
    createTlsServer({ ...SOCKETS, ...certificates.context, requestCert: certificates.mutual }, accept);
  certificates?.onChange(() => tlsServer?.setSecureContext(certificates.context));
  const server = tlsServer ?? createServer(SOCKETS, accept);
  return {
    address: await bind(server, address, '--redis'),
    close() {
      const closed = new Promise<void>((resolve) => server.close(() => resolve()));
      for (const connection of connections) connection.drain();
      return closed;
    },
  };
}
