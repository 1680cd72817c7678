import { type ServiceError, status } from '@grpc/grpc-js';
import { type ErrorReason, IdmintError, isErrorReason } from '../base/errors';
import type { Refusal } from './generated/idmint/v1/Refusal';
import { REASON_TRAILER } from './headers';

/** For errors that gRPC itself made, and for reasons newer than this client. */
const REASON_OF_STATUS: Partial<Record<status, ErrorReason>> = {
  [status.INVALID_ARGUMENT]: 'INVALID_REQUEST',
  [status.DEADLINE_EXCEEDED]: 'DEADLINE_EXCEEDED',
  [status.RESOURCE_EXHAUSTED]: 'LIMIT_REACHED',
  [status.UNAUTHENTICATED]: 'NO_CREDENTIAL',
  [status.PERMISSION_DENIED]: 'NOT_ALLOWED',
  [status.OUT_OF_RANGE]: 'KEYSPACE_EXHAUSTED',
  [status.UNAVAILABLE]: 'BUSY',
};

export function errorOfRefusal(
  code: status,
  reason: unknown,
  message: string,
  retryAfterMs?: number,
): IdmintError {
  return new IdmintError(isErrorReason(reason) ? reason : (REASON_OF_STATUS[code] ?? 'INTERNAL'), message, {
    retryAfterMs,
  });
}

/** A connection that breaks shows as any of these, depending on the moment. */
const BROKEN = [status.UNAVAILABLE, status.CANCELLED, status.INTERNAL];

export function errorOfStatus(address: string, { code, details, metadata }: ServiceError): IdmintError {
  if (code === status.UNIMPLEMENTED) {
    return new IdmintError(
      'NODE_UNREACHABLE',
      `the server at ${address} is an older idmint, or no idmint at all; upgrade the nodes before their clients`,
    );
  }
  const [reason] = metadata.get(REASON_TRAILER);
  if (reason !== undefined || !BROKEN.includes(code)) return errorOfRefusal(code, reason, details);
  const cause = details
    .replace(/^.*Last error: (Error: )?|\.? Resolution note:.*$/gs, '')
    .replace(/\s+/g, ' ');
  return new IdmintError('NODE_UNREACHABLE', `no idmint server answers at ${address} (${cause.trim()})`);
}

export function refusalOf({ code, reason, message, retryAfterMs }: IdmintError): Refusal {
  return { code: status[code], reason, message, retryAfterMs };
}
