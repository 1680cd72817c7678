import { MAX_WAIT_MS, waitedTooLong } from '../../base/coalescer';
import { IdmintError, quote, toIdmintError } from '../../base/errors';
import { Mutex } from '../../base/mutex';
import { LOST_RACE, retryLostRaces } from '../../base/race';
import type { JournalEntry } from '../../marks/journal/entries';
import { PATHS } from '../../store/paths';
import { put, requireRecord } from '../../store/records';
import type { Operation } from '../../store/store';
import { Draft, NEEDS_PAGES, type Step } from './draft';
import { PAGES_READ_AHEAD } from './fold';
import { Folder } from './folder';
import type { Page } from './page';
import { mergeRows, seek } from './rows';
import type { Loaded } from './table-memory';
import type { TableParts } from './table-parts';
import { entryRecord, type Head, headRecord, type Summary } from './table-records';
import { OutdatedView, TableView } from './table-view';

/** A view that is unused for this long is dropped, well before the head's 32-bit version could wrap round. */
const IDLE_MS = 60_000;
const STEPS_PER_ROUND = 2_048;
const STEPS_READ_AHEAD = 256;

interface Waiter {
  readonly step: Step<unknown>;
  readonly deadlineMs: number;
  resolve(result: never): void;
  reject(error: IdmintError): void;
}

/**
 * A sorted map in the store, which holds a keyspace's scopes and receipts. It is a head, a log and pages.
 *
 * 1. The steps that are waiting form a round. Its changes are appended to the log in one write, on condition of the
 *    head's version, and nobody gets a result before that write is confirmed. So any node may write, without a lease.
 * 2. A round that changes nothing still checks the head's version, so no result comes from a stale view.
 * 3. After an unknown outcome the round fails, and is never sent again.
 */
export class Table implements Loaded {
  private view?: TableView;
  /** Whether another write may have come since the view was read. */
  private behind = false;
  private usedMs = 0;
  private cancelIdleCheck?: () => void;
  private queue: Waiter[] = [];
  private serving = false;
  private closed = false;
  /** Hold this lock while changing the view's head. */
  private readonly turn = new Mutex();
  private readonly folder: Folder;
  private readonly tokenPrefix: string;
  private writes = 0;
  private readonly journalled = { entries: 0 };

  constructor(
    private readonly parts: TableParts,
    readonly name: string,
  ) {
    this.folder = new Folder(parts);
    this.tokenPrefix = `${parts.env.random.hex(8)}-`;
  }

  /** Runs the step in a round that begins after this call. */
  run<T>(step: Step<T>): Promise<T> {
    const { clock } = this.parts.env;
    return new Promise<T>((resolve, reject) => {
      this.queue.push({ step, deadlineMs: clock.monotonicMs() + MAX_WAIT_MS, resolve, reject });
      if (this.serving) return;
      this.serving = true;
      clock.soon(this.serve);
    });
  }

  /** It may be a moment old, and does not load the table. */
  async summary(): Promise<Summary> {
    return (await requireRecord(this.parts.store, headRecord, PATHS.table(this.name))).record.summary;
  }

  /**
   * The rows from one key up to but without another, a page at a time.
   * Each is at least as new as it was at this call. Rounds go on meanwhile.
   */
  async *scan(from: string, to: string): AsyncGenerator<string> {
    await this.parts.store.commit([{ type: 'check', path: PATHS.keyspaces }]);
    await this.turn.run(() => {
      this.behind = true;
      return this.retrying(() => this.currentView());
    });
    for (let cursor = from; cursor < to; ) {
      const { rows, end } = await this.retrying(() => this.readPageAt(cursor, to));
      yield rows.slice(seek(rows, cursor), seek(rows, to));
      cursor = end;
    }
  }

  /** Resolves when no fold is under way. */
  settled(): Promise<void> {
    return this.folder.settled();
  }

  /** Frees the memory, and refuses all further steps. */
  close(): Promise<void> {
    this.closed = true;
    this.unload();
    return this.folder.stop();
  }

  unloadIfIdle(): void {
    if (!this.serving && !this.folder.isBusy) this.unload();
  }

  private readonly serve = (): void => {
    this.serving = this.queue.length > 0;
    // The short delay lets callers who ask again at once share the next round.
    if (this.serving)
      void this.turn.run(() => this.round()).then(() => this.parts.env.clock.soon(this.serve));
  };

  /**
   * Never rejects. Once a step is in a round it waits for the end, however slow, because giving up would leave a
   * gap.
   */
  private async round(): Promise<void> {
    this.refuseOverdue();
    let boarded = this.queue.length;
    if (boarded === 0) return;
    try {
      const results = await this.retrying(async () => {
        while (this.folder.isBehind) await this.folder.nextStep();
        const view = await this.currentView();
        boarded = this.queue.length;
        this.folder.refuseIfStuck(view);
        const draft = new Draft(view);
        try {
          const planned = await this.plan(view, draft);
          return (await this.append(view, draft)) ? planned : LOST_RACE;
        } finally {
          draft.close();
        }
      });
      const waiters = this.queue.splice(0, results.length);
      for (let i = 0; i < results.length; i++) {
        const result = results[i];
        if (result instanceof IdmintError) (waiters[i] as Waiter).reject(result);
        else (waiters[i] as Waiter).resolve(result as never);
      }
    } catch (thrown) {
      const error = toIdmintError(thrown);
      for (const waiter of this.queue.splice(0, boarded)) waiter.reject(error);
    }
  }

  private refuseOverdue(): void {
    const nowMs = this.parts.env.clock.monotonicMs();
    if (!((this.queue[0]?.deadlineMs ?? nowMs) < nowMs)) return;
    const error = waitedTooLong();
    for (const waiter of this.queue) if (waiter.deadlineMs < nowMs) waiter.reject(error);
    this.queue = this.queue.filter(({ deadlineMs }) => deadlineMs >= nowMs);
  }

  /** Applies steps from the front of the queue until the draft is full. Resolves with each one's result or refusal. */
  private async plan(view: TableView, draft: Draft): Promise<unknown[]> {
    const { queue } = this;
    const results: unknown[] = [];
    const most = Math.min(queue.length, STEPS_PER_ROUND);
    let ahead = STEPS_READ_AHEAD;
    while (results.length < most && draft.length < this.parts.sizes.write) {
      const result = tryStep((queue[results.length] as Waiter).step, draft);
      if (result !== NEEDS_PAGES) {
        results.push(result);
        ahead = STEPS_READ_AHEAD;
        continue;
      }
      await view.read(pagesFor(view, queue.slice(results.length, Math.min(most, results.length + ahead))));
      // If the step still lacks a page, the pages read ahead have pushed it out of the cache, and would do so again.
      ahead = 1;
    }
    return results;
  }

  /** Resolves with false if another write came first. */
  private async append(view: TableView, draft: Draft): Promise<boolean> {
    const { fence, sizes } = this.parts;
    const path = PATHS.table(this.name);
    const { record, version } = view.head;
    this.behind = true;
    if (!draft.changed) {
      this.behind = !(await fence.commit(view.permit, [{ type: 'check', path, version }]));
      return !this.behind;
    }
    const changes = draft.rows();
    const rows = record.tail + changes;
    const spills = rows.length > sizes.tail;
    const head: Head = {
      value: spills ? record.value + 1n : record.value,
      revision: record.revision + 1,
      token: this.tokenPrefix + this.writes++,
      tail: spills ? '' : rows,
      summary: draft.summary,
    };
    const write = put(headRecord, path, head, version);
    const operations: Operation[] = [write];
    if (spills) operations.push(put(entryRecord, PATHS.logEntry(this.name, Number(record.value)), { rows }));
    const entries: JournalEntry[] = [
      { type: 'rows', table: this.name, rows: changes, revision: head.revision },
    ];
    if (head.summary.firstOpenPeriod !== record.summary.firstOpenPeriod)
      entries.push({ type: 'head', table: this.name, data: write.data });
    const outcomes = await fence.commit(view.permit, operations, entries);
    if (!outcomes) return false;
    this.behind = false;
    this.journalled.entries = Number(head.value);
    draft.confirm();
    view.head = { record: head, version: outcomes[0]?.version as number };
    if (spills) view.logLength += rows.length;
    this.folder.consider(view);
    this.parts.memory.makeRoom(this);
    return true;
  }

  /** Call this only while holding the turn. */
  private async currentView(): Promise<TableView> {
    const { fence } = this.parts;
    const permit = fence.currentPermit() ?? (await fence.permit());
    if (this.closed)
      throw new IdmintError('STARTING', `this node is opening keyspace ${quote(this.name)} again`);
    this.unloadIfUnused();
    this.touch();
    // A new permit may stand for a store that was restored meanwhile.
    if (this.view?.permit !== permit) this.view?.discard();
    // The table may be unloaded during a read.
    let { view } = this;
    if (view?.discarded === false) {
      if (this.behind) await view.catchUp();
    } else {
      view = await TableView.load(this.parts, this.name, permit, this.journalled);
      this.view = view;
      this.touch();
      if (this.closed) this.unload();
      else this.watchForIdleness();
    }
    this.behind = false;
    return view;
  }

  private async readPageAt(key: string, to: string): Promise<{ rows: string; end: string }> {
    let { view } = this;
    // A new session may read from a server that is behind, until it has a permit.
    if (!view || view.discarded || view.permit !== this.parts.fence.currentPermit())
      view = await this.turn.run(() => this.currentView());
    const { index } = view;
    this.touch();
    // A second read takes only the page itself, because those read ahead have pushed it out of the cache.
    for (let ahead = PAGES_READ_AHEAD; ; ahead = 1) {
      const at = index.positionOf(key);
      const page = index.pages[at] as Page;
      if (page.damage) throw page.damage;
      if (page.rows !== undefined)
        return { rows: mergeRows(page.rows, page.changes), end: index.endOf(page) };
      await view.read(index.pages.slice(at, at + ahead).filter(({ start }) => start < to));
    }
  }

  private retrying<T>(attempt: () => Promise<T | typeof LOST_RACE>): Promise<T> {
    return retryLostRaces(
      this.parts.env,
      `other nodes keep winning the race to write keyspace "${this.name}"`,
      () => attempt().catch(lostIfOutdated),
    );
  }

  private watchForIdleness(): void {
    this.cancelIdleCheck?.();
    this.cancelIdleCheck = this.parts.env.clock.after(IDLE_MS, () => {
      this.unloadIfUnused();
      if (this.view) this.watchForIdleness();
    });
  }

  private touch(): void {
    this.usedMs = this.parts.env.clock.monotonicMs();
    if (this.view) this.parts.memory.touch(this);
  }

  private unloadIfUnused(): void {
    if (this.parts.env.clock.monotonicMs() - this.usedMs >= IDLE_MS) this.unload();
  }

  private unload(): void {
    this.cancelIdleCheck?.();
    this.parts.memory.loaded.delete(this);
    this.view?.discard();
    this.view = undefined;
  }
}

function tryStep(step: Step<unknown>, draft: Draft): unknown {
  try {
    return draft.apply(step);
  } catch (error) {
    return toIdmintError(error);
  }
}

function pagesFor({ index, known }: TableView, waiters: readonly Waiter[]): Set<Page> {
  const pages = new Set<Page>();
  for (const { step } of waiters) {
    for (const key of step.keys) if (known.find(key)?.value === undefined) pages.add(index.pageOf(key));
  }
  return pages;
}

function lostIfOutdated(error: unknown): typeof LOST_RACE {
  if (error instanceof OutdatedView) return LOST_RACE;
  throw error;
}
