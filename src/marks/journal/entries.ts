import { crc32 } from 'node:zlib';
import { IdmintError } from '../../base/errors';
import { jsonLine } from '../../base/json-line';
import { FORMAT } from '../../store/records';
import type { Cluster } from '../cluster-record';

// A file of the journal has a line for each write to it: a CRC-32, a space, and a JSON list of entries.

/** How far a node's writes to the store have come. Later fields count only if the earlier ones are equal. */
export interface Position {
  readonly generation: number;
  /** A node enrols again for each permit. */
  readonly enrolment: number;
  readonly writes: number;
}

export const comparePositions = (a: Position, b: Position): number =>
  a.generation - b.generation || a.enrolment - b.enrolment || a.writes - b.writes;

/** A node that may have issued IDs, in its latest enrolment. */
export interface KnownNode extends Omit<Position, 'writes'> {
  /** Names its data directory, or its process if it is older. */
  readonly nodeId: string;
  readonly name: string;
  /** It runs idmint 0.1.0, which keeps no journal. */
  readonly older?: boolean;
  /** It has left, and a full copy has all that it wrote. So its journal is not needed. */
  readonly covered?: boolean;
}

/** Of two things that are known about one node, whether the first is the later. */
export const isLater = (a: KnownNode, b: KnownNode | undefined): boolean =>
  !b ||
  (a.generation - b.generation || a.enrolment - b.enrolment || Number(!!a.covered) - Number(!!b.covered)) > 0;

/** A full copy of the store's marks and tables. */
export interface Copy {
  /** It was begun together with the log of this number, and replaces all earlier files. */
  readonly number: number;
  readonly generation: number;
  readonly takenAt: string;
  readonly bytes: number;
  /** What could not be read, if anything. */
  readonly lacks?: string | undefined;
}

/** `data` is always a record as the store holds it. */
export type JournalEntry =
  /** Begins each log. */
  | { readonly type: 'opened'; readonly format: number; readonly bootId?: string | undefined }
  /** Ends the log of a process that stopped cleanly. */
  | { readonly type: 'closed' }
  | ({ readonly type: 'cluster' } & Cluster)
  | ({ readonly type: 'position' } & Position)
  | ({ readonly type: 'node' } & KnownNode)
  /** `serial` is the catalogue's. With the generation, it tells which of two definitions is the later. */
  | {
      readonly type: 'keyspace';
      readonly name: string;
      readonly data: string;
      readonly generation: number;
      readonly serial: number;
    }
  /**
   * This node has moved a mark. With `from`, it has reserved the span from there up.
   * With `unused`, it has given all back, down to another node's span. That node may then give back further.
   */
  | {
      readonly type: 'moved';
      readonly path: string;
      readonly data: string;
      readonly from?: string;
      readonly unused?: boolean;
    }
  /** A mark whose value may be another node's. */
  | { readonly type: 'mark'; readonly path: string; readonly data: string }
  /** Rows of a table. With `revision`, they are a round of this node. */
  | { readonly type: 'rows'; readonly table: string; readonly rows: string; readonly revision?: number }
  /** A table's head, for its summary and its tail. */
  | { readonly type: 'head'; readonly table: string; readonly data: string }
  /** The journal may lack some of this node's writes, until the next full copy. */
  | { readonly type: 'gap'; readonly reason: string }
  /** Stands for a line that cannot be read. It is never written to a file. */
  | { readonly type: 'damage' }
  | ({ readonly type: 'copy' } & Copy);

export type EntryOf<Type extends JournalEntry['type']> = Extract<JournalEntry, { type: Type }>;

export function lineOf(entries: readonly JournalEntry[]): string {
  const json = jsonLine(JSON.stringify(entries));
  return `${crc32(json)} ${json}`;
}

/** Nothing if the line is damaged. It may be given with or without its end. */
export function entriesOf(line: string): JournalEntry[] | undefined {
  const space = line.indexOf(' ');
  const json = `${line.slice(space + 1).trimEnd()}\n`;
  if (line.slice(0, space) !== `${crc32(json)}`) return undefined;
  const entries = JSON.parse(json) as JournalEntry[];
  const [first] = entries;
  if (first?.type === 'opened' && first.format > FORMAT) {
    throw new IdmintError(
      'NEWER_FORMAT',
      `the journal has format ${first.format}, and this idmint reads up to ${FORMAT}; upgrade idmint`,
    );
  }
  return entries;
}
