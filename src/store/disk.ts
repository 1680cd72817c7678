import * as fs from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { linesOf } from '../base/text-file';

/** A directory of text files that only grow. */
export interface Disk {
  /** Changes whenever the machine starts. Absent if the system does not tell. */
  readonly bootId: string | undefined;
  /** The size of each file in bytes, by name. */
  list(): Map<string, number>;
  create(name: string): DiskFile;
  lines(name: string): AsyncIterable<string>;
  remove(name: string): Promise<void>;
}

export interface DiskFile {
  /** The text then survives the end of the process, but not a loss of power. Returns its size in bytes. */
  append(text: string): number;
  /** What was appended before this call then survives a loss of power too. */
  sync(): Promise<void>;
  close(): void;
}

const fdatasync = promisify(fs.fdatasync);

export function openDisk(directory: string): Disk {
  fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
  return {
    bootId:
      process.platform === 'linux'
        ? fs.readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()
        : undefined,
    list: () =>
      new Map(fs.readdirSync(directory).map((name) => [name, fs.statSync(join(directory, name)).size])),
    create: (name) => createFile(directory, name),
    lines: (name) => linesOf(join(directory, name)),
    remove: (name) => fs.promises.rm(join(directory, name), { force: true }),
  };
}

function createFile(directory: string, name: string): DiskFile {
  const descriptor = fs.openSync(join(directory, name), 'ax', 0o600);
  let nameIsSynced = false;
  return {
    // It blocks, because a write to the page cache takes less time than a trip to the thread pool.
    append(text) {
      const bytes = Buffer.from(text);
      for (let at = 0; at < bytes.length; ) at += fs.writeSync(descriptor, bytes, at);
      return bytes.length;
    },
    async sync() {
      await fdatasync(descriptor);
      // Writes to a deleted file succeed, and are gone at the next start.
      if (fs.fstatSync(descriptor).nlink === 0) throw new Error(`${name} was deleted`);
      if (nameIsSynced) return;
      const handle = await open(directory, 'r');
      await handle.sync().finally(() => handle.close());
      nameIsSynced = true;
    },
    close: () => fs.closeSync(descriptor),
  };
}
