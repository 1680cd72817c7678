import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type IncomingMessage, request as plainRequest } from 'node:http';
import { type RequestOptions, request as tlsRequest } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { ServiceError } from '@grpc/grpc-js';
import { AdminClient } from '../../dist/client/admin-client';
import type { ConnectionOptions } from '../../dist/client/connection';
import { formed, idmintOk, type NodeOptions, type NodeProcess, startNode } from '../support/nodes';
import { onCleanUp, tempDirectory } from '../support/process';
import { type PlainStub, plainStub } from '../support/stub';
import { startZooKeeper } from '../support/zookeeper';

export const ADMIN = 'admin-token-0123456789';
export const ADMIN_ENTRY = { name: 'operator', token: ADMIN, rights: ['issue', 'admin'] };
export const SERVED = 'served';

export function fileWith(contents: string) {
  const file = join(tempDirectory(), 'file');
  writeFileSync(file, contents);
  return file;
}

export const tokensFile = (...entries: object[]) => fileWith(JSON.stringify({ tokens: entries }));
export const bearer = (token?: string) => (token ? { authorization: `Bearer ${token}` } : undefined);

/** Has `create`, `status` and `formed` call this node with credentials. */
export function signIn(node: NodeProcess, credentials: ConnectionOptions) {
  return Object.assign(node, { admin: new AdminClient({ servers: node.address, ...credentials }) });
}

/** Two nodes that take admin calls only with `credentials`. */
export async function startGuardedPair({ args, env, redis }: NodeOptions, credentials: ConnectionOptions) {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const connectString = zookeeper.connectString('/ids');
  await idmintOk(['init', '--zookeeper', connectString], { env });
  const start = async (name: string) =>
    signIn(await startNode({ name, zookeeper: connectString, args, env, redis }), credentials);
  const nodes = await Promise.all(['node-a', 'node-b'].map(start));
  await formed(nodes);
  return { zookeeper, connectString, nodes };
}

/** Unlike `fetch`, it sends any header and any certificate. It uses TLS if `ca` is given. */
export async function httpCall(node: NodeProcess, path: string, options: RequestOptions = {}) {
  const send = options.ca ? tlsRequest : plainRequest;
  const request = send({ host: '127.0.0.1', port: node.httpPort, path, agent: false, ...options }).end();
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

// Each outcome is `SERVED`, or the reason for the refusal.

export async function httpOutcome(node: NodeProcess, keyspace: string, options?: RequestOptions) {
  const { body } = await httpCall(node, `/v1/keyspaces/${keyspace}/ids`, { method: 'POST', ...options });
  const { ids, error } = JSON.parse(body);
  return ids?.length > 0 ? SERVED : error.reason;
}

export function outcomeOf(call: Promise<unknown>) {
  return call.then(
    () => SERVED,
    (error: ServiceError & { reason?: string }) =>
      error.reason ?? error.metadata?.get('idmint-reason')[0] ?? error.message,
  );
}

/** Opens a stream. Each call of the result sends one request on it. */
export function asker(stub: PlainStub) {
  const stream = stub.stream();
  const ended = outcomeOf(once(stream, 'error').then(([error]) => Promise.reject(error)));
  const answers = stream.iterator({ destroyOnReturn: false });
  return (keyspace: string, count = 1) => {
    stream.write({ keyspace, count });
    return answers.next().then(
      ({ value }) => (value ? (value.refusal?.reason ?? SERVED) : ended),
      () => ended,
    );
  };
}

/** The outcome of asking for an ID in each way that there is, without repeats. */
export async function outcomes(node: NodeProcess, keyspace: string, token?: string) {
  const headers = bearer(token);
  const stub = plainStub(node.address, { headers });
  const all = await Promise.all([
    ...['Next', 'Reserve', 'Discover'].map((method) => outcomeOf(stub.call(method, { keyspace }))),
    asker(stub)(keyspace),
    stub.call('Batch', { calls: [{ keyspace }] }).then(
      ({ answers: [{ refusal }] }) => refusal?.reason ?? SERVED,
      (error) => outcomeOf(Promise.reject(error)),
    ),
    httpOutcome(node, keyspace, { headers }),
  ]);
  return [...new Set(all)];
}
