import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { IdmintError } from '../../base/errors';

export const SEAL_NAME = 'store.seal';
/** This file stands in for the seal, from before the database is made until the first open has finished. */
export const DRAFT_NAME = 'store.seal.new';

const FORMAT = 1;
const COUNTER_DIGITS = 16;

export interface Stamp {
  /** Random, so that one directory's seal never vouches for another's database. */
  readonly identity: string;
  readonly commits: number;
}

/**
 * A small file beside the database, with one line of fixed length that says how many commits the database has.
 * It is written after each batch, so a crash may leave it behind the database, but never ahead.
 */
export class Seal {
  private readonly file: number;

  static read(directory: string): Stamp | undefined {
    const path = join(directory, SEAL_NAME);
    if (!fs.existsSync(path)) return undefined;
    const text = fs.readFileSync(path, 'utf8');
    const [, format, identity = '', commits] = text.split(' ');
    if (Number(format) > FORMAT) {
      throw new IdmintError(
        'NEWER_FORMAT',
        `data directory ${directory} has format ${Number(format)}, and this idmint reads ${FORMAT}; upgrade idmint`,
      );
    }
    const stamp = { identity, commits: Number(commits) };
    if (text !== encode(stamp)) throw damaged(directory, `${SEAL_NAME} is unreadable`);
    return stamp;
  }

  static draft(directory: string): void {
    fs.appendFileSync(join(directory, DRAFT_NAME), '', { mode: 0o600 });
    sync(directory);
  }

  static create(directory: string, stamp: Stamp): void {
    const draft = join(directory, DRAFT_NAME);
    fs.writeFileSync(draft, encode(stamp), { mode: 0o600 });
    sync(draft);
    fs.renameSync(draft, join(directory, SEAL_NAME));
    sync(directory);
    try {
      sync(dirname(directory));
    } catch (error) {
      // If this process may not read the parent, it has not just written to it, so no sync is needed.
      if ((error as NodeJS.ErrnoException).code !== 'EACCES') throw error;
    }
  }

  constructor(directory: string) {
    // A process that lost the race for the first open may have left a draft.
    fs.rmSync(join(directory, DRAFT_NAME), { force: true });
    this.file = fs.openSync(join(directory, SEAL_NAME), 'r+');
  }

  /** It blocks, because a write to the page cache takes less time than a trip to the thread pool. */
  write(stamp: Stamp): void {
    const text = encode(stamp);
    if (fs.writeSync(this.file, text, 0) < text.length) throw new Error(`${SEAL_NAME} was cut short`);
    // Writes to deleted files succeed, and are gone at the next start.
    if (fs.fstatSync(this.file).nlink === 0) throw new Error(`${SEAL_NAME} was deleted`);
  }

  close(): void {
    fs.closeSync(this.file);
  }
}

export function damaged(directory: string, finding: string): IdmintError {
  return new IdmintError(
    'DAMAGED_STATE',
    `data directory ${directory} is damaged (${finding}), and using it could repeat IDs; ` +
      'recover with `idmint restore` into a new directory',
  );
}

function encode({ identity, commits }: Stamp): string {
  const body = `idmint ${FORMAT} ${identity} ${String(commits).padStart(COUNTER_DIGITS, '0')}`;
  return `${body} ${createHash('sha256').update(body).digest('hex').slice(0, 16)}\n`;
}

function sync(path: string): void {
  const file = fs.openSync(path, 'r');
  try {
    fs.fsyncSync(file);
  } finally {
    fs.closeSync(file);
  }
}
