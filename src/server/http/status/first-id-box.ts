import type { IncomingMessage } from 'node:http';
import { TLSSocket } from 'node:tls';
import { DEFAULT_KEYSPACE } from '../../../base/limits';
import type { Gateway } from '../../gateway';
import { html, type Markup } from '../markup';

/** Commands that a newcomer can paste, for the address at which the browser has reached this node. */
export function firstIdBox({ node, access }: Gateway, { headers, socket }: IncomingMessage): Markup | false {
  if (node.fence.frozen) return false;
  const hasToken = headers.authorization !== undefined;
  const tls = socket instanceof TLSSocket;
  const certificate = access.mutualTls ? ' --cert client.crt --key client.key' : '';
  const curl = `curl -X POST${hasToken ? ' -H "Authorization: Bearer $IDMINT_TOKEN"' : ''}${certificate}`;
  const server = `--server ${node.membership.self.address}${tls ? ' --tls' : ''}${certificate}`;
  const origin = `${tls ? 'https' : 'http'}://${headers.host ?? 'localhost'}`;
  const draw = (keyspace: string): string => `${curl} ${origin}/v1/keyspaces/${keyspace}/ids`;
  const names = new Map(node.catalogue.all().map(({ settings, retired }) => [settings.name, !retired]));
  let example = 'example';
  for (let number = 2; names.has(example); number++) example = `example-${number}`;
  const token = html`<p>Set <code>IDMINT_TOKEN</code> to a token with the right <code>issue</code>.
To make a keyspace, it also needs <code>create</code> or <code>admin</code>.</p>`;
  const fromDefault = html`<p>The keyspace <code>${DEFAULT_KEYSPACE}</code> is there from the start:</p>
<pre>${draw(DEFAULT_KEYSPACE)}</pre>`;
  return html`<section id="first-id" class="prose"><h2>Get an ID</h2>
${hasToken && token}
${names.get(DEFAULT_KEYSPACE) && fromDefault}
<p>For the numbers 1, 2, 3 and so on, make a sequence and draw from it:</p>
<pre>idmint keyspace create ${example} --kind sequence ${server}
${draw(example)}</pre>
</section>`;
}
