import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { type Address, formatAddress } from '../base/address';
import { IdmintError, messageOf } from '../base/errors';

export interface Listener {
  /** The address, with the port that was really bound. */
  readonly address: Address;
  /** Tells health watchers that the node's readiness has changed. */
  refresh?(): void;
  /**
   * Takes no new connections, and resolves when the calls under way are answered.
   * Some calls never end, so limit the wait.
   */
  close(): Promise<void>;
}

/** Resolves with the address, with the port that was really bound. */
export async function bind(server: Server, address: Address, flag: string): Promise<Address> {
  await once(server.listen(address.port, address.host), 'listening').catch((error: unknown) => {
    throw listenError(address, flag, error);
  });
  return { ...address, port: (server.address() as AddressInfo).port };
}

export function listenError(address: Address, flag: string, error: unknown): IdmintError {
  const message = messageOf(error);
  const cause = message.includes('EADDRINUSE') ? 'the port is in use' : message;
  return new IdmintError(
    'INVALID_REQUEST',
    `cannot listen on ${formatAddress(address)}: ${cause}; choose another address with ${flag}`,
  );
}
