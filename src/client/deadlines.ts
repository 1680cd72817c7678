import { type Clock, systemClock } from '../base/environment';

/** Each alarm looks at every item, so items whose deadlines lie this close together share an alarm. */
const ALARM_SPACING_MS = 10;

export interface Timed<T> {
  readonly timeoutMs: number;
  /** Only `Deadlines` may use this. It is on the monotonic clock, and is 0 until the timeout has begun. */
  deadlineMs: number;
  previous: T | undefined;
  next: T | undefined;
}

/**
 * Items with deadlines, in a linked list with one timer. A timer or a set entry for each would cost more than a call.
 */
export class Deadlines<T extends Timed<T>> {
  size = 0;
  private newest: T | undefined = undefined;
  private alarmMs = Number.POSITIVE_INFINITY;
  private startSet = false;
  private cancelAlarm?: () => void;

  /** @param expire must remove the items that it is given */
  constructor(
    private readonly expire: (items: T[]) => void,
    private readonly clock: Clock = systemClock,
  ) {}

  add(item: T): void {
    item.previous = this.newest;
    if (this.newest) this.newest.next = item;
    this.newest = item;
    this.size++;
    if (this.startSet) return;
    this.startSet = true;
    this.clock.soon(this.startTimeouts);
  }

  /** Call this exactly once for each item. */
  remove(item: T): void {
    const { previous, next } = item;
    if (previous) previous.next = next;
    if (next) next.previous = previous;
    else this.newest = previous;
    item.previous = item.next = undefined;
    this.size--;
  }

  /** Oldest first. */
  all(): T[] {
    const items: T[] = [];
    for (let item = this.newest; item; item = item.previous) items.push(item);
    return items.reverse();
  }

  /** Call this only when there are no items. */
  stop(): void {
    this.cancelAlarm?.();
    this.alarmMs = Number.POSITIVE_INFINITY;
  }

  /** Starts the timeouts of all items of one turn together, because reading the clock is a tenth of a call's cost. */
  private readonly startTimeouts = (): void => {
    this.startSet = false;
    const nowMs = this.clock.monotonicMs();
    let earliestMs = this.alarmMs;
    for (let item = this.newest; item?.deadlineMs === 0; item = item.previous) {
      item.deadlineMs = Math.ceil(nowMs + item.timeoutMs);
      earliestMs = Math.min(earliestMs, item.deadlineMs);
    }
    if (earliestMs < this.alarmMs) this.setAlarm(earliestMs);
  };

  private setAlarm(atMs: number): void {
    const { clock } = this;
    this.cancelAlarm?.();
    this.alarmMs = atMs;
    this.cancelAlarm = clock.after(Math.max(0, Math.ceil(atMs - clock.monotonicMs())), () => {
      const nowMs = clock.monotonicMs();
      const due: T[] = [];
      let nextMs = Number.POSITIVE_INFINITY;
      for (let item = this.newest; item; item = item.previous) {
        if (item.deadlineMs <= nowMs) due.push(item);
        else nextMs = Math.min(nextMs, item.deadlineMs);
      }
      this.alarmMs = nextMs;
      if (Number.isFinite(nextMs)) this.setAlarm(Math.max(nextMs, nowMs + ALARM_SPACING_MS));
      this.expire(due.reverse());
    });
  }
}
