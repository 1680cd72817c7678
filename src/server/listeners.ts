import type { Address } from '../base/address';
import { isLoopback } from './access/loopback';
import type { Certificates } from './access/tls';
import type { Gateway } from './gateway';
import { listenGrpc } from './grpc/grpc-server';
import { listenHttp } from './http/http-server';
import type { Listener } from './listener';

export interface ListenerOptions {
  readonly listen: Address;
  readonly http: Address;
  /** In seconds. */
  readonly maxConnectionAge: number;
}

export type Listeners = Readonly<Record<'grpc' | 'http', Listener>>;

/** The first address that is beyond loopback, if any. */
export function exposedAddress(options: ListenerOptions): Address | undefined {
  return [options.listen, options.http].find(({ host }) => !isLoopback(host));
}

export async function listenAll(
  gateway: Gateway,
  options: ListenerOptions,
  certificates?: Certificates,
): Promise<Listeners> {
  const http = await listenHttp(gateway, options.http, certificates);
  const grpc = await listenGrpc(gateway, {
    address: options.listen,
    certificates,
    maxConnectionAgeMs: options.maxConnectionAge * 1000,
  });
  return { grpc, http };
}
