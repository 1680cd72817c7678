import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { tokenOf } from '../access/access';
import { certificateOf } from '../access/client-certificate';
import type { Gateway } from '../gateway';
import type { Reply } from './replies';

/** Unlike a call, a scrape is answered without a credential, and also while the node starts or stops. */
export async function metricsPage({ access, metrics }: Gateway, request: IncomingMessage): Promise<Reply> {
  const token = tokenOf(request.headers.authorization);
  const mayMonitor = access.mayMonitor(token, certificateOf(request.socket as TLSSocket));
  const registry = mayMonitor ? metrics.registry : metrics.anonymousRegistry;
  return { type: registry.contentType, body: await registry.metrics() };
}
