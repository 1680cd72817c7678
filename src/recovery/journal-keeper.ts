import { headRecord } from '../allocation/tables/table-records';
import { chunks, inBatches } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import { messageOf } from '../base/errors';
import { MIB } from '../base/limits';
import type { Catalogue } from '../cluster/catalogue';
import type { Membership } from '../cluster/membership';
import type { Timekeeper } from '../cluster/timekeeper';
import type { Definition } from '../formats/definition';
import { DEFINITION_RULES } from '../kinds/definitions';
import type { Permit } from '../marks/fence-state';
import type { Copy, JournalEntry, KnownNode, Position } from '../marks/journal/entries';
import type { Journal } from '../marks/journal/journal';
import { markRecord, NEW_MARK } from '../marks/mark-record';
import { dismissal, listEnrolled, readEnrolment } from '../marks/roster';
import type { WriteFence } from '../marks/write-fence';
import { GuardedStore } from '../store/guarded-store';
import { PATHS } from '../store/paths';
import { encode, HOW_TO_REPAIR } from '../store/records';
import { type Store, StoreError } from '../store/store';
import { nameOf, tablesOf } from './backup';
import type { OfflineParts } from './offline-tables';
import { readMarks, readTables, watchDeletions } from './read-state';

/** An idle node writes its tally this often. So it notices any copy of the store that is older than this. */
const BEAT_MS = 1_000;
const ROSTER_POLL_MS = 10_000;
/** A node that is no member for this long is dismissed. A restart takes less time, and so costs no full copy. */
const ABSENCE_MS = 20_000;
const MAX_COPY_AGE_MS = 3_600_000;
/** The logs may grow this far beyond the size of the copy, which keeps the cost of copies small beside that of calls. */
const LOG_BYTES = 32 * MIB;
/** They may grow as far again for so many keyspaces, because each takes a few reads to copy. */
const KEYSPACES_PER_LOG = 8_000;
const MARKS_PER_LINE = 500;

export interface KeeperParts extends OfflineParts {
  readonly journal: Journal;
  readonly fence: WriteFence;
  readonly time: Timekeeper;
  readonly membership: Membership;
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
  /** By ID: since when each node is no member, as seen with `permit`. */
  private absence = { permit: undefined as Permit | undefined, sinceMs: new Map<string, number>() };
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
    this.beating = new BackgroundTask(
      env,
      'write the tally',
      whileOpen((permit) => this.beat(permit)),
    );
    this.watching = new BackgroundTask(
      env,
      'read which nodes may reserve',
      whileOpen((permit) => this.watch(permit)),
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

  /** Records every node that may reserve, and dismisses those that have left. */
  private async watch(permit: Permit): Promise<number> {
    const { env, store, fence, journal, membership } = this.parts;
    const { nodes } = journal.state;
    const { generation } = permit.record;
    const live = membership.processes();
    journal.rememberNodes(
      live
        .filter(({ nodeId }) => nodeId === undefined)
        .map(({ instance, name, number }) => ({
          nodeId: instance,
          name,
          generation,
          enrolment: number,
          older: true,
        })),
    );
    const enrolled = await listEnrolled(store);
    await this.readNodes(
      store,
      [...enrolled].filter(([id, enrolment]) => nodes.get(id)?.enrolment !== enrolment).map(([id]) => id),
    );

    const nowMs = env.clock.monotonicMs();
    const present = new Set([
      journal.nodeId,
      ...membership.processes().map(({ nodeId, instance }) => nodeId ?? instance),
    ]);
    const needed = [...nodes.values()].filter(({ covered }) => !covered).map(({ nodeId }) => nodeId);
    const before = this.absence.permit === permit ? this.absence.sinceMs : undefined;
    const absent = [...new Set([...enrolled.keys(), ...needed])].filter((id) => !present.has(id));
    this.absence = { permit, sinceMs: new Map(absent.map((id) => [id, before?.get(id) ?? nowMs])) };
    let waitMs = ROSTER_POLL_MS;
    for (const [id, sinceMs] of this.absence.sinceMs) {
      if (nowMs < sinceMs + ABSENCE_MS) {
        waitMs = Math.min(waitMs, sinceMs + ABSENCE_MS - nowMs);
        continue;
      }
      const found = enrolled.has(id) ? await readEnrolment(store, id) : undefined;
      if (found?.tallyVersion !== undefined && !(await fence.commit(permit, dismissal(found)))) continue;
      this.someoneLeft ||= !nodes.get(id)?.covered;
    }
    if (this.someoneLeft) this.copying.kick();
    return waitMs;
  }

  /** Records these nodes, and resolves with those of them that are dismissed. */
  private async readNodes(store: Store, nodeIds: readonly string[]): Promise<KnownNode[]> {
    const found = (await inBatches(nodeIds, (id) => readEnrolment(store, id))).filter(
      (each) => each !== undefined,
    );
    this.parts.journal.rememberNodes(found.map(({ node }) => node));
    return found.filter(({ tallyVersion }) => tallyVersion === undefined).map(({ node }) => node);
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
      const left = await this.findLeft(store, permit);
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

  /** The nodes that can write nothing more in the enrolment that this node knows of. */
  private async findLeft(store: Store, permit: Permit): Promise<KnownNode[]> {
    const { env, journal } = this.parts;
    const { nodes } = journal.state;
    const dismissed = await this.readNodes(
      store,
      (await store.list(PATHS.nodes)).filter((id) => !nodes.get(id)?.covered),
    );
    const { sinceMs } = this.absence;
    const isLongGone = ({ nodeId }: KnownNode): boolean =>
      this.absence.permit === permit &&
      env.clock.monotonicMs() >= (sinceMs.get(nodeId) ?? Number.POSITIVE_INFINITY) + ABSENCE_MS;
    const isOver = (node: KnownNode): boolean =>
      node.older ? isLongGone(node) : node.generation < permit.record.generation;
    return [...dismissed, ...[...nodes.values()].filter(isOver)];
  }

  private async read(
    store: Store,
    permit: Permit,
    write: (entries: JournalEntry[]) => void,
  ): Promise<Omit<Copy, 'number' | 'bytes'>> {
    const { fence, time, catalogue } = this.parts;
    const takenAt = new Date(time.safeMs()).toISOString();
    const definitions = catalogue.all();
    const refuseIfDeleted = watchDeletions(catalogue);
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
