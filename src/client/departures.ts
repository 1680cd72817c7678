import { systemClock } from '../base/environment';

/** @param spread whether other nodes get a message at the same moment */
type Flush = (spread: boolean) => void;

/** Decides when the calls that wait for each node are sent. All links of a client, or of a node, share one instance. */
export class Departures {
  private due: Flush[] = [];

  /** Calls `flush` once the promise callbacks that are due now have made their calls. */
  add(flush: Flush): void {
    if (this.due.push(flush) === 1) systemClock.soon(this.decide);
  }

  private readonly decide = (): void => {
    // The callers that one answer wakes send to all nodes. Reading the other answers first keeps the messages large.
    if (this.due.length > 1) setImmediate(this.flushAll);
    else this.flushAll();
  };

  private readonly flushAll = (): void => {
    const { due } = this;
    this.due = [];
    for (const flush of due) flush(due.length > 1);
  };
}
