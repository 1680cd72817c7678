import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import Table from 'cli-table3';
import { about } from '../core/errors';

/** Waits while the reader is behind, so that a long output takes little memory. */
export async function write(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

/** Prints `value` as JSON, or else what `forPeople` makes of it. */
export function print<T>(
  { json }: { readonly json?: boolean },
  value: T,
  forPeople: (value: T) => string,
): Promise<void> {
  return write(`${json ? JSON.stringify(value, undefined, 2) : forPeople(value)}\n`);
}

const EDGES = ['top', 'bottom', 'left', 'right', 'mid'];
const NO_LINES = Object.fromEntries(
  [...EDGES, ...EDGES.flatMap((a) => EDGES.map((b) => `${a}-${b}`))].map((edge) => [edge, '']),
);

export function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const layout = new Table({
    head: [...head],
    chars: { ...NO_LINES, middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  layout.push(...rows.map((row) => [...row]));
  return layout.toString().replace(/ +$/gm, '');
}

export function fields(record: object): string {
  const present = Object.entries(record).filter(([, value]) => value !== undefined);
  return table(
    [],
    present.map(([name, value]) => [name, String(value)]),
  );
}

/** A user's file, or standard input for "-". */
export function readText(file: string): string {
  return about(file, () => new TextDecoder().decode(readFileSync(file === '-' ? 0 : file)));
}
