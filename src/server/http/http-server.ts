import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { Address } from '../../base/address';
import { IdmintError, quote } from '../../base/errors';
import type { Method } from '../../monitoring/metrics';
import type { Certificates } from '../access/tls';
import { UNARY_CALL_BYTES } from '../budgets/call-budget';
import type { Answer, Gateway } from '../gateway';
import { bind, type Listener } from '../listener';
import { currentOverHttp, decodeOverHttp, issueOverHttp } from './http-api';
import { issueAsLeaf, leafRefusal } from './leaf-api';
import { metricsPage } from './metrics-page';
import { type Reply, refusal, send, text } from './replies';
import { refusalPage } from './status/refusal-page';
import { statusPage } from './status-page';

const IDS_PATH = /^\/v1\/keyspaces\/([^/]*)\/ids(?:\/(.+))?$/;
const CURRENT_PATH = /^\/v1\/keyspaces\/([^/]*)\/current$/;
const LEAF_PATH = /^\/api\/(segment|snowflake)\/get\/([^/]+)\/?$/;

const READ = ['GET', 'HEAD'];
const POST = ['POST'];
/** HEAD is left out, because it would draw an ID that nobody gets. */
const LEAF_VERBS = ['GET', 'POST'];

export interface HttpOptions {
  readonly address: Address;
  readonly certificates?: Certificates;
  readonly leafApi?: boolean;
}

interface Route {
  readonly verbs: readonly string[];
  readonly method?: Method;
  /** Answered however busy the node is. */
  readonly probe?: boolean;
  reply(): Reply | Promise<Reply>;
  /** In place of idmint's own form of a refusal. */
  refusal?(error: IdmintError): Reply;
}

function leafRouteOf(gateway: Gateway, request: IncomingMessage, path: string): Route | undefined {
  const [, mode, key] = LEAF_PATH.exec(path) ?? [];
  if (key === undefined) return undefined;
  return {
    verbs: LEAF_VERBS,
    method: 'LeafGet',
    reply: () => issueAsLeaf(gateway, request, mode === 'segment' ? key : undefined),
    refusal: (error) => leafRefusal(error, path),
  };
}

function routeOf(gateway: Gateway, request: IncomingMessage, path: string, query: string): Route | undefined {
  const { node } = gateway;
  const [, keyspace, id] = IDS_PATH.exec(path) ?? [];
  if (keyspace !== undefined) {
    return id === undefined
      ? { verbs: POST, method: 'HttpNext', reply: () => issueOverHttp(gateway, request, keyspace, query) }
      : {
          verbs: READ,
          method: 'HttpDecode',
          reply: () => decodeOverHttp(gateway, request, keyspace, id, query),
        };
  }
  const [, counter] = CURRENT_PATH.exec(path) ?? [];
  if (counter !== undefined)
    return {
      verbs: READ,
      method: 'HttpCurrent',
      reply: () => currentOverHttp(gateway, request, counter, query),
    };
  switch (path) {
    case '/':
      return {
        verbs: READ,
        reply: () => statusPage(gateway, request, query),
        refusal: (error) => refusalPage(error, request, query),
      };
    case '/healthz':
      return { verbs: READ, probe: true, reply: () => text('ok') };
    case '/readyz':
      return {
        verbs: READ,
        probe: true,
        reply: () => (node.ready ? text('ready') : text('not ready', 503)),
      };
    case '/metrics':
      return { verbs: READ, probe: true, reply: () => metricsPage(gateway, request) };
    default:
      return undefined;
  }
}

function handle(
  gateway: Gateway,
  request: IncomingMessage,
  response: ServerResponse,
  leafApi: boolean,
): void {
  const { url = '', method = '' } = request;
  const at = url.indexOf('?');
  const path = at < 0 ? url : url.slice(0, at);
  const route =
    routeOf(gateway, request, path, at < 0 ? '' : url.slice(at + 1)) ??
    (leafApi ? leafRouteOf(gateway, request, path) : undefined);
  if (!route) {
    send(response, {
      ...refusal(
        new IdmintError(
          'INVALID_REQUEST',
          `there is nothing at ${quote(path)}; to get IDs, POST to /v1/keyspaces/NAME/ids`,
        ),
      ),
      status: 404,
    });
  } else if (!route.verbs.includes(method)) {
    const verbs = route.verbs.filter((verb) => verb !== 'HEAD');
    const error = new IdmintError('INVALID_REQUEST', `${quote(path)} needs the method ${verbs.join(' or ')}`);
    send(response, { ...refusal(error), status: 405, headers: ['allow', verbs.join(', ')] });
  } else {
    const answer: Answer<Reply> = (error, reply) =>
      send(response, error ? (route.refusal ?? refusal)(error) : reply);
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
  { address, certificates, leafApi = false }: HttpOptions,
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
    if (response.socket || admitPipelined(gateway, request)) handle(gateway, request, response, leafApi);
  });
  return {
    address: await bind(server, address, '--http'),
    close() {
      closing = true;
      return new Promise((resolve) => server.close(() => resolve()));
    },
  };
}
