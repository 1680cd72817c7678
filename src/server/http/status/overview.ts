import { timeText } from '../../../base/wording';
import type { StatusView } from '../../../monitoring/status-view';
import type { Member__Output } from '../../../protocol/generated/idmint/v1/Member';
import { html, type Markup } from '../markup';
import { SIGN_IN } from './refusal-page';
import { ringOf, swatchOf } from './ring';
import { tableOf, termOf } from './table';

/** The verdict, the problems and the main figures. The script shows the hidden parts when the page is out of date. */
export function headOf({ title, verdict, problems, figures }: StatusView, nowMs: number): Markup {
  const items = problems.map((problem) => html`<li>${problem}</li>`);
  return html`<header>
  <h1>idmint</h1>
  <p class="muted">${title}</p>
  <p id="updated" class="muted">Updated ${timeText(nowMs)}</p>
  <p id="verdict" class="verdict sentence ${problems.length > 0 ? 'bad' : 'good'}" data-live>${verdict}</p>
  <p id="outdated" class="verdict unsure" hidden>Out of date</p>
</header>
<p id="stale" class="notice unsure" role="alert" hidden><span id="trouble"></span>
<a id="sign-in" href="?${SIGN_IN}" hidden>Try another token</a></p>
<div id="summary" data-live>
${problems.length > 0 && html`<ul id="problems" class="notice bad">${items}</ul>`}
<dl id="figures" class="figures">${figures.map(termOf)}</dl>
</div>`;
}

export function membersOf(view: StatusView, onRing: readonly Member__Output[]): Markup {
  const table = tableOf('of-member', view.members, (row) => swatchOf(row, onRing.length));
  return html`<section id="members" data-live>
  <h2>Members and their shares of the ring</h2>
  <div class="beside">${ringOf(onRing)}${table}</div>
</section>`;
}

export function callersOf({ callers }: StatusView): Markup {
  const nobody = html`<p class="muted">Nobody has got an ID since the nodes started.</p>`;
  return html`<section id="callers" data-live><h2>Busiest callers</h2>
${callers.rows.length > 0 ? tableOf('of-caller', callers) : nobody}
</section>`;
}
