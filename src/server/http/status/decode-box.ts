import { messageOf, quote } from '../../../base/errors';
import { durationText, listText, plural } from '../../../base/wording';
import type { DecodedId } from '../../../formats/decoded';
import { type Findings, IdSearch, type Meaning } from '../../../monitoring/id-search';
import type { Caller } from '../../access/access';
import type { Gateway } from '../../gateway';
import { html, type Markup } from '../markup';
import { termOf } from './table';

const MAX_SHOWN = 5;
const NEEDS_RIGHT = html`<p class="muted">This needs a token that also has the right
<code>issue</code> or <code>admin</code>.</p>`;

/** The form, and the answer for the `id` and the `keyspace` among the page's parameters. */
export async function decodeBox(
  gateway: Gateway,
  caller: Caller,
  parameters: URLSearchParams,
): Promise<Markup> {
  const id = parameters.get('id')?.trim() ?? '';
  const keyspace = parameters.get('keyspace')?.trim() ?? '';
  const mayDecode = caller.rights.includes('admin') || caller.rights.includes('issue');
  const answer = mayDecode && id && (await answerOf(gateway, caller, id, keyspace).catch(refusalOf));
  const form = html`<form action="./" autocomplete="off" spellcheck="false">
<label>ID <input name="id" value="${id}" required></label>
<label>Keyspace (optional) <input name="keyspace" value="${keyspace}" placeholder="try all" list="names"></label>
<button>Decode</button>
</form>`;
  // The focus scrolls the answer into view. With a fragment in its place, the browser would not send an ID twice.
  return html`<section id="decode"><h2>Decode an ID</h2>
${mayDecode ? form : NEEDS_RIGHT}
${answer && html`<div id="decoded" tabindex="-1" autofocus>${answer}</div>`}
</section>`;
}

async function answerOf(gateway: Gateway, caller: Caller, id: string, keyspace: string): Promise<Markup> {
  const { node, inspector } = gateway;
  const search = new IdSearch(node, inspector);
  const nowMs = node.time.safeMs();
  if (!keyspace) return findingsOf(id, await search.inAll(id, caller.rights.includes('admin')), nowMs);
  const decoded = await gateway.decode(caller, keyspace, id);
  const meanings = await search.judge(id, [{ definition: node.catalogue.require(keyspace), decoded }]);
  return html`${meanings.map((meaning) => meaningOf(meaning, nowMs))}`;
}

function findingsOf(id: string, { meanings, typos }: Findings, nowMs: number): Markup {
  const likely = meanings.filter(({ doubt }) => !doubt);
  if (likely.length > 0) {
    const hidden = likely.splice(MAX_SHOWN).flatMap(({ keyspaces }) => keyspaces).length;
    const more = `It also fits ${plural(hidden, 'other keyspace')}. Name one to see what it means there.`;
    return html`${likely.map((meaning) => meaningOf(meaning, nowMs))}
${hidden > 0 && html`<p class="muted">${more}</p>`}`;
  }
  const reasons = [
    ...typos.map(({ keyspace, message }) => `In ${keyspace}, ${message}.`),
    ...meanings.map(({ keyspaces, doubt }) => `In ${listText(keyspaces, MAX_SHOWN)}, ${doubt}.`),
  ];
  const hint = html`For another system's Snowflake ID, run: <code>idmint decode ${id} --layout LAYOUT</code>`;
  return html`<p class="alarming">${quote(id)} is not an ID that any keyspace here has issued.</p>
<ul>${reasons.slice(0, MAX_SHOWN).map((reason) => html`<li>${reason}</li>`)}</ul>
${/^\d{15,}$/.test(id) && html`<p class="muted">${hint}</p>`}`;
}

function meaningOf({ keyspaces, decoded, doubt }: Meaning, nowMs: number): Markup {
  const fields = Object.entries({ ...decoded, time: momentText(decoded, nowMs) });
  return html`<h3>In ${keyspaces.length > 1 ? 'keyspaces' : 'keyspace'} ${listText(keyspaces, MAX_SHOWN)}</h3>
${doubt && html`<p class="alarming">This keyspace has most likely not issued it, because ${doubt}.</p>`}
<dl>${fields.filter(([, value]) => value !== undefined).map(termOf)}</dl>`;
}

/** It keeps the offset, because a code's date is the one in its own zone. */
function momentText({ time: isoTime, counter }: DecodedId, nowMs: number): string | undefined {
  if (isoTime === undefined) return undefined;
  const seconds = (nowMs - Date.parse(isoTime)) / 1000;
  const moment = isoTime.replace('T', ' ').replace(/(?:\.000)?(?:Z|\+00:00|([+-][\d:]{5,}))$/, ' UTC$1');
  // A code with a counter shows only its day, month or year.
  if (counter !== undefined) return `${moment} or later`;
  return `${moment} (${seconds < -1 ? `in ${durationText(-seconds)}` : `${durationText(seconds)} ago`})`;
}

const refusalOf = (error: unknown): Markup => html`<p class="alarming">${messageOf(error)}</p>`;
