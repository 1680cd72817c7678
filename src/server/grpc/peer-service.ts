import type { handleUnaryCall } from '@grpc/grpc-js';
import { IdmintError } from '../../base/errors';
import { lineOf } from '../../marks/journal/entries';
import type { PeerServiceHandlers } from '../../protocol/generated/idmint/v1/PeerService';
import type { Caller } from '../access/access';
import type { Gateway } from '../gateway';
import { unary } from './calls';
import { paged, piecesOf } from './paged-call';

function requirePeer({ peer }: Caller): void {
  if (!peer) throw new IdmintError('NOT_ALLOWED', 'only the nodes of this cluster may make this call');
}

export function peerHandlers(gateway: Gateway): PeerServiceHandlers {
  const { node, inspector } = gateway;
  const fromPeer = <Request, Response>(
    handle: (request: Request) => Promise<Response>,
  ): handleUnaryCall<Request, Response> =>
    unary(gateway, undefined, (request: Request, caller) => {
      requirePeer(caller);
      return handle(request);
    });
  return {
    Sync: fromPeer(async ({ advanced }) => ({ nodeId: await node.admin.catchUp(advanced) })),
    Advance: fromPeer(async (request) => ({ newScopes: await node.scopeAdmin.advance(request, true) })),
    Greet: fromPeer(async (request) => {
      if (!request.node) throw new IdmintError('INVALID_REQUEST', 'a greeting needs a node');
      const { writes, ...greeter } = request.node;
      return { node: node.journalAdmin.hear(greeter) };
    }),
    Survey: fromPeer(() => node.journalAdmin.survey()),
    ReadJournal: paged(gateway, requirePeer, async function* () {
      for await (const entries of node.journalAdmin.readJournal())
        yield* piecesOf(lineOf(entries)).map((chunk, i, all) => ({ chunk, endsLine: i === all.length - 1 }));
    }),
    Report: fromPeer(async ({ keyspace }) => inspector.report(keyspace)),
  };
}
