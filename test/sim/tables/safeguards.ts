import type { Safeguard } from '../safeguards';

const TABLE = 'allocation/tables/table.ts';
const VIEW = 'allocation/tables/table-view.ts';
const FOLD = 'allocation/tables/fold.ts';
const SERIES = 'allocation/scopes/series.ts';
const EXPIRY = 'allocation/scopes/expiry.ts';

const DUPLICATE = /^duplicate/;
/** A row that is lost or out of date shows in whichever call reads it first. */
const WRONG_ROW = /^(duplicate|strict order|key|current|ledger|backup)/;
const FORGOTTEN = /^key|^ledger: .* lost the receipt/;

const READ_FOLD = 'const fold = await requireRecord(store, foldRecord, PATHS.pages(name));';
const READ_HEAD = 'const head = await requireRecord(store, headRecord, PATHS.table(name));';

/**
 * The safeguards of scopes, receipts and closed periods, which the runs with tables check.
 * Two more have unit tests: a missing page matters only in a damaged store, and a page that has grown only to a scan
 * that meets it at a rare moment.
 */
export const TABLE_SAFEGUARDS: Safeguard[] = [
  {
    name: 'a round is appended only on condition of the head that it was planned on',
    file: TABLE,
    find: 'put(headRecord, path, head, version)',
    replace: 'put(headRecord, path, head, (await this.parts.store.read(path)).version)',
    breaks: DUPLICATE,
  },
  {
    name: 'a round that changes nothing still checks the head',
    file: TABLE,
    find: "{ type: 'check', path, version }",
    replace: "{ type: 'check', path }",
    breaks: /^current/,
  },
  {
    name: 'a round whose outcome is unknown fails',
    file: TABLE,
    find: 'const outcomes = await fence.commit(view.permit, operations, entries);',
    replace:
      'const outcomes = await fence.commit(view.permit, operations, entries).catch(() => [{ version: version + 1 }]);',
    breaks: WRONG_ROW,
  },
  {
    name: 'a step sees the counts of the steps before it in its round',
    file: 'allocation/tables/draft.ts',
    find: 'row?.inDraft ?',
    replace: "row?.inDraft && key[0] !== 'c' ?",
    breaks: DUPLICATE,
  },
  {
    name: "a cached row follows other nodes' writes",
    file: VIEW,
    find: 'this.change(row, value);',
    replace: 'if (row.cachedBytes === 0) this.change(row, value); else return;',
    breaks: WRONG_ROW,
  },
  {
    name: 'a scan first reads the log to its end',
    file: TABLE,
    find: 'this.behind = true; return this.retrying',
    replace: 'return this.retrying',
    breaks: /^(ledger|backup)/,
  },
  {
    name: "a scan first waits until the store's server has caught up",
    file: TABLE,
    find: "await this.parts.store.commit([{ type: 'check', path: PATHS.keyspaces }]);",
    replace: '',
    breaks: /^(ledger|backup)/,
  },
  {
    name: 'reading ahead cannot keep a scan from the page that it needs',
    file: TABLE,
    find: '; ; ahead = 1)',
    replace: '; ; )',
    breaks: /^stall/,
  },
  {
    name: 'the fold record is read before the head',
    file: VIEW,
    find: `${READ_FOLD} ${READ_HEAD}`,
    replace: `${READ_HEAD} ${READ_FOLD}`,
    breaks: /^wrong refusal: .* is gone|^(ledger|backup)/,
  },
  {
    name: 'a missing log entry is not taken for an empty one',
    file: VIEW,
    find: '?? this.explainMissing(path);',
    replace: "?? { record: { rows: '' } };",
    breaks: WRONG_ROW,
  },
  {
    name: 'a page that has been split stands only for the keys up to its end',
    file: VIEW,
    find: 'if (record.end < end) this.index.split(page, [record.end]);',
    replace: '',
    breaks: WRONG_ROW,
  },
  {
    name: 'a fold writes only on condition of the fold record',
    file: FOLD,
    find: '{ first }, view.fold.version)',
    replace: '{ first }, (await this.parts.store.read(PATHS.pages(view.name))).version)',
    breaks: /^wrong refusal: .* is gone|^(duplicate|strict order|key|current|ledger|backup)/,
  },
  {
    name: 'log entries are removed only after their pages are written',
    file: FOLD,
    find: 'const upTo = Number(view.head.record.value);',
    replace: `const upTo = Number(view.head.record.value);
      for (let { first } = view.fold.record; this.whole && first < upTo; first++)
        await this.commit([{ type: 'remove', path: PATHS.logEntry(view.name, first) }], first + 1);`,
    breaks: WRONG_ROW,
  },
  {
    name: 'a fold removes only the entries that were there when it began',
    file: FOLD,
    find: 'for (let { first } = view.fold.record; first < upTo; )',
    replace: 'for (let { first } = view.fold.record, upTo = Number(view.head.record.value); first < upTo; )',
    breaks: WRONG_ROW,
  },
  {
    name: 'a split that takes several transactions keeps the rest of its rows in the store',
    file: FOLD,
    find: 'rows: oldRows.slice(seek(oldRows, next.start))',
    replace: "rows: ''",
    breaks: WRONG_ROW,
  },
  {
    name: 'the cache does not drop a page that is not written yet',
    file: FOLD,
    find: 'memory.uncache(page); crowded.delete(page);',
    replace: 'crowded.delete(page);',
    breaks: /^crash|^(duplicate|strict order|key|current|ledger|backup)/,
  },
  {
    name: 'the changes to a page that is removed go to the page before it',
    file: 'allocation/tables/page-index.ts',
    find: 'this.list.splice(at, 1); this.dealOut(page);',
    replace: 'this.list.splice(at, 1);',
    breaks: WRONG_ROW,
  },
  {
    name: "a key's receipt is looked up before anything is drawn",
    file: SERIES,
    find: 'if (values[1]) return this.repeat(parseReceipt(values[1]));',
    replace: '',
    breaks: /^key/,
  },
  {
    name: 'two calls with one key in the same round share a receipt',
    file: 'allocation/tables/draft.ts',
    find: 'row?.inDraft ?',
    replace: "row?.inDraft && key[0] !== 'k' ?",
    breaks: /^key/,
  },
  {
    name: 'a receipt goes into the same write as its count',
    file: SERIES,
    find: 'addEntry(draft, entry);',
    replace: 'series.table.run({ keys: [], apply: (next) => addEntry(next, entry) }).catch(() => {});',
    breaks: /^(key|ledger)/,
  },
  {
    name: 'an advance records its jump',
    file: SERIES,
    find: "recordJump(draft, series, { scope, period, day, from, to: used, jump: 'advance', caller });",
    replace: '',
    breaks: /^(ledger|backup)/,
  },
  {
    name: 'an advance never moves a scope back',
    file: SERIES,
    find: 'if (used <= from) return;',
    replace: '',
    breaks: DUPLICATE,
  },
  {
    name: 'a backup reads the counts before the ledger',
    file: 'recovery/read-state.ts',
    find: '[COUNT_ROWS, ENTRY_ROWS]',
    replace: '[ENTRY_ROWS, COUNT_ROWS]',
    breaks: /^backup/,
  },
  {
    name: "a receipt's age counts from the later of the two clocks",
    file: EXPIRY,
    find: 'entry.timeMs + entry.skewMs',
    replace: 'entry.timeMs',
    breaks: FORGOTTEN,
  },
  {
    name: "a receipt's age counts up to the earlier of the two clocks",
    file: EXPIRY,
    find: 'time.safeMs()',
    replace: 'time.latestMs()',
    breaks: FORGOTTEN,
  },
  {
    name: 'a scope does not start a closed period afresh',
    file: SERIES,
    find: 'if (!isOpen(summary, dating)) throw closedPeriod(settings.name, dating);',
    replace: '',
    breaks: DUPLICATE,
  },
  {
    name: 'the mark of a closed period is not made again',
    file: 'allocation/counters/periods.ts',
    find: 'if (opening.period < (own.record.firstOpenPeriod ?? 0)) throw closedPeriod(this.keyspace, opening);',
    replace: '',
    breaks: /^(duplicate|falling IDs)/,
  },
];
