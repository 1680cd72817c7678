import { isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import {
  type CallOptions,
  type ChannelCredentials,
  type ChannelOptions,
  type ClientUnaryCall,
  credentials,
  Metadata,
  type requestCallback,
} from '@grpc/grpc-js';
import { formatAddress, parseAddress } from '../base/address';
import { IdmintError } from '../base/errors';
import { DEFAULT_PORT } from '../protocol/id-service';
import { errorOfStatus } from '../protocol/statuses';

export interface TlsOptions {
  /** PEM certificates to trust. Default: the authorities built into Node.js, and those in NODE_EXTRA_CA_CERTS. */
  readonly ca?: string | Buffer;
  /** For mutual TLS, in PEM. */
  readonly cert?: string | Buffer;
  readonly key?: string | Buffer;
  /** The name to expect in servers' certificates. Default: the host of each address. */
  readonly serverName?: string;
}

export interface ConnectionOptions {
  /** `HOST:PORT` of one or more nodes, or of a balancer. Default: 127.0.0.1:7070. */
  readonly servers?: string | readonly string[];
  /** A function is asked again for each stream, so that a token can be rotated. */
  readonly token?: string | (() => string);
  /** Default: no TLS. */
  readonly tls?: boolean | TlsOptions;
}

/** Room for a node's report on 20,000 keyspaces, and for the most ranges that one call can get. */
const MAX_ANSWER_BYTES = 16 * 2 ** 20;
/**
 * The flow-control window fits several whole messages.
 * To a busy client, a message that needed many round trips would look like silence.
 */
const WINDOW_BYTES = 2 * 2 ** 20;
/** TLS may not name a server by its IP address, but gRPC always sends a name. No real server can have this name. */
const NO_SERVER_NAME = 'idmint.invalid';

export function serversOf({ servers = '127.0.0.1' }: ConnectionOptions): string[] {
  const list = typeof servers === 'string' ? servers.split(',') : servers;
  if (list.length === 0) throw new IdmintError('INVALID_REQUEST', 'servers needs at least one address');
  return list.map((server) => formatAddress(parseAddress(server, DEFAULT_PORT)));
}

/** The last two arguments of a gRPC client's constructor. */
export function channelArguments(
  tls: ConnectionOptions['tls'],
  host: string,
): [ChannelCredentials, ChannelOptions] {
  const { ca, cert, key, serverName } = typeof tls === 'object' ? tls : ({} as TlsOptions);
  const bytes = (pem?: string | Buffer): Buffer | null => (pem === undefined ? null : Buffer.from(pem));
  const name = serverName || host;
  const verify = {
    checkServerIdentity: (_: string, found: PeerCertificate) => checkServerIdentity(name, found),
  };
  return [
    tls ? credentials.createSsl(bytes(ca), bytes(key), bytes(cert), verify) : credentials.createInsecure(),
    {
      'grpc.max_receive_message_length': MAX_ANSWER_BYTES,
      'grpc-node.flow_control_window': WINDOW_BYTES,
      // A new channel must open its own connection, and not share a connection that has gone silent.
      'grpc.use_local_subchannel_pool': 1,
      // Retrying is this library's job; gRPC's own would copy every message of a stream.
      'grpc.enable_retries': 0,
      'grpc.enable_channelz': 0,
      'grpc.service_config_disable_resolution': 1,
      // A proxy in the environment is meant for outside traffic, and would see tokens and the nodes' secret.
      'grpc.enable_http_proxy': 0,
      ...(tls && { 'grpc.ssl_target_name_override': isIP(name) ? NO_SERVER_NAME : name }),
    },
  ];
}

export function metadataOf(token: ConnectionOptions['token']): Metadata {
  const metadata = new Metadata();
  const text = (typeof token === 'function' ? token() : token)?.trim();
  // gRPC's own error would quote the token.
  if (text && !/^[!-~]+$/.test(text))
    throw new IdmintError('INVALID_REQUEST', 'the token must be printable ASCII without spaces');
  if (text) metadata.set('authorization', `Bearer ${text}`);
  return metadata;
}

export type UnaryCall<Response> = (
  metadata: Metadata,
  options: CallOptions,
  done: requestCallback<Response>,
) => ClientUnaryCall;

export function callUnary<Response>(
  address: string,
  metadata: Metadata,
  timeoutMs: number,
  call: UnaryCall<Response>,
): Promise<Response> {
  return new Promise((resolve, reject) => {
    call(metadata, { deadline: Date.now() + timeoutMs }, (error, response) =>
      error ? reject(errorOfStatus(address, error)) : resolve(response as Response),
    );
  });
}
