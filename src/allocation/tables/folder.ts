import { BackgroundTask } from '../../base/background-task';
import { type IdmintError, isDamage } from '../../base/errors';
import { Fold } from './fold';
import type { TableParts } from './table-parts';
import { OutdatedView, type TableView } from './table-view';

/** After a fold has failed, most likely because another node is folding, the next waits this long. */
const PAUSE_MS = 1_000;

/** Decides when a table's log is folded, and keeps callers from outrunning the fold. */
export class Folder {
  private readonly task: BackgroundTask;
  private view?: TableView;
  private fold?: Fold;
  private notBeforeMs = Number.NEGATIVE_INFINITY;
  private wake?: () => void;
  private damage?: IdmintError;

  constructor(private readonly parts: TableParts) {
    this.task = new BackgroundTask(parts.env, 'compact the log of a scoped or gapless keyspace', () =>
      this.work(),
    );
  }

  /** Call this after each append. */
  consider(view: TableView): void {
    if (this.fold || (!this.isDue(view) && view.crowded.size === 0)) return;
    if (this.parts.env.clock.monotonicMs() < this.notBeforeMs) return;
    this.view = view;
    this.task.kick();
  }

  /** A damaged page stops the fold, and the log must then not grow for ever. */
  refuseIfStuck(view: TableView): void {
    if (this.damage && view.logLength > 2 * this.parts.sizes.longestLog) throw this.damage;
  }

  /** Whether a fold is under way, or about to begin. */
  get isBusy(): boolean {
    return this.fold !== undefined || this.view !== undefined;
  }

  get isBehind(): boolean {
    return this.fold?.isBehind ?? false;
  }

  /** Resolves after the fold's next transaction, or at its end. Only one caller may wait at a time. */
  nextStep(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve;
    });
  }

  settled(): Promise<void> {
    return this.task.settled();
  }

  stop(): Promise<void> {
    return this.task.stop();
  }

  private isDue({ logLength, index, known }: TableView): boolean {
    const { sizes, memory } = this.parts;
    // A fold may rewrite every page, so it is worth its cost once the log is about as long as they are.
    const worthwhile = Math.max(sizes.shortestLog, index.pages.length * sizes.page);
    return logLength > Math.min(worthwhile, sizes.longestLog) || known.changeBytes > memory.changeShareBytes;
  }

  private async work(): Promise<number> {
    const { view } = this;
    this.view = undefined;
    if (!view || view.discarded) return Number.POSITIVE_INFINITY;
    const stepped = (): void => this.wake?.();
    this.fold = new Fold(this.parts, view, this.isDue(view), stepped);
    view.folding = true;
    try {
      await this.fold.run();
    } catch (error) {
      view.discard();
      this.notBeforeMs = this.parts.env.clock.monotonicMs() + PAUSE_MS;
      if (isDamage(error)) this.damage = error;
      if (!(error instanceof OutdatedView)) throw error;
    } finally {
      view.folding = false;
      this.fold = undefined;
      stepped();
    }
    return Number.POSITIVE_INFINITY;
  }
}
