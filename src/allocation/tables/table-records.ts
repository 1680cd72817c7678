import { z } from 'zod';
import { basesShape } from '../../formats/bases';
import type { Definition } from '../../formats/definition';
import { markShape, NEW_MARK } from '../../marks/mark-record';
import { PATHS } from '../../store/paths';
import { put, putEmpty, withFormat2 } from '../../store/records';
import type { Operation } from '../../store/store';
import { END_OF_KEYS } from './rows';

export const summaryShape = z.object({
  scopes: z.number(),
  receiptBytes: z.number(),
  /** The used periods that are still open, oldest first. */
  periods: z.array(z.number()),
  firstOpenPeriod: z.number(),
  /** Where a scope starts in a period that it has no count for. */
  bases: basesShape,
  /** The `eraOf` of the newest keyspace that has written. The keyspaces that it continues may no longer write. */
  era: z.number().optional(),
});
/** The totals and shared state of a keyspace's scopes. It changes in the same write as their rows. */
export type Summary = z.infer<typeof summaryShape>;

export const rowsText = z
  .string()
  .refine(
    (text) =>
      text === '' ||
      (text.endsWith('\n') && text.lastIndexOf('\t') > text.lastIndexOf('\n', text.length - 2)),
  );

/** A mark whose value is the number of the next log entry. Its `tail` has the changes that are too few for an entry. */
export const headRecord = withFormat2(
  markShape
    .pick({ value: true, revision: true, token: true })
    .extend({ tail: rowsText, summary: summaryShape }),
);
export type Head = z.infer<typeof headRecord>;

export const entryRecord = withFormat2(z.object({ rows: rowsText }));
/** The pages hold all that came before the entry `first`. Every write to a page is conditional on this record. */
export const foldRecord = withFormat2(z.object({ first: z.number() }));
/** The rows from the key in the page's name up to, but without, `end`. */
export const pageRecord = withFormat2(z.object({ rows: rowsText, end: z.string() }));

const PAGE_PREFIX = 'from-';

export const pagePath = (table: string, start: string): string =>
  PATHS.page(table, PAGE_PREFIX + Buffer.from(start).toString('base64url'));

export const startOfPage = (child: string): string =>
  Buffer.from(child.slice(PAGE_PREFIX.length), 'base64url').toString();

type Beginning = Pick<Definition, 'starts' | 'firstOpenPeriod'>;

export function firstSummary({ starts = [], firstOpenPeriod = 0 }: Beginning = {}): Summary {
  return { scopes: 0, receiptBytes: 0, periods: [], firstOpenPeriod, bases: starts };
}

export function tableCreation(name: string, beginning?: Beginning): Operation[] {
  const summary = firstSummary(beginning);
  return [
    put(headRecord, PATHS.table(name), { ...NEW_MARK, tail: '', summary }),
    putEmpty(PATHS.log(name)),
    put(foldRecord, PATHS.pages(name), { first: 0 }),
    put(pageRecord, pagePath(name, ''), { rows: '', end: END_OF_KEYS }),
  ];
}
