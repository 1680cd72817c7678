import type { IncomingMessage } from 'node:http';
import { TLSSocket } from 'node:tls';
import { DEFAULT_KEYSPACE } from '../../../base/limits';
import type { Gateway } from '../../gateway';
import { html, type Markup } from '../markup';

/** Commands that a newcomer can paste, for the address at which the browser has reached this node. */
export function firstIdBox({ node, access }: Gateway, { headers, socket }: IncomingMessage): Markup | false {
  if (node.fence.frozen) return false;
  const curl = [
    'curl -X POST',
    headers.authorization !== undefined && '-H "Authorization: Bearer $IDMINT_TOKEN"',
    access.mutualTls && '--cert client.crt --key client.key',
  ].filter(Boolean);
  const origin = `${socket instanceof TLSSocket ? 'https' : 'http'}://${headers.host ?? 'localhost'}`;
  const draw = (keyspace: string): string => `${curl.join(' ')} ${origin}/v1/keyspaces/${keyspace}/ids`;
  const names = new Map(node.catalogue.all().map(({ settings, retired }) => [settings.name, !retired]));
  let example = 'example';
  for (let number = 2; names.has(example); number++) example = `example-${number}`;
  const token = html`<p>Set <code>IDMINT_TOKEN</code> to a token with the right <code>issue</code>.
To make a keyspace, it also needs <code>create</code> or <code>admin</code>.</p>`;
  const fromDefault = html`<p>The keyspace <code>${DEFAULT_KEYSPACE}</code> is there from the start:</p>
<pre>${draw(DEFAULT_KEYSPACE)}</pre>`;
  return html`<section id="first-id" class="prose"><h2>Get an ID</h2>
${headers.authorization !== undefined && token}
${names.get(DEFAULT_KEYSPACE) && fromDefault}
<p>For the numbers 1, 2, 3 and so on, make a sequence and draw from it:</p>
<pre>idmint keyspace create ${example} --kind sequence --server ${node.membership.self.address}
${draw(example)}</pre>
</section>`;
}
