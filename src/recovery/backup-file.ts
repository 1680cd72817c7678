import { linesOf, readText } from '../base/text-file';
import { decode } from '../store/records';
import { type Backup, type Origin, originShape, parseBackup, tablesOf } from './backup';
import { refusal } from './margins';
import { checkSavedTables } from './saved-tables';

/** Checks a whole backup, in bounded memory. It must be a regular file, because a restore reads its tables again. */
export async function openBackup(file: string): Promise<Backup> {
  const firstLine = await wholeFirstLine(file);
  const backup = parseBackup(firstLine ?? (await readText(file)));
  const laterLines = async function* (): AsyncGenerator<string> {
    let skipped = false;
    for await (const line of firstLine ? linesOf(file) : []) {
      if (skipped) yield line;
      skipped = true;
    }
  };
  return { ...backup, tables: await checkSavedTables([...tablesOf(backup.keyspaces).keys()], laterLines) };
}

/** Whose backup a file is. It checks nothing else. */
export async function readOrigin(file: string): Promise<Origin> {
  return decode(originShape, 'the backup', (await wholeFirstLine(file)) ?? (await readText(file)));
}

/** Nothing if the file is one JSON document that has been indented over many lines. */
async function wholeFirstLine(file: string): Promise<string | undefined> {
  for await (const line of linesOf(file)) {
    const text = line.replace(/^\uFEFF/, '');
    return text.startsWith('{"') && text.endsWith('}') ? text : undefined;
  }
  return undefined;
}

/** A schedule that reaches the wrong server must not destroy the good backup. */
export function refuseReplacing(earlier: Origin, { clusterId, formerIds = [], generation }: Origin): void {
  if (![clusterId, ...formerIds].includes(earlier.clusterId))
    throw refusal(
      `it holds a backup of the cluster ${earlier.clusterId}, but this server belongs to the cluster ${clusterId}; check --server, or give another file`,
    );
  if (generation !== undefined && generation < (earlier.generation ?? 0))
    throw refusal(
      'it holds a backup that was taken after a restore or recovery, and this server still has the state from before that; check --server, or give another file',
    );
}

export function isComplete({ warnings, tables }: Backup): boolean {
  return !warnings && [...(tables?.ends.values() ?? [])].every(({ summary }) => summary);
}
