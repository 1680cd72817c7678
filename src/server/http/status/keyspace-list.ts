import { countText } from '../../../base/wording';
import type { StatusTable } from '../../../monitoring/status-view';
import { html, type Markup } from '../markup';
import { tableOf } from './table';

export const PAGE_SIZE = 25;

export interface ListState {
  readonly search: string;
  /** From 1. */
  readonly page: number;
  /** How many keyspaces the search finds, on all pages. */
  readonly matches: number;
  readonly frozen: boolean;
}

export function keyspaceList(table: StatusTable, state: ListState): Markup {
  const { search, frozen } = state;
  const nothing = frozen && !search ? 'This node is frozen, and knows no keyspaces.' : 'No keyspace matches.';
  return html`<section id="keyspaces">
<div class="heading"><h2>Keyspaces</h2>
<form action="#keyspaces" role="search" autocomplete="off" spellcheck="false">
<input id="search" type="search" name="search" value="${search}"
  aria-label="Search" placeholder="Search by name or kind">
</form></div>
<div id="keyspace-list" data-live>${
    table.rows.length > 0
      ? [tableOf('of-keyspace', table), pagerOf(state)]
      : html`<p class="muted">${nothing}</p>`
  }</div>
</section>`;
}

function pagerOf({ search, page, matches }: ListState): Markup | false {
  const last = Math.min(page * PAGE_SIZE, matches);
  const link = (to: number, text: string): Markup =>
    html`<a href="?${`${new URLSearchParams({ search, page: `${to}` })}`}#keyspaces">${text}</a>`;
  return (
    matches > PAGE_SIZE &&
    html`<nav><span class="muted">
${countText((page - 1) * PAGE_SIZE + 1)} to ${countText(last)} of ${countText(matches)}.
Those that need attention come first, and then the busiest.</span>
${page > 1 && link(page - 1, 'Previous')} ${last < matches && link(page + 1, 'Next')}</nav>`
  );
}
