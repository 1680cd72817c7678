import type { Disk } from '../../store/disk';
import { type Copy, entriesOf, type JournalEntry } from './entries';

// The journal's directory has numbered logs, and the full copy that was begun together with the oldest of them.

export const logName = (number: number): string => `${number}.log`;
export const copyName = (number: number): string => `${number}.copy`;

/** The numbers of the logs, oldest first. */
export function logNumbers(disk: Disk): number[] {
  return [...disk.list().keys()]
    .filter((name) => /^\d+\.log$/.test(name))
    .map((name) => Number.parseInt(name, 10))
    .sort((a, b) => a - b);
}

/** Whether the copy and all logs since are there. It does not read them. */
export function hasAllFiles(disk: Disk, copy: Copy): boolean {
  const logs = logNumbers(disk).filter((number) => number >= copy.number);
  return (
    disk.list().get(copyName(copy.number)) === copy.bytes && logs.at(-1) === copy.number + logs.length - 1
  );
}

/**
 * The entries of a file, a line at a time.
 * A log's last line may be cut short, by a kill or a full disk. Nothing was issued from that line, so it is left out.
 */
export async function* readFile(disk: Disk, name: string): AsyncGenerator<JournalEntry[]> {
  let damaged = false;
  for await (const line of disk.lines(name)) {
    if (damaged) yield [{ type: 'damage' }];
    const entries = entriesOf(line);
    damaged = !entries;
    if (entries) yield entries;
  }
  if (damaged && name.endsWith('.copy')) yield [{ type: 'damage' }];
}
