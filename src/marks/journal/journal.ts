import { chunks } from '../../base/async';
import { BackgroundTask } from '../../base/background-task';
import type { Environment } from '../../base/environment';
import { IdmintError, messageOf } from '../../base/errors';
import type { Disk, DiskFile } from '../../store/disk';
import { FORMAT } from '../../store/records';
import type { Store } from '../../store/store';
import type { Cluster } from '../cluster-record';
import { type Copy, isLater, type JournalEntry, type KnownNode, lineOf } from './entries';
import { copyName, hasAllFiles, logName, logNumbers, readFile } from './files';
import { Identity } from './identity';
import { JournalState } from './journal-state';

const SYNC_SPACING_MS = 1_000;
const ENTRIES_PER_LINE = 1_000;
export const DAMAGED_JOURNAL = 'its journal is damaged';

/** A cluster node's data directory. */
export interface NodeDirectory {
  /** Holds the node's identity, and the lock on the directory. */
  readonly store: Store;
  readonly disk: Disk;
}

/**
 * All that this node has reserved, and a full copy of what came before. The journals together can rebuild the store.
 *
 * 1. `append` hands its entries to the operating system before it returns, so they survive a kill.
 * 2. They are synced in the background. So after a loss of power the journal has a gap, until the next full copy.
 * 3. Each log begins with a snapshot of the state. After a failed write, the next entry goes to a new log.
 */
export class Journal {
  readonly state = new JournalState();
  /** Why nothing can be appended now. */
  failure?: string;
  /** The size of the logs. A snapshot that this process has written counts only if its full copy failed. */
  logBytes = 0;
  private number = 0;
  private log?: DiskFile;
  /** The earlier logs that are not synced yet. */
  private readonly ended: DiskFile[] = [];
  /** The logs that a full copy has replaced. They are deleted, so their last sync may fail. */
  private readonly replaced = new WeakSet<DiskFile>();
  private unsynced = false;
  private gaps = 0;
  private readonly syncing: BackgroundTask;

  private constructor(
    env: Environment,
    readonly identity: Identity,
    private readonly disk: Disk,
  ) {
    this.syncing = new BackgroundTask(env, 'write the journal', () => this.sync(), SYNC_SPACING_MS);
  }

  static async open(env: Environment, { store, disk }: NodeDirectory): Promise<Journal> {
    const journal = new Journal(env, await Identity.load(store, env.random), disk);
    await journal.load();
    journal.beginLog();
    // If a loss of power took this log away whole, the one before would show a clean stop.
    await journal.syncing.settled();
    return journal;
  }

  get nodeId(): string {
    return this.identity.record.nodeId;
  }

  /** If this throws, the entries are not on disk, and no ID of them may be issued. */
  append(entries: readonly JournalEntry[]): void {
    for (const entry of entries) this.state.apply(entry);
    this.refuseIfFailing();
    this.logBytes += this.write(entries);
  }

  /** `append`, for entries that the state keeps. If they cannot be written now, the next snapshot has them. */
  remember(entries: readonly JournalEntry[]): void {
    if (this.failure !== undefined) for (const entry of entries) this.state.apply(entry);
    else if (entries.length > 0) {
      try {
        this.append(entries);
      } catch {
        // The failure stops all reserving until there is a new log.
      }
    }
  }

  rememberNodes(nodes: readonly KnownNode[]): void {
    const news = nodes.filter((node) => isLater(node, this.state.nodes.get(node.nodeId)));
    this.remember(news.map((node) => ({ ...node, type: 'node' })));
  }

  noteGap(reason: string): void {
    this.gaps++;
    this.forgetMoves();
    this.remember([{ type: 'gap', reason }]);
  }

  refuseIfFailing(): void {
    if (this.failure !== undefined) throw new IdmintError('STORE_UNAVAILABLE', this.failure);
  }

  /** Call this once the store has been checked against the journal, or the cluster has moved. */
  async adopt({ clusterId, record }: Cluster): Promise<void> {
    this.append([{ type: 'cluster', clusterId, record }]);
    await this.identity.save(clusterId, record.generation);
  }

  /**
   * Replaces all files by a new full copy and a new log.
   * @param read gives the copy's entries. It must begin to read the store only when it is called.
   * @param covered the nodes that had left before this call
   */
  async renewCopy(
    read: (write: (entries: JournalEntry[]) => void) => Promise<Omit<Copy, 'number' | 'bytes'>>,
    covered: readonly KnownNode[],
  ): Promise<void> {
    const { disk, gaps } = this;
    this.refuseIfFailing();
    const earlier = [...this.ended, this.log as DiskFile];
    const snapshotBytes = this.beginLog();
    const { number, logBytes } = this;
    const file = disk.create(copyName(number));
    let bytes = 0;
    try {
      const found = await read((entries) => {
        bytes += file.append(lineOf(entries));
      });
      await file.sync();
      // The earlier logs are about to go, so the snapshot at the start of this one must be safe.
      await this.log?.sync();
      if (this.gaps !== gaps)
        throw new Error('the journal could not be synced while the copy was being made');
      this.append([{ type: 'copy', number, bytes, ...found }]);
    } catch (error) {
      this.logBytes += snapshotBytes;
      await disk.remove(copyName(number));
      throw error;
    } finally {
      file.close();
    }
    this.rememberNodes(covered.map((node) => ({ ...node, covered: true })));
    this.logBytes -= logBytes;
    await this.log?.sync();
    for (const log of earlier) this.replaced.add(log);
    for (const name of disk.list().keys()) if (Number.parseInt(name, 10) < number) await disk.remove(name);
  }

  /** All entries, oldest first. It rejects if the copy is renewed meanwhile, because that deletes unread logs. */
  async *read(): AsyncGenerator<JournalEntry[]> {
    const { disk } = this;
    const { copy } = this.state;
    if (copy && hasAllFiles(disk, copy)) yield* readFile(disk, copyName(copy.number));
    else if (copy) yield [{ type: 'damage' }];
    for (const number of logNumbers(disk)) yield* readFile(disk, logName(number));
    if (this.state.copy !== copy)
      throw new IdmintError('BUSY', 'a node renewed its journal while it was being read; try again');
    if (this.failure !== undefined) yield* chunks(this.state.snapshot(), ENTRIES_PER_LINE);
  }

  async close(): Promise<void> {
    await this.syncing.stop();
    // A failure here costs only a full copy at the next start.
    await this.sync()
      .then(() => this.append([{ type: 'closed' }]))
      .then(() => this.log?.sync())
      .catch(() => undefined);
    this.failure = 'this node is stopping';
    for (const file of [...this.ended.splice(0), this.log]) file?.close();
    this.log = undefined;
  }

  private async load(): Promise<void> {
    const { disk, state } = this;
    const sizes = disk.list();
    let bootId: string | undefined;
    let last: JournalEntry | undefined;
    let gap: string | undefined;
    for (const number of logNumbers(disk)) {
      this.number = number;
      this.logBytes += sizes.get(logName(number)) ?? 0;
      for await (const entries of readFile(disk, logName(number))) {
        for (last of entries) {
          if (last.type === 'opened') {
            bootId = last.bootId;
            // The snapshot that follows has those that still hold.
            state.moves.clear();
          }
          if (last.type === 'damage') gap = DAMAGED_JOURNAL;
          state.apply(last);
        }
      }
    }
    const { clusterId, writes } = this.identity.record;
    if (writes.length > 0) gap = 'it ran idmint 0.1.0';
    else if (clusterId && !state.cluster) gap = 'its journal is gone';
    else if (state.copy && !hasAllFiles(disk, state.copy)) gap = DAMAGED_JOURNAL;
    else if (state.cluster && last?.type !== 'closed' && (bootId === undefined || bootId !== disk.bootId))
      gap = 'its machine may have lost power';
    state.gap = gap ?? state.gap;
    if (state.gap !== undefined) this.forgetMoves();
    for (const name of sizes.keys())
      if (name.endsWith('.copy') && name !== copyName(state.copy?.number ?? 0)) await disk.remove(name);
  }

  /** A give-back may be in the gap, and the lower mark would then look like a lost write. The logs keep the moves. */
  private forgetMoves(): void {
    this.state.moves.clear();
  }

  /** Returns the size of its snapshot. */
  private beginLog(): number {
    try {
      const log = this.disk.create(logName(this.number + 1));
      this.number++;
      if (this.log) this.ended.push(this.log);
      this.log = log;
    } catch (error) {
      this.fail(error);
    }
    const opened = { type: 'opened', format: FORMAT, bootId: this.disk.bootId } as const;
    // It is one line, so that it counts whole or not at all.
    const bytes = this.write([opened, ...this.state.snapshot()]);
    this.failure = undefined;
    return bytes;
  }

  private write(entries: readonly JournalEntry[]): number {
    if (!this.unsynced) this.syncing.kick();
    this.unsynced = true;
    try {
      return (this.log as DiskFile).append(lineOf(entries));
    } catch (error) {
      return this.fail(error);
    }
  }

  private fail(error: unknown): never {
    this.failure = `this node cannot write its journal, so it reserves nothing (${messageOf(error)}); check its data directory`;
    this.syncing.kick();
    throw new IdmintError('STORE_UNAVAILABLE', this.failure);
  }

  private async sync(): Promise<number> {
    this.unsynced = false;
    // They stay in the list meanwhile, so that a full copy finds them.
    const ended = [...this.ended];
    try {
      for (const file of [...ended, this.log]) {
        await file?.sync().catch((error: unknown) => {
          if (!this.replaced.has(file)) throw error;
        });
      }
    } catch (error) {
      this.noteGap('its journal could not be synced');
      this.failure ??= messageOf(error);
    } finally {
      for (const file of this.ended.splice(0, ended.length)) file.close();
    }
    if (this.failure !== undefined) await this.retry();
    return Number.POSITIVE_INFINITY;
  }

  /** A log that cannot even take its snapshot is removed, so that a full disk does not fill up with such logs. */
  private async retry(): Promise<void> {
    const { number } = this;
    try {
      this.beginLog();
    } catch (error) {
      if (this.number > number) {
        this.log?.close();
        this.log = undefined;
        await this.disk.remove(logName(this.number));
        this.number = number;
      }
      throw error;
    }
  }
}
