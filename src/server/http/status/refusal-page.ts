import type { IncomingMessage } from 'node:http';
import { IdmintError } from '../../../base/errors';
import { html } from '../markup';
import { type Reply, refusal } from '../replies';
import { pageOf } from './frame';
import { REFRESH_HEADER } from './script';

/** With this parameter, the page makes the browser ask for tokens until one opens it. */
export const SIGN_IN = 'sign-in';

/** A refusal of the status page. A person gets a page with a way forward, and a program gets the usual JSON. */
export function refusalPage(error: IdmintError, { headers }: IncomingMessage, query: string): Reply {
  const plain = refusal(error);
  // The usual challenge would open the browser's password box in the middle of a refresh, with no explanation.
  if (headers[REFRESH_HEADER])
    return plain.status === 401 ? { ...plain, headers: ['www-authenticate', 'Bearer'] } : plain;
  if (!headers.accept?.includes('text/html')) return plain;
  const lacksRight = error.code === 'PERMISSION_DENIED' && headers.authorization !== undefined;
  // A browser forgets a password only when it gets a 401 for it.
  const { status, headers: extra = [] } =
    lacksRight && new URLSearchParams(query).has(SIGN_IN)
      ? refusal(new IdmintError('NO_CREDENTIAL', error.message))
      : plain;
  const advice =
    lacksRight || error.code === 'UNAUTHENTICATED'
      ? html`<p>This page needs a token with the right <code>monitor</code> or <code>admin</code>, for all keyspaces.
When the browser asks, give any user name, and the token as the password.</p>
<p><a class="button" href="?${SIGN_IN}">Try another token</a></p>`
      : html`<p><a class="button" href="./">Try again</a></p>`;
  const page = pageOf(
    'idmint',
    html`<header><h1>idmint</h1></header>
<section class="prose"><h2>The status cannot be shown</h2>
<p id="refusal" class="notice bad sentence">${error.message}.</p>${advice}</section>`,
  );
  return { ...page, status, headers: [...(page.headers ?? []), ...extra] };
}
