import type { handleUnaryCall } from '@grpc/grpc-js';
import { IdmintError } from '../../base/errors';
import type { PeerServiceHandlers } from '../../protocol/generated/idmint/v1/PeerService';
import type { Gateway } from '../gateway';
import { unary } from './calls';

export function peerHandlers(gateway: Gateway): PeerServiceHandlers {
  const { node, inspector } = gateway;
  const fromPeer = <Request, Response>(
    handle: (request: Request) => Promise<Response>,
  ): handleUnaryCall<Request, Response> =>
    unary(gateway, undefined, (request: Request, caller) => {
      if (!caller.peer)
        throw new IdmintError('NOT_ALLOWED', 'only the nodes of this cluster may make this call');
      return handle(request);
    });
  return {
    Sync: fromPeer(async ({ advanced }) => ({ nodeId: await node.admin.catchUp(advanced) })),
    Advance: fromPeer(async (request) => ({ newScopes: await node.scopeAdmin.advance(request, true) })),
    Report: fromPeer(async ({ keyspace }) => inspector.report(keyspace)),
  };
}
