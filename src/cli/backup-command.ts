import {
  closeSync,
  createReadStream,
  fsyncSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import type { Command } from 'commander';
import { about } from '../base/errors';
import { addClientOptions, connectAdmin } from './connect';
import type { ClientFlags } from './options';
import { print, write } from './output';

export function addBackupCommand(program: Command): void {
  addClientOptions(
    program
      .command('backup')
      .description('save all keyspaces, marks, scopes and receipts; the file holds scramble keys')
      .argument('[file]', 'where to (default: standard output)'),
  ).action(backup);
}

const warn = (text: string): boolean => process.stderr.write(`warning: ${text}\n`);

async function backup(file: string | undefined, flags: ClientFlags): Promise<void> {
  const admin = await connectAdmin(flags);
  const warnings: string[] = [];
  const download = (take: (chunk: Buffer) => unknown): Promise<void> =>
    admin.read('Backup', (piece) => {
      for (const warning of piece.warnings) warnings.push(warning);
      piece.warnings.forEach(warn);
      return take(piece.chunk);
    });
  if (file === undefined || file === '-') return download(write);
  await replaceFile(file, async (append) => {
    await download(append);
    if (warnings.length === 0 || !(await isCompleteBackup(file))) return;
    // The earlier backup may hold the last copy of a record that is now damaged.
    const kept = `${file}.complete`;
    await replaceFile(kept, async (appendToKept) => {
      for await (const chunk of createReadStream(file)) appendToKept(chunk);
    });
    warn(`the backup before this one is kept as ${kept}`);
  });
  return print(flags, { file, warnings }, () => `wrote ${file}`);
}

async function isCompleteBackup(file: string): Promise<boolean> {
  const { isComplete, openBackup } = await import('../recovery/backup-file.js');
  return openBackup(file).then(isComplete, () => false);
}

/** Writes a temporary file and renames it, so that a failure cannot damage the earlier backup. */
async function replaceFile(
  file: string,
  fill: (append: (chunk: Buffer) => void) => Promise<void>,
): Promise<void> {
  const target = about(file, () => {
    const existing = statSync(file, { throwIfNoEntry: false });
    if (existing && !existing.isFile())
      throw new Error('it is not a regular file; "-" means standard output');
    return existing ? realpathSync(file) : file;
  });
  const partial = `${target}.${process.pid}.partial`;
  const descriptor = about(file, () => openSync(partial, 'wx', 0o600));
  try {
    await fill((chunk) => about(file, () => writeFileSync(descriptor, chunk)));
    about(file, () => {
      fsyncSync(descriptor);
      renameSync(partial, target);
    });
  } finally {
    closeSync(descriptor);
    rmSync(partial, { force: true });
  }
}
