import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { type BatchOperation, ClassicLevel } from 'classic-level';
import { IdmintError, messageOf } from '../../base/errors';
import { StoreError } from '../store';
import { DRAFT_NAME, damaged, SEAL_NAME, Seal, type Stamp } from './seal';

const DATABASE_NAME = 'store';
/** Cannot collide with a record's key, which starts with "/". */
const SUMMARY_KEY = 'summary';

/**
 * The directories that this process has open.
 * The OS lock does not stop a second open by the same process, and LevelDB would release the lock when that open fails.
 */
const openHere = new Set<string>();

interface Summary extends Stamp {
  /** The XOR of every record's hash. */
  readonly checksum: bigint;
}

/**
 * LevelDB, made to notice loss: on its own it drops damaged log records and carries on.
 *
 * 1. Each batch holds a summary of the whole database, so a batch lost from the middle shows.
 * 2. The seal has each batch's number before its write resolves, so batches lost from the end show.
 * 3. The seal or its draft is there before the database, so a database with neither has lost its seal.
 * 4. Nothing is written until all of that is verified, so damage shows on every later open as well.
 */
export class SealedLevel {
  private constructor(
    private readonly directory: string,
    private readonly level: ClassicLevel,
    private readonly seal: Seal,
    private readonly values: Map<string, string>,
    private summary: Summary,
  ) {}

  static async open(given: string): Promise<SealedLevel> {
    try {
      mkdirSync(given, { recursive: true, mode: 0o700 });
      const directory = realpathSync(given);
      if (openHere.has(directory)) throw inUse(given);
      openHere.add(directory);
      return await SealedLevel.load(directory).catch((error: unknown) => {
        openHere.delete(directory);
        throw error;
      });
    } catch (error) {
      throw explain(given, error);
    }
  }

  private static async load(directory: string): Promise<SealedLevel> {
    const createIfMissing = prepare(directory);
    const level = new ClassicLevel(join(directory, DATABASE_NAME), { createIfMissing });
    let seal: Seal | undefined;
    try {
      await level.open();
      const values = new Map(await level.iterator().all());
      // Read under the lock, since another process may have come and gone since `prepare`.
      const stamp = Seal.read(directory);
      if (!stamp && values.size === 0) {
        const first = encode({ identity: randomUUID(), commits: 0, checksum: 0n });
        await level.put(SUMMARY_KEY, first, { sync: true });
        values.set(SUMMARY_KEY, first);
      }
      const summary = decode(values.get(SUMMARY_KEY));
      values.delete(SUMMARY_KEY);
      if (!summary) throw damaged(directory, 'the database has lost its summary');
      const finding = findDamage(values, summary, stamp);
      if (finding) throw damaged(directory, finding);

      if (!stamp) Seal.create(directory, summary);
      seal = new Seal(directory);
      seal.write(summary);
      return new SealedLevel(directory, level, seal, values, summary);
    } catch (error) {
      seal?.close();
      await level.close();
      throw error;
    }
  }

  entries(): Iterable<[key: string, value: string]> {
    return this.values;
  }

  /** Make only one write at a time, and none after a failure. `undefined` deletes a key. */
  async write(changes: ReadonlyMap<string, string | undefined>): Promise<void> {
    const batch: BatchOperation<ClassicLevel, string, string>[] = [];
    let { checksum } = this.summary;
    for (const [key, value] of changes) {
      checksum ^= hash(key, this.values.get(key)) ^ hash(key, value);
      batch.push(value === undefined ? { type: 'del', key } : { type: 'put', key, value });
      if (value === undefined) this.values.delete(key);
      else this.values.set(key, value);
    }
    this.summary = { identity: this.summary.identity, commits: this.summary.commits + 1, checksum };
    batch.push({ type: 'put', key: SUMMARY_KEY, value: encode(this.summary) });
    await this.level.batch(batch, { sync: true });
    this.seal.write(this.summary);
  }

  async close(): Promise<void> {
    this.seal.close();
    await this.level.close();
    openHere.delete(this.directory);
  }
}

/** Refuses what LevelDB must not touch, and tells whether it may make a new database. */
function prepare(directory: string): boolean {
  const names = readdirSync(directory);
  if (names.includes(SEAL_NAME)) {
    Seal.read(directory);
    if (!names.includes(DATABASE_NAME)) throw damaged(directory, 'the database is missing');
    return false;
  }
  if (names.includes(DATABASE_NAME) && !names.includes(DRAFT_NAME)) {
    throw damaged(directory, `${SEAL_NAME} is missing`);
  }
  Seal.draft(directory);
  return true;
}

function findDamage(values: Map<string, string>, summary: Summary, stamp?: Stamp): string | undefined {
  let checksum = 0n;
  for (const [key, value] of values) checksum ^= hash(key, value);
  if (checksum !== summary.checksum) return 'the records do not match their checksum';
  if (!stamp) return summary.commits > 0 ? `${SEAL_NAME} is missing` : undefined;
  if (stamp.identity !== summary.identity) return `${SEAL_NAME} belongs to another database`;
  if (stamp.commits > summary.commits) return `it holds ${summary.commits} of ${stamp.commits} writes`;
  return undefined;
}

function hash(key: string, value: string | undefined): bigint {
  if (value === undefined) return 0n;
  return createHash('sha256').update(`${key}\0${value}`).digest().readBigUInt64BE();
}

function encode({ identity, commits, checksum }: Summary): string {
  return `${identity} ${commits} ${checksum}`;
}

function decode(text = ''): Summary | undefined {
  const [, identity, commits, checksum] = /^(\S+) (\d+) (\d+)$/.exec(text) ?? [];
  if (!identity || !checksum) return undefined;
  return { identity, commits: Number(commits), checksum: BigInt(checksum) };
}

function inUse(directory: string): StoreError {
  return new StoreError(
    'unavailable',
    `data directory ${directory} is in use by another idmint; stop that one or pass another --data-dir`,
  );
}

function explain(directory: string, error: unknown): Error {
  if (error instanceof IdmintError || error instanceof StoreError) return error;
  // A failed open wraps what LevelDB said.
  const cause = (error as Error).cause ?? error;
  const { code, message = messageOf(cause) } = cause as Partial<NodeJS.ErrnoException>;
  const reason = message.replace(/\p{Cc}+/gu, ' ');
  // A full disk or a file system without locks can also make the lock fail, so the message is checked too.
  if (code === 'LEVEL_LOCKED' && /temporarily unavailable|already held/.test(reason)) return inUse(directory);
  // A read past the end of a truncated table is an "Invalid argument".
  if (/^(Corruption|NotFound|Invalid argument): |^IO error: .*(No such file|\.ldb: Invalid)/.test(reason)) {
    return damaged(directory, reason);
  }
  return new StoreError('unavailable', `cannot open data directory ${directory}: ${reason}`);
}
