import type { EventEmitter } from 'node:events';
import {
  type handleUnaryCall,
  Metadata,
  type ServerUnaryCall,
  type StatusObject,
  status,
} from '@grpc/grpc-js';
import { IdmintError } from '../../base/errors';
import type { WriteFence } from '../../marks/write-fence';
import type { Method } from '../../monitoring/metrics';
import { olderGeneration } from '../../protocol/generations';
import {
  CLUSTER_HEADER,
  GENERATION_HEADER,
  PEER_HEADER,
  REASON_TRAILER,
  RETRY_TRAILER,
} from '../../protocol/headers';
import { type Caller, tokenOf } from '../access/access';
import type { Recipient } from '../budgets/answer-budget';
import type { Gateway } from '../gateway';

export type Call = Pick<ServerUnaryCall<unknown, unknown>, 'metadata' | 'getAuthContext'>;

export function statusOf({ code, reason, message, retryAfterMs }: IdmintError): StatusObject {
  const metadata = new Metadata();
  metadata.set(REASON_TRAILER, reason);
  if (retryAfterMs) metadata.set(RETRY_TRAILER, `${retryAfterMs}`);
  return { code: status[code], details: message, metadata };
}

export function callerOf({ node, access }: Gateway, call: Call): Caller {
  const header = (name: string): string | undefined => call.metadata.get(name)[0] as string | undefined;
  node.lifecycle.refuseUnlessRunning();
  checkExpected(node.fence, header(CLUSTER_HEADER), header(GENERATION_HEADER));
  const secret = header(PEER_HEADER);
  if (secret !== undefined) return access.identifyPeer(secret);
  return access.identify(tokenOf(header('authorization')), () => call.getAuthContext()?.sslPeerCertificate);
}

function checkExpected(fence: WriteFence, clusterId?: string, generation?: string): void {
  if (clusterId !== undefined && clusterId !== fence.cluster.clusterId) {
    throw new IdmintError(
      'WRONG_CLUSTER',
      'this node is not in the cluster that the caller has been using; check the address, or create a new client if you replaced the cluster',
    );
  }
  if (generation === undefined) return;
  if (!/^\d+$/.test(generation))
    throw new IdmintError('INVALID_REQUEST', `the header ${GENERATION_HEADER} must be a whole number`);
  if (Number(generation) <= fence.cluster.record.generation) return;
  // A store that was replaced by an old copy also has an old generation. The FROZEN error explains that case better.
  fence.refuseIfFrozen();
  throw olderGeneration('this node');
}

/** Sends the answer's headers, and returns the generation in them. After that, gRPC does not retry the call. */
export function tellGeneration(
  { node }: Gateway,
  call: Pick<ServerUnaryCall<unknown, unknown>, 'sendMetadata'>,
): number {
  const { generation } = node.fence.cluster.record;
  const headers = new Metadata();
  headers.set(GENERATION_HEADER, `${generation}`);
  call.sendMetadata(headers);
  return generation;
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
      (error, response) => {
        if (error) return callback(statusOf(error));
        tellGeneration(gateway, call);
        callback(null, response);
      },
    );
}
