import { setMaxListeners } from 'node:events';
import { type ChannelCredentials, type ChannelOptions, type Client, experimental } from '@grpc/grpc-js';
import { parseAddress } from '../base/address';
import { type ConnectionOptions, channelArguments } from './connection';

// gRPC never gives up a connection that is still being made, not even when its channel is closed. One to
// an address that drops packets would keep the process alive for minutes. But gRPC hands each resolved
// address to `net.connect` as it is, so a signal in the address reaches the socket.
const SCHEME = 'idmint';
const SIGNAL_OPTION = 'idmint.signal';

class AbortableResolver implements experimental.Resolver {
  private readonly dns: experimental.Resolver;

  constructor(
    target: experimental.GrpcUri,
    listener: experimental.ResolverListener,
    options: ChannelOptions,
  ) {
    const withSignal = ({ addresses }: experimental.Endpoint): experimental.Endpoint => ({
      addresses: addresses.map((address) => ({ ...address, signal: options[SIGNAL_OPTION] })),
    });
    this.dns = experimental.createResolver(
      { ...target, scheme: 'dns' },
      (found, ...rest) =>
        listener(found.ok ? { ok: true, value: found.value.map(withSignal) } : found, ...rest),
      options,
    );
  }

  static getDefaultAuthority({ path }: experimental.GrpcUri): string {
    return path;
  }

  updateResolution(): void {
    this.dns.updateResolution();
  }

  destroy(): void {
    this.dns.destroy();
  }
}

experimental.registerResolver(SCHEME, AbortableResolver);

export interface Line<Stub> {
  readonly stub: Stub;
  /** Fails its calls and closes its sockets at once, whatever state they are in. */
  hangUp(): void;
}

export function dial<Stub extends Client>(
  Service: new (target: string, credentials: ChannelCredentials, options: ChannelOptions) => Stub,
  address: string,
  tls: ConnectionOptions['tls'],
): Line<Stub> {
  const [credentials, options] = channelArguments(tls, parseAddress(address).host);
  const sockets = new AbortController();
  // A name may have many addresses, each with a socket.
  setMaxListeners(0, sockets.signal);
  const stub = new Service(`${SCHEME}:${address}`, credentials, {
    ...options,
    [SIGNAL_OPTION]: sockets.signal,
  });
  return {
    stub,
    hangUp() {
      stub.close();
      sockets.abort();
    },
  };
}
