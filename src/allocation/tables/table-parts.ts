import type { Environment } from '../../base/environment';
import { MIB } from '../../base/limits';
import type { WriteFence } from '../../marks/write-fence';
import type { Store } from '../../store/store';
import type { TableMemory } from './table-memory';

/** All are lengths of rows, in characters. The simulation makes them tiny, so that it reaches every case. */
export interface TableSizes {
  /** A longer page is split. */
  readonly page: number;
  /** A longer tail becomes a log entry. */
  readonly tail: number;
  /** A round or a step of a fold writes about this much at most. */
  readonly write: number;
  /** The log is folded once it is as long as the pages, but within these bounds. */
  readonly shortestLog: number;
  readonly longestLog: number;
}

export const TABLE_SIZES: TableSizes = {
  page: 12 * 1024,
  tail: 2 * 1024,
  write: 48 * 1024,
  shortestLog: 16 * 1024,
  longestLog: 8 * MIB,
};

export interface TableParts {
  readonly env: Environment;
  readonly store: Store;
  readonly fence: Pick<WriteFence, 'permit' | 'currentPermit' | 'commit' | 'journal' | 'reportLoss'>;
  readonly memory: TableMemory;
  readonly sizes: TableSizes;
}
