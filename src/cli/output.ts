import { once } from 'node:events';

/** The exit code of a command that has worked, but has found something that needs attention. */
export const NEEDS_ATTENTION = 2;

/** Waits while the reader is behind, so that a long output takes little memory. */
export async function write(text: string | Buffer): Promise<void> {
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

/** Columns two spaces apart. A table library takes seconds over the 20,000 keyspaces that a cluster may have. */
export function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const lines = head.length > 0 ? [head, ...rows] : rows;
  const widths: number[] = [];
  for (const line of lines) {
    for (const [i, cell] of line.entries()) widths[i] = Math.max(widths[i] ?? 0, cell.length);
  }
  const align = (cell: string, i: number): string => cell.padEnd(widths[i] ?? 0);
  return lines.map((line) => line.map(align).join('  ').trimEnd()).join('\n');
}

export function fields(record: object): string {
  const present = Object.entries(record).filter(([, value]) => value !== undefined);
  return table(
    [],
    present.map(([name, value]) => [name, String(value)]),
  );
}
