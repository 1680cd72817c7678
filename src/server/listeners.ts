import type { Address } from '../base/address';
import { isLoopback } from './access/loopback';
import type { Certificates } from './access/tls';
import type { Gateway } from './gateway';
import { listenGrpc } from './grpc/grpc-server';
import { listenHttp } from './http/http-server';
import type { Listener } from './listener';
import { listenRedis } from './redis/redis-server';

export interface ListenerOptions {
  readonly listen: Address;
  readonly http: Address;
  readonly redis?: Address;
  readonly leafApi?: boolean;
  /** In seconds. */
  readonly maxConnectionAge: number;
}

export type Listeners = Readonly<Record<'grpc' | 'http', Listener> & { redis?: Listener }>;

interface Protocol {
  /** Nothing if the listener is turned off. */
  addressOf(options: ListenerOptions): Address | undefined;
  listen(
    gateway: Gateway,
    options: ListenerOptions & { readonly address: Address; readonly certificates?: Certificates },
  ): Promise<Listener>;
}

/** Both the listening and the check for exposure go by this table, so no listener can escape the check. */
const PROTOCOLS: Record<keyof Listeners, Protocol> = {
  grpc: {
    addressOf: ({ listen }) => listen,
    listen: (gateway, options) =>
      listenGrpc(gateway, { ...options, maxConnectionAgeMs: options.maxConnectionAge * 1000 }),
  },
  http: { addressOf: ({ http }) => http, listen: listenHttp },
  redis: { addressOf: ({ redis }) => redis, listen: listenRedis },
};

/** The first address that is beyond loopback, if any. */
export function exposedAddress(options: ListenerOptions): Address | undefined {
  return Object.values(PROTOCOLS)
    .map(({ addressOf }) => addressOf(options))
    .find((address) => address && !isLoopback(address.host));
}

export async function listenAll(
  gateway: Gateway,
  options: ListenerOptions,
  certificates?: Certificates,
): Promise<Listeners> {
  const listeners: Record<string, Listener> = {};
  for (const [name, { addressOf, listen }] of Object.entries(PROTOCOLS)) {
    const address = addressOf(options);
    if (address) listeners[name] = await listen(gateway, { ...options, address, certificates });
  }
  return listeners as Listeners;
}
