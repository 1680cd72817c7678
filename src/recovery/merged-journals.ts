import { COUNT_ROWS, type HighestCounts, noteHighest } from '../allocation/scopes/counts';
import { mergeSummary } from '../allocation/scopes/restore-steps';
import { forEachRow } from '../allocation/tables/rows';
import { firstSummary, headRecord, type Summary } from '../allocation/tables/table-records';
import { max } from '../base/spans';
import { higherBases } from '../formats/bases';
import type { Definition } from '../formats/definition';
import { DEFINITION_RULES } from '../kinds/definitions';
import type { EntryOf, JournalEntry } from '../marks/journal/entries';
import { JournalState } from '../marks/journal/journal-state';
import { type MarkRecord, markRecord } from '../marks/mark-record';
import { PATHS } from '../store/paths';
import { decode } from '../store/records';
import { type Backup, type SavedMark, type SavedTables, savedMarkOf, tablesOf } from './backup';
import { rowsOf } from './journal-rows';
import { chooseNamesakes, isUsedIn } from './namesakes';
import { Overlaps } from './overlaps';
import { mergeOwn } from './restore-keyspaces';

const WHAT = 'a journal';

/** One journal, after it has been read. */
export interface ReadJournal {
  readonly state: JournalState;
  readonly damaged: boolean;
}

/** What several journals say together: the highest of every mark, and the latest of every definition. */
export class MergedJournals {
  readonly overlaps = new Overlaps();
  private readonly marks = new Map<string, SavedMark>();
  private readonly definitions = new Map<string, EntryOf<'keyspace'>[]>();
  private readonly summaries = new Map<string, Summary>();
  private readonly highest = new Map<string, HighestCounts>();

  /** @param node what to call the journal's node in a report */
  async add(node: string, journal: AsyncIterable<readonly JournalEntry[]>): Promise<ReadJournal> {
    const state = new JournalState();
    let damaged = false;
    // Only a node's last move of a mark counts, since it may have given back. A new generation forgets the moves.
    const keepMoves = (): void => {
      for (const { path, data } of state.moves.values()) this.raise(path, decode(markRecord, WHAT, data));
    };
    for await (const entries of journal) {
      for (const entry of entries) {
        if (entry.type === 'damage') damaged = true;
        if (entry.type === 'cluster' && entry.record.generation !== state.cluster?.record.generation)
          keepMoves();
        state.apply(entry);
        this.take(node, state.cluster?.record.generation ?? 0, entry);
      }
    }
    keepMoves();
    for (const entry of state.keyspaces.values())
      this.definitions.set(entry.name, [...(this.definitions.get(entry.name) ?? []), entry]);
    return { state, damaged };
  }

  /** All of it as a backup has it. A keyspace that no journal has a mark or a table of was never used. */
  toBackup(rows: SavedTables['rows']): Pick<Backup, 'keyspaces' | 'marks' | 'tables'> {
    const isUsed = isUsedIn(Object.fromEntries(this.marks), (table) =>
      Boolean(this.highest.get(table)?.size),
    );
    const keyspaces = Array.from(this.definitions.values(), (entries) => latestOf(entries, isUsed));
    for (const definition of keyspaces) {
      const [first] = DEFINITION_RULES.counterCreation(definition);
      if (first && 'data' in first) this.raise(first.path, decode(markRecord, WHAT, first.data));
    }
    const ends = Array.from(tablesOf(keyspaces), ([name, definition]) => {
      const summary = this.summaries.get(name) ?? firstSummary(definition);
      return [name, { summary, highest: this.highest.get(name) ?? new Map() }] as const;
    });
    return { keyspaces, marks: Object.fromEntries(this.marks), tables: { ends: new Map(ends), rows } };
  }

  private take(node: string, generation: number, entry: JournalEntry): void {
    if (entry.type === 'mark') this.raise(entry.path, decode(markRecord, WHAT, entry.data));
    if (entry.type === 'moved') {
      const { value } = JSON.parse(entry.data) as { value: string };
      this.overlaps.note(
        node,
        generation,
        entry.path,
        entry.from === undefined ? undefined : BigInt(entry.from),
        BigInt(value),
      );
    }
    if (entry.type !== 'rows' && entry.type !== 'head') return;
    const { table } = entry;
    const highest = this.highest.get(table) ?? new Map();
    this.highest.set(table, highest);
    forEachRow(rowsOf(entry, [COUNT_ROWS]), (key, row) => noteHighest(highest, key, row));
    if (entry.type === 'head') {
      const summary = this.summaries.get(table) ?? firstSummary();
      mergeSummary(summary, decode(headRecord, WHAT, entry.data).summary);
      this.summaries.set(table, summary);
    } else if (entry.revision !== undefined) {
      this.overlaps.note(
        node,
        generation,
        PATHS.table(table),
        BigInt(entry.revision - 1),
        BigInt(entry.revision),
      );
    }
  }

  private raise(path: string, record: MarkRecord): void {
    const known = this.marks.get(path);
    const bases = higherBases(known?.bases, record.bases);
    this.marks.set(path, {
      ...(known && known.value >= record.value ? known : { ...savedMarkOf(record), holders: record.holders }),
      floor: max(known?.floor ?? 0n, record.floor ?? 0n),
      firstOpenPeriod: Math.max(known?.firstOpenPeriod ?? 0, record.firstOpenPeriod ?? 0) || undefined,
      bases: bases.length > 0 ? bases : undefined,
    });
  }
}

function latestOf(
  entries: readonly EntryOf<'keyspace'>[],
  isUsed: (earlier: Definition) => boolean,
): Definition {
  const latestFirst = entries.toSorted((a, b) => b.generation - a.generation || b.serial - a.serial);
  const current = new Set(
    latestFirst.filter(({ generation }) => generation === latestFirst[0]?.generation).map(({ data }) => data),
  );
  const definitions = [...new Set(latestFirst.map(({ data }) => data))].flatMap((data) => {
    const definition = decode(DEFINITION_RULES.record, WHAT, data);
    // A restore has undone a delete if the name was seen again in a later generation.
    return definition.deleted && !current.has(data) ? [] : definition;
  });
  return chooseNamesakes(definitions, isUsed).reduce(mergeOwn);
}
