import { NONE, type StatusTable } from '../../../monitoring/status-view';
import { html, type Markup } from '../markup';

/**
 * On a phone each row becomes a card, whose cells show their `data-label`.
 * @param idPrefix with its first cell, it gives each row an ID, by which a refresh finds a row that has moved
 */
export function tableOf(
  idPrefix: string,
  { columns, rows }: StatusTable,
  badge?: (row: number) => Markup,
): Markup {
  const alignment = (column: number): string => (columns[column]?.numeric ? 'numeric' : '');
  const head = columns.map(({ title }, i) => html`<th class="${alignment(i)}">${title}</th>`);
  const body = rows.map((cells, row) => {
    const data = cells.map(({ text, alarming }, i) => {
      const classes = html`${alignment(i)}${alarming && ' alarming'}${text === NONE && ' none'}`;
      return html`<td class="${classes}" data-label="${columns[i]?.title}">${i === 0 && badge?.(row)}${text}</td>`;
    });
    return html`<tr id="${idPrefix}-${cells[0]?.text}">${data}</tr>`;
  });
  return html`<div class="scrolls"><table><thead><tr>${head}</tr></thead><tbody>${body}</tbody></table></div>`;
}

export const termOf = ([term, value]: readonly [string, unknown]): Markup =>
  html`<div><dt>${term}</dt><dd>${String(value)}</dd></div>`;
