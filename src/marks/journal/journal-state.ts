import { decode } from '../../store/records';
import type { Cluster } from '../cluster-record';
import { markRecord } from '../mark-record';
import { type Copy, type EntryOf, isLater, type JournalEntry, type Position } from './entries';

/** All of a journal that a node keeps in memory. Rows of tables, and the marks of other nodes, are only on disk. */
export class JournalState {
  cluster?: Cluster;
  /** This node's last confirmed write. */
  position?: Position;
  /** By ID. This node is among them. */
  readonly nodes = new Map<string, EntryOf<'node'>>();
  readonly keyspaces = new Map<string, EntryOf<'keyspace'>>();
  /** By path: how this node last moved each mark in this generation. */
  readonly moves = new Map<string, EntryOf<'moved'>>();
  /** By table: this node's last round in this generation. */
  readonly revisions = new Map<string, number>();
  copy?: Copy;
  /** Why the journal may lack some of this node's writes. */
  gap?: string;

  apply(entry: JournalEntry): void {
    switch (entry.type) {
      case 'moved':
        this.moves.set(entry.path, entry);
        return;
      case 'rows':
        if (entry.revision !== undefined) this.revisions.set(entry.table, entry.revision);
        return;
      case 'position':
        this.position = entry;
        return;
      case 'cluster':
        if (entry.record.generation !== this.cluster?.record.generation) {
          this.moves.clear();
          this.revisions.clear();
        }
        this.cluster = entry;
        return;
      case 'node':
        if (isLater(entry, this.nodes.get(entry.nodeId))) this.nodes.set(entry.nodeId, entry);
        return;
      case 'keyspace':
        this.keyspaces.set(entry.name, entry);
        return;
      case 'gap':
        this.gap = entry.reason;
        return;
      case 'copy':
        this.copy = entry;
        this.gap = undefined;
    }
  }

  /** The revision and the value that the store's mark must have reached, if this node has moved it. */
  leastOf(path: string): { revision: number; value: bigint } | undefined {
    const moved = this.moves.get(path);
    if (!moved) return undefined;
    const { revision, value } = decode(markRecord, 'the journal', moved.data);
    return { revision, value: moved.unused ? 0n : value };
  }

  /** The entries that make this state again. */
  snapshot(): JournalEntry[] {
    const { cluster, position, copy, gap } = this;
    const entries: (JournalEntry | undefined)[] = [
      cluster && { type: 'cluster', ...cluster },
      position && { type: 'position', ...position },
      copy && { type: 'copy', ...copy },
      gap === undefined ? undefined : { type: 'gap', reason: gap },
      ...this.nodes.values(),
      ...this.keyspaces.values(),
      ...this.moves.values(),
      ...Array.from(
        this.revisions,
        ([table, revision]) => ({ type: 'rows', table, rows: '', revision }) as const,
      ),
    ];
    return entries.filter((entry) => entry !== undefined);
  }
}
