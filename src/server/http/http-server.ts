import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Address } from '../../base/address';
import { IdmintError, quote } from '../../base/errors';
import type { Method } from '../../monitoring/metrics';
import type { Certificates } from '../access/tls';
import { UNARY_CALL_BYTES } from '../budgets/call-budget';
import type { Answer, Gateway } from '../gateway';
import { type Listener, listenError } from '../listener';
import { currentOverHttp, decodeOverHttp, issueOverHttp } from './http-api';
import { metricsPage } from './metrics-page';
import { type Reply, refusal, send, text } from './replies';
import { statusPage } from './status-page';

const IDS_PATH = /^\/v1\/keyspaces\/([^/]*)\/ids(?:\/(.+))?$/;
const CURRENT_PATH = /^\/v1\/keyspaces\/([^/]*)\/current$/;

interface Route {
  readonly verb: 'GET' | 'POST';
  readonly method?: Method;
  /** Answered however busy the node is. */
  readonly probe?: boolean;
  reply(): Reply | Promise<Reply>;
}

function routeOf(gateway: Gateway, request: IncomingMessage, path: string, query: string): Route | undefined {
  const { node } = gateway;
  const [, keyspace, id] = IDS_PATH.exec(path) ?? [];
  if (keyspace !== undefined) {
    return id === undefined
      ? { verb: 'POST', method: 'HttpNext', reply: () => issueOverHttp(gateway, request, keyspace, query) }
      : {
          verb: 'GET',
          method: 'HttpDecode',
          reply: () => decodeOverHttp(gateway, request, keyspace, id, query),
        };
  }
  const [, counter] = CURRENT_PATH.exec(path) ?? [];
  if (counter !== undefined)
    return {
      verb: 'GET',
      method: 'HttpCurrent',
      reply: () => currentOverHttp(gateway, request, counter, query),
    };
  switch (path) {
    case '/':
      return { verb: 'GET', reply: () => statusPage(gateway, request, query) };
    case '/healthz':
      return { verb: 'GET', probe: true, reply: () => text('ok') };
    case '/readyz':
      return {
        verb: 'GET',
        probe: true,
        reply: () => (node.ready ? text('ready') : text('not ready', 503)),
      };
    case '/metrics':
      return { verb: 'GET', probe: true, reply: () => metricsPage(gateway, request) };
    default:
      return undefined;
  }
}

function handle(gateway: Gateway, request: IncomingMessage, response: ServerResponse): void {
  const { url = '', method } = request;
  const at = url.indexOf('?');
  const path = at < 0 ? url : url.slice(0, at);
  const route = routeOf(gateway, request, path, at < 0 ? '' : url.slice(at + 1));
  if (!route) {
    send(response, {
      ...refusal(new IdmintError('INVALID_REQUEST', `there is nothing at ${quote(path)}`)),
      status: 404,
    });
  } else if (route.verb !== (method === 'HEAD' ? 'GET' : method)) {
    const error = new IdmintError('INVALID_REQUEST', `${quote(path)} takes ${route.verb}`);
    send(response, { ...refusal(error), status: 405, headers: ['allow', route.verb] });
  } else {
    const answer: Answer<Reply> = (error, reply) => send(response, error ? refusal(error) : reply);
    if (route.probe) gateway.measure(undefined, route.reply, answer);
    else gateway.run(route.method, () => request.socket, route.reply, answer);
  }
}

/** Even a refusal would wait in memory behind the earlier answers, so a connection without room is closed. */
function admitPipelined({ calls }: Gateway, request: IncomingMessage): boolean {
  const { socket } = request;
  if (!calls.hasRoom(socket)) socket.destroy();
  if (socket.destroyed) return false;
  calls.take(socket, UNARY_CALL_BYTES);
  request.once('close', () => calls.release(socket, UNARY_CALL_BYTES));
  return true;
}

export async function listenHttp(
  gateway: Gateway,
  address: Address,
  certificates: Certificates | undefined,
): Promise<Listener> {
  // Probes and scrapers have no client certificate, so the handshake does not require one.
  // `Access` requires it for calls.
  const tlsServer =
    certificates &&
    createTlsServer({ ...certificates.context, requestCert: certificates.mutual, rejectUnauthorized: false });
  certificates?.onChange(() => tlsServer?.setSecureContext(certificates.context));
  const server = tlsServer ?? createServer();
  let closing = false;
  server.on('request', (request: IncomingMessage, response: ServerResponse) => {
    if (closing) response.shouldKeepAlive = false;
    // A response has no socket while an earlier one on its connection is unfinished.
    if (response.socket || admitPipelined(gateway, request)) handle(gateway, request, response);
  });
  await once(server.listen(address.port, address.host), 'listening').catch((error: unknown) => {
    throw listenError(address, '--http', error);
  });
  return {
    address: { ...address, port: (server.address() as AddressInfo).port },
    close() {
      closing = true;
      return new Promise((resolve) => server.close(() => resolve()));
    },
  };
}
