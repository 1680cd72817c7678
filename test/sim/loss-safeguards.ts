import type { Safeguard } from './safeguards';

/** A table's number that is issued twice may show in its ledger first. */
const REPEAT = /^(duplicate|ledger|overlap)/;
const UNNOTICED = /^loss/;

/** What keeps a wiped store, or an older copy of it, from repeating IDs. */
export const LOSS_SAFEGUARDS: Safeguard[] = [
  {
    name: 'loss: a write is in the journal before its caller hears of it',
    file: 'marks/group-commit.ts',
    find: 'this.permits.journal(entries);',
    replace: 'this.clock.after(250, () => { try { this.permits.journal(entries); } catch {} });',
    breaks: /^(duplicate|ledger|overlap|loss)/,
  },
  {
    name: 'loss: a node that cannot write its journal reserves nothing',
    file: 'marks/journal/journal.ts',
    find: 'return this.fail(error);',
    replace: 'return 0;',
    breaks: /^(duplicate|ledger|overlap|loss|wrong refusal: .*damaged)/,
  },
  {
    name: 'loss: a give-back is journalled before it is sent',
    file: 'marks/mark.ts',
    find: 'if (after.value < record.value)',
    replace: 'if (false)',
    breaks: /^(wrong refusal: .*frozen|stall)/,
  },
  {
    name: "loss: another node's rows are journalled before they are used",
    file: 'allocation/tables/table-view.ts',
    find: 'this.parts.fence.journal?.append(entries);',
    replace: '',
    breaks: /^(duplicate|ledger|key|gap|current)/,
  },
  {
    name: "loss: a node compares its tally with the store's",
    file: 'marks/witness.ts',
    find: 'found && comparePositions(found, said) >= 0',
    replace: 'found',
    breaks: UNNOTICED,
  },
  {
    name: 'loss: a node asks the others before it reserves',
    file: 'marks/witness.ts',
    find: 'await this.parts.greet(tally.node)',
    replace: '[]',
    breaks: UNNOTICED,
  },
  {
    name: 'loss: a recovery refuses while a node is missing',
    file: 'recovery/recover.ts',
    find: 'if (missing.length > 0 && !margins)',
    replace: 'if (false)',
    breaks: REPEAT,
  },
  {
    name: 'loss: a journal counts as missing after a loss of power',
    file: 'marks/journal/journal.ts',
    find: "gap = 'its machine may have lost power';",
    replace: 'gap = undefined;',
    breaks: /^(duplicate|ledger|overlap|wrong refusal: .*frozen)/,
  },
  {
    name: 'loss: a node that has left is forgotten only after a later full copy',
    file: 'recovery/roll-call.ts',
    find: 'let waitMs = ROSTER_POLL_MS;',
    replace: `let waitMs = ROSTER_POLL_MS;
      journal.rememberNodes(absent.flatMap((id) => (nodes.has(id) ? { ...nodes.get(id), covered: true } : [])));`,
    breaks: REPEAT,
  },
  {
    name: 'loss: a recovery takes the highest of all journals',
    file: 'recovery/merged-journals.ts',
    find: 'known && known.value >= record.value',
    replace: 'false',
    breaks: REPEAT,
  },
  {
    name: 'loss: a recovery thaws the store in a new generation',
    file: 'recovery/frozen-store.ts',
    find: 'Math.max(record.generation + 1, storeMs)',
    replace: 'record.generation',
    breaks: /^(stall|loss)/,
  },
  {
    name: 'loss: a restore moves every counter on by its margin',
    file: 'recovery/restore-plan.ts',
    find: 'value: highest + margin,',
    replace: 'value: highest,',
    breaks: /^(duplicate|overlap|stall)/,
  },
  {
    name: 'loss: a restore waits until the timestamps that may have been issued are past',
    file: 'recovery/frozen-store.ts',
    find: '...(!this.isExact && {',
    replace: '...(false && {',
    breaks: REPEAT,
  },
];
