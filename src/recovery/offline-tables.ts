import { Table } from '../allocation/tables/table';
import { TableMemory } from '../allocation/tables/table-memory';
import { TABLE_SIZES, type TableParts } from '../allocation/tables/table-parts';
import { IdmintError } from '../base/errors';
import type { Permit } from '../marks/fence-state';

// Tables that issue no IDs, and so need neither the write fence nor the journal.

export type OfflineParts = Pick<TableParts, 'env' | 'store'> & Partial<Pick<TableParts, 'memory' | 'sizes'>>;

/** It reads while nodes may write. Its steps must change nothing, and see the table as it was when it was loaded. */
export function tableToRead(parts: OfflineParts, name: string): Table {
  return openTable(parts, name, async () => []);
}

/** It is for a frozen store. No node writes there, so a conflict is an error. */
export function tableToWrite(parts: OfflineParts, name: string): Table {
  return openTable(parts, name, (_, operations) => parts.store.commit(operations));
}

function openTable(parts: OfflineParts, name: string, commit: TableParts['fence']['commit']): Table {
  const { env, store, memory = new TableMemory(), sizes = TABLE_SIZES } = parts;
  const permit = {} as Permit;
  const fence: TableParts['fence'] = {
    permit: async () => permit,
    currentPermit: () => permit,
    commit,
    journal: undefined,
    reportLoss(_, lost) {
      throw new IdmintError('DAMAGED_STATE', lost);
    },
  };
  return new Table({ env, store, fence, memory, sizes }, name);
}
