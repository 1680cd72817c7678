import type { IncomingMessage } from 'node:http';
import type { Definition } from '../../formats/definition';
import { kindText, viewOf } from '../../monitoring/status-view';
import { authorizeStatus } from '../access/access';
import type { Gateway } from '../gateway';
import { httpCallerOf, httpRecipientOf } from './http-caller';
import { html } from './markup';
import type { Reply } from './replies';
import { decodeBox } from './status/decode-box';
import { firstIdBox } from './status/first-id-box';
import { pageOf } from './status/frame';
import { keyspaceList, PAGE_SIZE } from './status/keyspace-list';
import { callersOf, headOf, membersOf } from './status/overview';
import { SIGN_IN } from './status/refusal-page';

/** The page is read-only, and is open to the same callers as `GetStatus`. */
export async function statusPage(gateway: Gateway, request: IncomingMessage, query: string): Promise<Reply> {
  const { node, inspector } = gateway;
  const caller = httpCallerOf(gateway, request);
  authorizeStatus(caller);
  const parameters = new URLSearchParams(query);
  // The browser has a good token now. A reload must not ask for another.
  if (parameters.has(SIGN_IN))
    return { ...pageOf('idmint', html``), status: 303, headers: ['location', './'] };

  const search = parameters.get('search')?.trim() ?? '';
  const includes = matcherOf(search);
  const matches = node.catalogue.all().filter(includes).length;
  const asked = Math.floor(Number(parameters.get('page'))) || 1;
  const page = Math.max(1, Math.min(asked, Math.ceil(matches / PAGE_SIZE)));
  const [status, decoding] = await gateway.overview(httpRecipientOf(request), () =>
    Promise.all([
      inspector.status({ includes, skip: (page - 1) * PAGE_SIZE, most: PAGE_SIZE }),
      decodeBox(gateway, caller, parameters),
    ]),
  );
  const nowMs = node.time.safeMs();
  const view = viewOf(status, nowMs);
  return pageOf(
    `idmint ${view.title}`,
    html`${headOf(view, nowMs)}
${membersOf(view, status.members)}
${keyspaceList(view.keyspaces, { search, page, matches, frozen: node.fence.frozen !== undefined })}
${callersOf(view)}
${decoding}
<datalist id="names" data-live>${status.keyspaces.map(({ spec }) => html`<option value="${spec?.name}">`)}</datalist>
${firstIdBox(gateway, request)}`,
    { live: true },
  );
}

/** Each word must be part of the keyspace's name or kind, in any letter case. */
function matcherOf(search: string): (definition: Definition) => boolean {
  const words = [...new Set(search.toLowerCase().split(/\s+/))];
  return ({ settings, retired = false }) => {
    const text = `${settings.name} ${kindText({ spec: settings, retired })}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
}
