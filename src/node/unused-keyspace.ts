import { headRecord, tableCreation } from '../allocation/tables/table-records';
import { IdmintError, quote } from '../base/errors';
import type { Catalogue } from '../cluster/catalogue';
import { type Definition, storedNameOf } from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import { kindOf } from '../kinds/table';
import { markRecord } from '../marks/mark-record';
import { PATHS } from '../store/paths';
import { readRecord } from '../store/records';
import type { Operation, Store } from '../store/store';

// The proof that a keyspace has never reserved an ID, which `keyspace delete` needs.

const WRITTEN = 'a call, an advance, a restore or a recovery has written to its counter';

function notProvable({ settings: { name } }: Definition, why: string): IdmintError {
  return new IdmintError(
    'KEYSPACE_USED',
    `keyspace ${quote(name)} cannot be deleted, because ${why}; ` +
      `to stop it for good, use: idmint keyspace retire ${name}`,
  );
}

/** Refuses a keyspace whose own records cannot tell whether it has issued IDs. Call it in the catalogue's plan. */
export function checkDeletable(catalogue: Catalogue, definition: Definition): void {
  const { name, counter, continues } = definition.settings;
  if (!kindOf(definition).counter(definition)?.size)
    throw notProvable(definition, 'it has no counter that could show that it is unused');
  if (counter !== undefined)
    throw notProvable(definition, 'others may have drawn from its counter in a database');
  if (continues !== undefined) throw notProvable(definition, `it continues keyspace ${quote(continues)}`);
  const heir = catalogue.all().find(({ settings }) => settings.continues === name);
  if (heir) throw notProvable(definition, `keyspace ${quote(heir.settings.name)} continues it`);
  const [damaged] = definition.retired ? catalogue.damagedNames() : [];
  if (damaged) throw notProvable(definition, `the damaged keyspace ${quote(damaged)} may continue it`);
}

/**
 * The operations that remove a keyspace's mark and table. It rejects if either was written after it was made.
 * The reads may be stale, so the operations repeat the proof: they fail if any node has written since.
 */
export async function removalIfUnused(store: Store, definition: Definition): Promise<Operation[]> {
  const name = storedNameOf(definition);
  const unwritten = async (
    schema: typeof markRecord | typeof headRecord,
    path: string,
  ): Promise<Operation> => {
    const stored = await readRecord<{ revision: number }>(store, schema, path);
    if (!stored) throw notProvable(definition, `the record ${path} is gone`);
    // The mark's value proves nothing, because giving back unused IDs can return it to its first value.
    if (stored.record.revision > 0) throw notProvable(definition, WRITTEN);
    return { type: 'check', path, version: stored.version };
  };
  const mark = PATHS.counter(name);
  const checks = [await unwritten(markRecord, mark)];
  // The store refuses to remove a record that has children, so a period that is opened meanwhile stops the removal.
  if ((await store.list(mark)).length > 0) throw notProvable(definition, WRITTEN);
  const paths = [mark];
  if (hasTable(definition.settings)) {
    checks.push(await unwritten(headRecord, PATHS.table(name)));
    paths.push(
      ...tableCreation(name)
        .map(({ path }) => path)
        .reverse(),
    );
  }
  return [...checks, ...paths.map((path): Operation => ({ type: 'remove', path }))];
}
