import { invalidDefinition, quote } from '../base/errors';
import type { KeyspaceSpec } from './keyspace-spec';

export const COUNTER_SETTINGS = ['counter', 'preset', 'table', 'keyColumn', 'valueColumn', 'stores'] as const;
type CounterSettings = Pick<KeyspaceSpec, (typeof COUNTER_SETTINGS)[number]>;

/**
 * How long `detach` watches a counter for other writers.
 * One call must end within the grace period of a connection that has reached its maximum age.
 */
export const WATCH_SECONDS = { usual: 10, inOneCall: 20, most: 3_600 };

const LEAF = {
  table: 'leaf_alloc',
  keyColumn: 'biz_tag',
  valueColumn: 'max_id',
  stores: 'next-free',
} as const;

/** Where a sequence's external counter is: under a Redis key, or in a table's row. */
export interface CounterLocation {
  /** How messages name the counter. */
  readonly title: string;
  readonly database: string;
  /** Empty for a table that has a single row. */
  readonly key: string;
  readonly table?: CounterTable;
  /** What to add to the stored number to get the next free number. */
  readonly toNextFree: bigint;
}

export interface CounterTable {
  /** The table's name, after its schema if it has one. */
  readonly path: readonly string[];
  readonly keyColumn?: string;
  readonly valueColumn: string;
}

export function locationOf({
  counter,
  table,
  keyColumn,
  valueColumn,
  stores,
}: CounterSettings): CounterLocation | undefined {
  if (counter === undefined) return undefined;
  const [database = '', ...rest] = counter.split('/');
  return {
    title: `the counter ${quote(counter)}`,
    database,
    key: rest.join('/'),
    ...(table && valueColumn && { table: { path: table.split('.'), keyColumn, valueColumn } }),
    toNextFree: stores === 'next-free' ? 0n : 1n,
  };
}

/** Whether both settings name the same row or key in the same words. It misses aliases of a database or table. */
export function isSameCounter(one: CounterSettings, other: CounterSettings): boolean {
  return (['counter', 'table', 'keyColumn', 'valueColumn'] as const).every((key) => one[key] === other[key]);
}

/** A sequence's counter settings, checked, with the preset spelled out. */
export function settleCounter(spec: KeyspaceSpec): CounterSettings {
  if (spec.counter === undefined) {
    const stray = COUNTER_SETTINGS.find((setting) => spec[setting] !== undefined);
    if (stray) throw invalidDefinition(`${stray} describes a counter; name one with --counter DATABASE/KEY`);
    return {};
  }
  if (spec.scramble)
    throw invalidDefinition(
      "--scramble cannot be combined with --counter, because it would issue numbers that the counter's other writers also get",
    );
  const preset: CounterSettings = spec.preset ? LEAF : {};
  const {
    counter,
    table = preset.table,
    keyColumn = preset.keyColumn,
    valueColumn = preset.valueColumn,
  } = spec;
  const { stores = preset.stores } = spec;
  if (spec.preset && stores !== preset.stores)
    throw invalidDefinition(
      `Leaf stores the ${preset.stores} number, so leave out --stores with --preset leaf`,
    );
  const hasKey = counter.includes('/');
  if (table === undefined) {
    if (keyColumn || valueColumn) throw invalidDefinition('a column needs its table; give --table');
    if (!hasKey) throw invalidDefinition('the counter needs a Redis key, as in DATABASE/KEY, or a --table');
    return { counter, stores: stores ?? 'last-used' };
  }
  if (!/^[^.]+(\.[^.]+)?$/.test(table)) throw invalidDefinition('table must be TABLE or SCHEMA.TABLE');
  if (!valueColumn) throw invalidDefinition('a counter in a table needs --value-column');
  if (hasKey !== (keyColumn !== undefined))
    throw invalidDefinition(
      'give both a key, as in --counter DATABASE/KEY, and --key-column; for a table with one row, give neither',
    );
  // There is no default: with the wrong choice, idmint and the other writers would both issue one
  // number of each segment.
  if (!stores)
    throw invalidDefinition('say which number the table holds: --stores last-used, or --stores next-free');
  return { counter, table, ...(keyColumn && { keyColumn }), valueColumn, stores };
}
