import type { EventEmitter } from 'node:events';
import {
  type handleUnaryCall,
  Metadata,
  type ServerUnaryCall,
  type StatusObject,
  status,
} from '@grpc/grpc-js';
import { CLUSTER_HEADER, REASON_TRAILER } from '../../client/protocol';
import { IdmintError } from '../../core/errors';
import { type Caller, tokenOf } from '../access';
import type { Recipient } from '../answer-budget';
import type { Gateway } from '../gateway';
import type { Method } from '../metrics';

export const PEER_HEADER = 'idmint-peer';

export type Call = Pick<ServerUnaryCall<unknown, unknown>, 'metadata' | 'getAuthContext'>;

export function statusOf({ code, reason, message }: IdmintError): StatusObject {
  const metadata = new Metadata();
  metadata.set(REASON_TRAILER, reason);
  return { code: status[code], details: message, metadata };
}

export function callerOf({ node, access }: Gateway, call: Call): Caller {
  const header = (name: string): string | undefined => call.metadata.get(name)[0] as string | undefined;
  node.minter.refuseUnlessRunning();
  const expected = header(CLUSTER_HEADER);
  if (expected !== undefined && expected !== node.cluster.guard.latest.clusterId) {
    throw new IdmintError(
      'WRONG_CLUSTER',
      'this node belongs to another cluster than the one that the caller has been using',
    );
  }
  const secret = header(PEER_HEADER);
  if (secret !== undefined) return access.identifyPeer(secret);
  return access.identify(tokenOf(header('authorization')), () => call.getAuthContext()?.sslPeerCertificate);
}

export function recipientOf(
  call: Pick<ServerUnaryCall<unknown, unknown>, 'cancelled' | 'getPeer'> & EventEmitter,
): Recipient {
  // grpc-js says "cancelled" at the end of every call, once the answer is written.
  const onDone = (action: () => void): void => {
    if (call.cancelled) action();
    else call.once('cancelled', action);
  };
  return { connection: call.getPeer(), onDone };
}

export function unary<Request, Response>(
  gateway: Gateway,
  method: Method | undefined,
  handle: (
    request: Request,
    caller: Caller,
    call: ServerUnaryCall<Request, Response>,
  ) => Response | Promise<Response>,
): handleUnaryCall<Request, Response> {
  return (call, callback) =>
    gateway.run(
      method,
      () => call.getPeer(),
      () => handle(call.request, callerOf(gateway, call), call),
      (error, response) => (error ? callback(statusOf(error)) : callback(null, response)),
    );
}
