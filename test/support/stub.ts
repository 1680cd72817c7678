import { join } from 'node:path';
import { promisify } from 'node:util';
import * as grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { onCleanUp, ROOT } from './process';

const definition = loadSync('idmint/v1/id_service.proto', {
  includeDirs: [join(ROOT, 'proto')],
  longs: String,
  defaults: true,
});
const IdService = grpc.makeClientConstructor(
  definition['idmint.v1.IdService'] as grpc.ServiceDefinition,
  'IdService',
);

export interface StubOptions {
  credentials?: grpc.ChannelCredentials;
  channel?: grpc.ChannelOptions;
  headers?: Record<string, string>;
  timeoutMs?: number;
}

/** What a user gets from proto/ alone: no code of idmint's client, and no retries. */
export function plainStub(address: string, options: StubOptions = {}) {
  const { credentials = grpc.credentials.createInsecure(), headers = {}, timeoutMs = 15_000 } = options;
  const raw = new IdService(address, credentials, {
    'grpc.use_local_subchannel_pool': 1,
    'grpc.initial_reconnect_backoff_ms': 50,
    'grpc.max_reconnect_backoff_ms': 200,
    ...options.channel,
  });
  onCleanUp(() => raw.close());
  const metadata = () => grpc.Metadata.fromHttp2Headers(headers);
  const call = (method: string, request: object) =>
    promisify(raw[method].bind(raw))(request, metadata(), { deadline: Date.now() + timeoutMs });
  return {
    raw,
    call,
    next: async (keyspace: string, count = 1): Promise<bigint[]> =>
      (await call('Next', { keyspace, count })).ids.map(BigInt),
    texts: async (keyspace: string, count = 1, shardKey?: number | string): Promise<string[]> =>
      (await call('Next', { keyspace, count, shardKey })).textIds,
    stream: (): grpc.ClientDuplexStream<object, Record<string, unknown>> => raw.Stream(metadata()),
  };
}

export type PlainStub = ReturnType<typeof plainStub>;

/** The status name, reason and message with which a call is refused. Throws if it succeeds. */
export function refusalOf(call: Promise<unknown>) {
  return call.then(
    (value) => Promise.reject(new Error(`the call succeeded with ${String(value)}`)),
    (error: grpc.ServiceError) => ({
      code: grpc.status[error.code],
      reason: error.metadata.get('idmint-reason')[0],
      message: error.details,
    }),
  );
}
