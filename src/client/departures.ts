import { systemClock } from '../base/environment';

/** @param spread whether other nodes get a message at the same moment */
type Flush = (spread: boolean) => void;

/** Decides when the calls that wait for each node are sent. All links of a client, or of a node, share one instance. */
export class Departures {
  private due: Flush[] = [];
  private firstIsIdle = false;

  /** @param idle whether the link has a connection on which no answer is awaited */
  add(flush: Flush, idle: boolean): void {
    if (this.due.push(flush) > 1) return;
    this.firstIsIdle = idle;
    systemClock.soon(this.decide);
  }

  /**
   * Calls for one idle link go as soon as the promise callbacks have run. Others wait for the end of the event loop's
   * turn, which keeps messages large: more answers or incoming requests may be read first, and each brings more calls.
   */
  private readonly decide = (): void => {
    if (this.due.length === 1 && this.firstIsIdle) this.flushAll();
    else setImmediate(this.flushAll);
  };

  private readonly flushAll = (): void => {
    const { due } = this;
    this.due = [];
    for (const flush of due) flush(due.length > 1);
  };
}
