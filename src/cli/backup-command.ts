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
      .description('save all keyspaces with their counters, scopes and receipts; keep the file secret')
      .argument('[file]', 'the file to write (default: standard output)')
      .option(
        '--final',
        'first stop the cluster or the server for good, so that you can move it to another store',
      ),
  ).action(backup);
}

const warn = (text: string): boolean => process.stderr.write(`warning: ${text}\n`);

async function backup(file: string | undefined, flags: ClientFlags & { final?: boolean }): Promise<void> {
  const admin = await connectAdmin(flags);
  // A 0.1.0 node would ignore `final` and keep serving. It does not know GetNode, so this call fails first.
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
      throw new IdmintError(
        'INVALID_REQUEST',
        `${file} already holds a backup; give a new file name for a final backup`,
      );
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
