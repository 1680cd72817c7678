import type { ServerResponse } from 'node:http';
import type { ErrorCode, IdmintError } from '../../base/errors';

export const JSON_TYPE = 'application/json';
export const TEXT_TYPE = 'text/plain; charset=utf-8';

export interface Reply {
  readonly status?: number;
  readonly type: string;
  readonly body: string;
  /** Names and values in turn. */
  readonly headers?: readonly string[];
}

const STATUS_OF_CODE: Record<ErrorCode, number> = {
  INVALID_ARGUMENT: 400,
  UNAUTHENTICATED: 401,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  FAILED_PRECONDITION: 409,
  OUT_OF_RANGE: 409,
  RESOURCE_EXHAUSTED: 429,
  CANCELLED: 499,
  INTERNAL: 500,
  DATA_LOSS: 500,
  UNAVAILABLE: 503,
  DEADLINE_EXCEEDED: 504,
};
const HEADERS_OF_CODE: Partial<Record<ErrorCode, string[]>> = {
  UNAUTHENTICATED: ['www-authenticate', 'Basic realm="idmint: any user name, and a token as the password"'],
  UNAVAILABLE: ['retry-after', '1'],
};

export const json = (value: unknown): Reply => ({ type: JSON_TYPE, body: `${JSON.stringify(value)}\n` });
export const text = (body: string, status = 200): Reply => ({ status, type: TEXT_TYPE, body: `${body}\n` });

export function refusal({ code, reason, message, retryAfterMs }: IdmintError): Reply {
  return {
    ...json({ error: { code, reason, message, retryAfterMs } }),
    // The draft standard for the Idempotency-Key header asks for this status.
    status: reason === 'IDEMPOTENCY_KEY_REUSED' ? 422 : STATUS_OF_CODE[code],
    headers: retryAfterMs ? ['retry-after', `${Math.ceil(retryAfterMs / 1000)}`] : HEADERS_OF_CODE[code],
  };
}

export function send(response: ServerResponse, { status = 200, type, body, headers = [] }: Reply): void {
  const length = `${Buffer.byteLength(body)}`;
  // A cached answer would repeat IDs.
  response.writeHead(status, [
    'content-type',
    type,
    'content-length',
    length,
    'cache-control',
    'no-store',
    ...headers,
  ]);
  // `end(body)` would add an empty chunk, and with it a slower way to write.
  response.write(body, () => response.end());
}
