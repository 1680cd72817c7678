import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { readText } from '../base/text-file';
import { type Backup, parseBackup, tablesOf } from './backup';
import { checkSavedTables } from './saved-tables';

/**
 * Checks a whole backup, in bounded memory. It must be a regular file, because a restore reads its tables again.
 * A backup without tables is one JSON document, which may have been indented over many lines.
 */
export async function openBackup(file: string): Promise<Backup> {
  let firstLine = '';
  for await (const line of linesOf(file)) {
    firstLine = line.replace(/^\uFEFF/, '');
    break;
  }
  const isWholeLine = firstLine.startsWith('{"') && firstLine.endsWith('}');
  const backup = parseBackup(isWholeLine ? firstLine : await readText(file));
  const laterLines = async function* (): AsyncGenerator<string> {
    let skipped = false;
    for await (const line of isWholeLine ? linesOf(file) : []) {
      if (skipped) yield line;
      skipped = true;
    }
  };
  return { ...backup, tables: await checkSavedTables([...tablesOf(backup.keyspaces).keys()], laterLines) };
}

export function isComplete({ warnings, tables }: Backup): boolean {
  return !warnings && [...(tables?.ends.values() ?? [])].every(({ summary }) => summary);
}

async function* linesOf(file: string): AsyncGenerator<string> {
  const input = createReadStream(file);
  try {
    yield* createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY });
  } finally {
    input.destroy();
  }
}
