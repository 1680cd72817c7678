import { headRecord } from '../allocation/tables/table-records';
import { chunks } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import { messageOf } from '../base/errors';
import { MIB } from '../base/limits';
import type { Catalogue } from '../cluster/catalogue';
import type { Timekeeper } from '../cluster/timekeeper';
import type { Definition } from '../formats/definition';
import { DEFINITION_RULES } from '../kinds/definitions';
import type { Permit } from '../marks/fence-state';
import type { Copy, JournalEntry, Position } from '../marks/journal/entries';
import { markRecord, NEW_MARK } from '../marks/mark-record';
import { GuardedStore } from '../store/guarded-store';
import { PATHS } from '../store/paths';
import { encode, HOW_TO_REPAIR } from '../store/records';
import { type Store, StoreError } from '../store/store';
import { nameOf, tablesOf } from './backup';
import { readMarks, readTables, watchDeletions } from './read-state';
import { RollCall, type RollCallParts } from './roll-call';

/** An idle node writes its tally this often. So it notices any copy of the store that is older than this. */
const BEAT_MS = 1_000;
const MAX_COPY_AGE_MS = 3_600_000;
/** The logs may grow this far beyond the size of the copy, which keeps the cost of copies small beside that of calls. */
const LOG_BYTES = 32 * MIB;
/** They may grow as far again for so many keyspaces, because each takes a few reads to copy. */
const KEYSPACES_PER_LOG = 8_000;
const MARKS_PER_LINE = 500;

export interface KeeperParts extends RollCallParts {
  readonly time: Timekeeper;
  readonly catalogue: Catalogue;
  /** The simulation makes it tiny. */
  readonly logBytes?: number | undefined;
}

/** Keeps a journal's definitions, its list of nodes and its full copy up to date. */
export class JournalKeeper {
  /** Why the last full copy failed, if it did. */
  failure?: string;
  readonly copying: BackgroundTask;
  private readonly beating: BackgroundTask;
  private readonly watching: BackgroundTask;
  private readonly rollCall: RollCall;
  private lastPosition?: Position | undefined;
  private copiedMs = Number.NEGATIVE_INFINITY;
  /** Until then a whole copy is renewed only if it must be, because the store has a damaged record. */
  private keptUntilMs = Number.NEGATIVE_INFINITY;
  private someoneLeft = false;
  private started = false;
  private reading?: Store;

  constructor(private readonly parts: KeeperParts) {
    const { env, store, catalogue, membership } = parts;
    const whileOpen = (work: (permit: Permit) => Promise<number>) => async (): Promise<number> => {
      const permit = this.started ? parts.fence.currentPermit() : undefined;
      return permit ? work(permit) : BEAT_MS;
    };
    this.rollCall = new RollCall(parts, () => {
      this.someoneLeft = true;
      this.copying.kick();
    });
    this.beating = new BackgroundTask(
      env,
      'write the tally',
      whileOpen((permit) => this.beat(permit)),
    );
    this.watching = new BackgroundTask(
      env,
      'read which nodes may reserve',
      whileOpen((permit) => this.rollCall.watch(permit)),
    );
    this.copying = new BackgroundTask(
      env,
      "renew the journal's full copy",
      whileOpen((permit) => this.copyIfDue(permit)),
    );
    catalogue.onChange((definitions) => this.noteDefinitions(definitions));
    membership.onChange(this.watching.kick);
    store.watch(PATHS.tallies, this.watching.kick);
  }

  /** Call this each time that the node has joined. */
  start(): void {
    const { journal, env, time } = this.parts;
    const { copy } = journal.state;
    if (!this.started && copy)
      this.copiedMs = env.clock.monotonicMs() - Math.abs(time.safeMs() - Date.parse(copy.takenAt));
    this.started = true;
    for (const task of [this.beating, this.watching, this.copying]) task.kick();
  }

  async stop(): Promise<void> {
    await this.reading?.close();
    await Promise.all([this.beating.stop(), this.watching.stop(), this.copying.stop()]);
  }

  private noteDefinitions(definitions: readonly Definition[]): void {
    const { journal, catalogue, fence } = this.parts;
    const order = { generation: fence.cluster.record.generation, serial: catalogue.serial };
    const entries = definitions.map((definition) => {
      const data = encode(DEFINITION_RULES.record, 'a definition', definition);
      return { type: 'keyspace', name: nameOf(definition), data, ...order } as const;
    });
    journal.remember(entries.filter(({ name, data }) => journal.state.keyspaces.get(name)?.data !== data));
  }

  private async beat(permit: Permit): Promise<number> {
    const { journal, fence } = this.parts;
    if (journal.state.position === this.lastPosition) await fence.commit(permit, []);
    this.lastPosition = journal.state.position;
    return BEAT_MS;
  }

  private async copyIfDue(permit: Permit): Promise<number> {
    const { env, journal, catalogue, logBytes = LOG_BYTES } = this.parts;
    const { copy, gap, keyspaces } = journal.state;
    const nowMs = env.clock.monotonicMs();
    const isNeeded =
      copy?.generation !== permit.record.generation ||
      gap !== undefined ||
      journal.logBytes > logBytes + copy.bytes + keyspaces.size * (logBytes / KEYSPACES_PER_LOG);
    const isWanted = this.someoneLeft || nowMs - this.copiedMs > MAX_COPY_AGE_MS;
    if (!isNeeded && !(isWanted && nowMs >= this.keptUntilMs)) return BEAT_MS;
    const mustBeWhole = !isNeeded && !copy.lacks;
    const store = new GuardedStore(this.parts.store);
    this.reading = store;
    try {
      await catalogue.sync();
      const left = await this.rollCall.findLeft(store, permit);
      await journal.renewCopy(async (write) => {
        const found = await this.read(store, permit, write);
        if (!found.lacks || !mustBeWhole) return found;
        // A recovery can start only from a whole copy, and the old one has what the store has lost.
        this.keptUntilMs = nowMs + MAX_COPY_AGE_MS;
        throw new Error(
          `it keeps an older one, because a new one would lack ${found.lacks}; ${HOW_TO_REPAIR}`,
        );
      }, left);
    } catch (error) {
      // A lost connection is reported elsewhere, and the next permit tries again.
      if (permit === this.parts.fence.currentPermit()) this.failure = messageOf(error);
      throw error;
    }
    this.failure = undefined;
    this.keptUntilMs = Number.NEGATIVE_INFINITY;
    this.someoneLeft = false;
    this.copiedMs = nowMs;
    return BEAT_MS;
  }

  private async read(
    store: Store,
    permit: Permit,
    write: (entries: JournalEntry[]) => void,
  ): Promise<Omit<Copy, 'number' | 'bytes'>> {
    const { fence, time, catalogue } = this.parts;
    const takenAt = new Date(time.safeMs()).toISOString();
    const definitions = catalogue.all();
    const refuseIfDeleted = watchDeletions(catalogue, fence);
    let [lacks] = catalogue.damagedNames().map((name) => `the record ${PATHS.keyspace(name)}`);
    for (const marks of chunks([...(await readMarks(store, definitions))], MARKS_PER_LINE)) {
      const entries: JournalEntry[] = [];
      for (const [path, { record }] of marks) {
        if (record) entries.push({ type: 'mark', path, data: encode(markRecord, path, record) });
        else lacks ??= `the record ${path}`;
      }
      write(entries);
    }
    for await (const piece of readTables({ ...this.parts, store }, [...tablesOf(definitions).keys()])) {
      const table = piece.keyspace;
      if ('rows' in piece) write([{ type: 'rows', table, rows: piece.rows }]);
      else if ('warning' in piece) lacks ??= piece.warning;
      else
        write([
          {
            type: 'head',
            table,
            data: encode(headRecord, table, { ...NEW_MARK, tail: '', summary: piece.summary }),
          },
        ]);
    }
    if (lacks) await refuseIfDeleted();
    // A recovery or a restore may have begun to change the store.
    if (!(await fence.commit(permit, [])))
      throw new StoreError('unavailable', 'the store changed during the copy');
    return { generation: permit.record.generation, takenAt, lacks };
  }
}
