import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { parseAddress } from '../../base/address';
import { IdmintError } from '../../base/errors';
import { type Caller, tokenOf } from '../access/access';
import { certificateOf } from '../access/client-certificate';
import { isLoopback } from '../access/loopback';
import type { Recipient } from '../budgets/answer-budget';
import type { Gateway } from '../gateway';

/** A client that never reads would otherwise hold an answer's memory for good. */
const STALLED_MS = 60_000;

/** Checking a host costs more than issuing an ID, and it is nearly always the same one. */
let lastLocalHost: string | undefined;

export function httpCallerOf({ node, access }: Gateway, request: IncomingMessage): Caller {
  const { host = 'localhost', origin, authorization } = request.headers;
  node.lifecycle.refuseUnlessRunning();
  // Refuse other sites' pages. A browser names the page's origin in every POST, and would add a remembered password.
  if (origin !== undefined && origin.replace(/^https?:\/\//, '') !== host) {
    throw new IdmintError(
      'NOT_ALLOWED',
      'web pages from other sites may not call this server; call it from your backend',
    );
  }
  // This stops DNS rebinding: a page can make its own site's name resolve to 127.0.0.1.
  if (access.local && host !== lastLocalHost) {
    if (!isLoopback(parseAddress(host, 80).host)) {
      throw new IdmintError(
        'NOT_ALLOWED',
        'this server listens on loopback, so the Host header must be localhost or a loopback address',
      );
    }
    lastLocalHost = host;
  }
  const certificate = certificateOf(request.socket as TLSSocket);
  access.requireCertificate(certificate);
  return access.identify(tokenOf(authorization), () => certificate);
}

export function httpRecipientOf(request: IncomingMessage): Recipient {
  request.socket.setTimeout(STALLED_MS);
  // A request whose body nobody reads closes once its answer is written, or its connection is lost.
  const onDone = (action: () => void): void => {
    if (request.closed) action();
    else request.once('close', action);
  };
  return { connection: request.socket, onDone, asText: true };
}
