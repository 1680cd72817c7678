import { parse } from 'papaparse';
import { about, IdmintError, quote } from '../base/errors';
import { MAX_ID } from '../base/limits';
import { checkScope, parseInt63 } from './values';

export interface ScopeRow {
  readonly scope: string;
  /** The last number that the scope has used, in decimal. */
  readonly past: string;
}

const refusal = (message: string): IdmintError => new IdmintError('INVALID_REQUEST', message);

/**
 * Reads rows of a scope and its last number, and returns them in the order of the scopes.
 * The first row is a header if its second column has words and no digit.
 */
export function parseScopeCsv(text: string): { header?: string; rows: ScopeRow[] } {
  const rows: ScopeRow[] = [];
  let header: string | undefined;
  let count = 0;
  // Files that were joined may have several kinds of line end, and the parser takes only one.
  parse<string[]>(text.replace(/\r\n?/g, '\n'), {
    // The first wins a tie. With the comma first, "acme;41,00" would be the scope "acme;41" at 0.
    delimitersToGuess: ['\t', ';', ','],
    skipEmptyLines: 'greedy',
    step: ({ data: cells, errors }) =>
      about(`row ${++count}`, () => {
        const badQuotes = errors.find(({ type }) => type === 'Quotes');
        if (badQuotes) throw refusal(badQuotes.message.toLowerCase());
        if (count === 1 && isTitle(cells[1] ?? '')) header = cells.join(', ');
        else rows.push(rowOf(cells));
      }),
  });
  if (rows.length === 0) throw refusal('it has no row with a scope and its last number');
  return { header, rows: withoutRepeats(rows) };
}

/** What exports put in place of a number. Skipping such a row would leave its scope to count from 1 again. */
const NO_NUMBER = /^\s*(null|none|nan|n\/?a|\\n|#[a-z/]+[!?]?)\s*$/i;

const isTitle = (cell: string): boolean => /^\D*\p{L}\D*$/u.test(cell) && !NO_NUMBER.test(cell);

function rowOf(cells: readonly string[]): ScopeRow {
  const [scope = '', number, ...rest] = cells;
  if (number === undefined || rest.some((cell) => cell.trim() !== '')) {
    throw refusal(
      `${quote(cells.join(' | '))} must have two columns, a scope and its last number, with a comma, a semicolon or a tab between them`,
    );
  }
  checkScope(scope);
  // Advancing " acme" in place of "acme" would leave the real scope to count from 1 again.
  if (scope !== scope.trim())
    throw refusal(
      `the scope ${quote(scope)} begins or ends with a space; if that is meant, advance it with --scope`,
    );
  const past = number.trim();
  if (parseInt63(past) === undefined)
    throw refusal(
      `the last number of ${quote(scope)} must be plain digits, from 0 to ${MAX_ID}, not ${quote(number)}`,
    );
  return { scope, past };
}

/**
 * Sorts the rows, which also keeps a long import to a few pages at a time. A repeated scope keeps its highest
 * number.
 */
function withoutRepeats(rows: ScopeRow[]): ScopeRow[] {
  rows.sort((a, b) =>
    a.scope < b.scope ? -1 : a.scope > b.scope ? 1 : Number(BigInt(b.past) - BigInt(a.past)),
  );
  return rows.filter(({ scope }, i) => scope !== rows[i - 1]?.scope);
}
