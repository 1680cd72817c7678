import type { CounterLocation, CounterTable } from '../../../formats/counter-location';
import { unusable } from './database';

export interface Quoting {
  identifier(name: string): string;
  literal(text: string): string;
}

/** A counter's names, quoted, and the condition that picks its row. */
export function sqlOf(
  counter: CounterLocation,
  quoting: Quoting,
): { table: string; value: string; row: string } {
  const { path, keyColumn, valueColumn } = counter.table as CounterTable;
  return {
    table: path.map(quoting.identifier).join('.'),
    value: quoting.identifier(valueColumn),
    row: keyColumn ? `${quoting.identifier(keyColumn)} = ${quoting.literal(counter.key)}` : 'TRUE',
  };
}

/** The values of a result's column `digits`, without the padding of MySQL's ZEROFILL. */
export function digitsIn(rows: readonly { digits?: string | null }[]): (string | null)[] {
  return rows.map(({ digits }) => digits?.replace(/^0+(?=\d)/, '') ?? null);
}

/** @param bits absent if the column is not of an integer type */
export function highestIn(counter: CounterLocation, bits: number | undefined, unsigned = false): bigint {
  if (!bits) throw unusable(counter, 'its column is not of an integer type');
  return 2n ** BigInt(unsigned ? bits : bits - 1) - 1n;
}
