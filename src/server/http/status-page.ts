import type { IncomingMessage } from 'node:http';
import { messageOf } from '../../base/errors';
import { DEFAULT_KEYSPACE } from '../../base/limits';
import type { DecodedId } from '../../formats/decoded';
import { type StatusTable, type StatusView, viewOf } from '../../monitoring/status-view';
import type { Member__Output } from '../../protocol/generated/idmint/v1/Member';
import { authorizeStatus } from '../access/access';
import type { Gateway } from '../gateway';
import { httpCallerOf, httpRecipientOf } from './http-caller';
import { html, Markup } from './markup';
import type { Reply } from './replies';
import { COLOURS, CONTENT_SECURITY_POLICY, SCRIPT, STYLE } from './status-assets';

const HEADERS = [
  ['content-security-policy', CONTENT_SECURITY_POLICY],
  ['x-content-type-options', 'nosniff'],
  ['referrer-policy', 'no-referrer'],
].flat();
/** The gap between two arcs, in hundredths of the ring. */
const ARC_GAP = 0.6;

/** The page is read-only, and is open to the same callers as `GetStatus`. */
export async function statusPage(gateway: Gateway, request: IncomingMessage, query: string): Promise<Reply> {
  const caller = httpCallerOf(gateway, request);
  authorizeStatus(caller);
  const parameters = new URLSearchParams(query);
  const id = parameters.get('id')?.trim() ?? '';
  const keyspace = parameters.get('keyspace')?.trim() ?? '';
  const [status, decoded] = await Promise.all([
    gateway.overview(httpRecipientOf(request), () => gateway.inspector.status()),
    id && gateway.decode(caller, keyspace || DEFAULT_KEYSPACE, id).then(fieldsOf, refusalOf),
  ]);
  const view = viewOf(status, gateway.node.time.safeMs());
  const page = html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>idmint ${view.title}</title>
<link rel="icon" href="data:,">
<style>${new Markup(STYLE)}</style>
<main>
<p id="stale" class="notice bad" role="alert" hidden>This node no longer answers. The figures below are its last.</p>
<div id="live">${overviewOf(view, status.members)}</div>
<section id="decode">
  <h2>Decode an ID</h2>
  <form action="#decode" autocomplete="off" spellcheck="false">
    <label>ID <input name="id" value="${id}" required></label>
    <label>Keyspace <input name="keyspace" value="${keyspace}" placeholder="${DEFAULT_KEYSPACE}" list="names"></label>
    <button>Decode</button>
  </form>
  <datalist id="names">${status.keyspaces.map(({ spec }) => html`<option value="${spec?.name}">`)}</datalist>
  ${decoded}
</section>
</main>
<script>${new Markup(SCRIPT)}</script>
</html>
`;
  return { type: 'text/html; charset=utf-8', body: page.source, headers: HEADERS };
}

function overviewOf(view: StatusView, members: readonly Member__Output[]): Markup {
  const { title, verdict, problems, figures } = view;
  const swatch = (index: number): Markup =>
    html`<svg class="swatch" viewBox="0 0 2 2" aria-hidden="true"><circle cx="1" cy="1" r="1" fill="${colourOf(index, members.length)}"/></svg>`;
  return html`
<header>
  <h1>idmint</h1>
  <p class="muted">${title}</p>
  <p class="verdict ${problems.length > 0 ? 'bad' : 'good'}">${verdict}</p>
</header>
${problems.length > 0 && html`<ul id="problems" class="notice bad">${problems.map((problem) => html`<li>${problem}</li>`)}</ul>`}
<dl class="figures">${figures.map(termOf)}</dl>
<section id="members">
  <h2>Members and their shares of the ring</h2>
  <div class="beside">${ringOf(members)}${tableOf(view.members, swatch)}</div>
</section>
<section id="keyspaces"><h2>Keyspaces</h2>${tableOf(view.keyspaces)}</section>`;
}

const termOf = ([term, value]: readonly [string, unknown]): Markup =>
  html`<div><dt>${term}</dt><dd>${String(value)}</dd></div>`;

const fieldsOf = (decoded: DecodedId): Markup =>
  html`<dl id="decoded">${Object.entries(decoded)
    .filter(([, value]) => value !== undefined)
    .map(termOf)}</dl>`;

const refusalOf = (error: unknown): Markup => html`<p id="decoded" class="alarming">${messageOf(error)}</p>`;

function tableOf({ columns, rows, note }: StatusTable, badge?: (row: number) => Markup): Markup {
  const alignment = (column: number): string => (columns[column]?.numeric ? 'numeric' : '');
  const head = columns.map(({ title }, i) => html`<th class="${alignment(i)}">${title}</th>`);
  const body = rows.map((cells, row) => {
    const data = cells.map(
      ({ text, alarming }, i) =>
        html`<td class="${alignment(i)}${alarming && ' alarming'}">${i === 0 && badge?.(row)}${text}</td>`,
    );
    return html`<tr>${data}</tr>`;
  });
  return html`<div class="scrolls"><table><thead><tr>${head}</tr></thead><tbody>${body}</tbody></table>
${note && html`<p class="muted">${note}</p>`}</div>`;
}

/** Draws each member's share as one arc, although it consists of thousands of small pieces. */
function ringOf(members: readonly Member__Output[]): Markup {
  let start = 0;
  const arcs = members.map(({ name, share }, i) => {
    const length = share * 100;
    const gap = members.length > 1 ? Math.min(ARC_GAP, length / 4) : 0;
    const offset = -start;
    start += length;
    return html`<circle cx="50" cy="50" r="42" pathLength="100" stroke="${colourOf(i, members.length)}"
  stroke-dasharray="${(length - gap).toFixed(2)} 100" stroke-dashoffset="${offset.toFixed(2)}"><title>${name}</title></circle>`;
  });
  return html`<svg class="ring" viewBox="0 0 100 100" role="img" aria-label="The ring, by each member's share">
<g transform="rotate(-90 50 50)">${arcs}</g>
<text class="count" x="50" y="52">${members.length}</text><text x="50" y="63">${members.length === 1 ? 'member' : 'members'}</text>
</svg>`;
}

/** The last arc touches the first, so it never gets the same colour. */
function colourOf(index: number, count: number): string | undefined {
  const turn = index % COLOURS.length;
  return COLOURS[turn === 0 && index > 0 && index === count - 1 ? 1 : turn];
}
