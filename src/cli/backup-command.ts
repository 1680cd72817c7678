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
import { about, IdmintError } from '../base/errors';
import { addClientOptions, connectAdmin } from './connect';
import type { ClientFlags } from './options';
import { print, write } from './output';

export function addBackupCommand(program: Command): void {
  addClientOptions(
    program
      .command('backup')
      .description('save all keyspaces, marks, scopes and receipts; the file holds scramble keys')
      .argument('[file]', 'where to (default: standard output)')
      .option('--final', 'stop the cluster or the server for good first, in order to move it'),
  ).action(backup);
}

const warn = (text: string): boolean => process.stderr.write(`warning: ${text}\n`);

async function backup(file: string | undefined, flags: ClientFlags & { final?: boolean }): Promise<void> {
  const admin = await connectAdmin(flags);
  // idmint 0.1.0 would ignore the request for a final backup, but it refuses this call.
  if (flags.final) await admin.call('GetNode', {});
  const warnings: string[] = [];
  const download = (take: (chunk: Buffer) => unknown): Promise<void> =>
    admin.read(
      'Backup',
      (piece) => {
        for (const warning of piece.warnings) warnings.push(warning);
        piece.warnings.forEach(warn);
        return take(piece.chunk);
      },
      { final: flags.final },
    );
  if (file === undefined || file === '-') return download(write);
  const { isComplete, openBackup, readOrigin, refuseReplacing } = await import('../recovery/backup-file.js');
  await replaceFile(file, async (append, partial) => {
    const earlier = await readOrigin(file).catch(() => undefined);
    // A final backup cannot be undone, so it must not be refused afterwards.
    if (earlier && flags.final)
      throw new IdmintError('INVALID_REQUEST', `${file} holds a backup; give a new file for a final one`);
    await download(append);
    const latest = await readOrigin(partial);
    if (earlier) about(file, () => refuseReplacing(earlier, latest));
    if (warnings.length === 0 || !(await openBackup(file).then(isComplete, () => false))) return;
    // The earlier backup may hold the last copy of a record that is now damaged.
    const kept = `${file}.complete`;
    await replaceFile(kept, async (appendToKept) => {
      for await (const chunk of createReadStream(file)) appendToKept(chunk);
    });
    warn(`the backup before this one is kept as ${kept}`);
  });
  return print(flags, { file, warnings }, () =>
    flags.final ? `wrote ${file}; its source has stopped for good` : `wrote ${file}`,
  );
}

/** Writes a temporary file and renames it, so that a failure cannot damage the earlier backup. */
async function replaceFile(
  file: string,
  fill: (append: (chunk: Buffer) => void, partial: string) => Promise<void>,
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
    await fill((chunk) => about(file, () => writeFileSync(descriptor, chunk)), partial);
    about(file, () => {
      fsyncSync(descriptor);
      renameSync(partial, target);
    });
  } finally {
    closeSync(descriptor);
    rmSync(partial, { force: true });
  }
}
