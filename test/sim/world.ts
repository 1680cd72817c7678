import type { Random } from '../../dist/base/environment';

/** True time at the start of each run: 15 s before midnight, so that daily counters cross it. */
export const START_MS = Date.UTC(2030, 5, 1, 23, 59, 45);
/** Far more than any run needs; beyond it something spins. */
const MAX_EVENTS = 500_000;

/** Seeded randomness (SplitMix32). */
export class Dice implements Random {
  constructor(private state: number) {}

  fraction() {
    this.state = (this.state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  }

  hex(bytes: number) {
    let text = '';
    while (text.length < bytes * 2) text += this.between(0x1000, 0xffff).toString(16);
    return text.slice(0, bytes * 2);
  }

  chance(probability: number) {
    return this.fraction() < probability;
  }

  /** A whole number; both ends are included. */
  between(least: number, most: number) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  /** Each order of magnitude is as likely as the next. */
  scale(least: number, most: number) {
    return Math.round(least * (most / least) ** this.fraction());
  }

  pick<T>(items: readonly T[]) {
    return items[this.between(0, items.length - 1)];
  }
}

interface Event {
  readonly atMs: number;
  readonly action: () => void;
}

/** One run's true time, and all that is due to happen in it. */
export class World {
  /** Since `START_MS`. */
  nowMs = 0;
  readonly dice: Dice;
  /** How often each thing happened. */
  readonly counts: Record<string, number> = {};
  /** The first promise that was broken. It ends the run. */
  violation?: string;
  /** Set when something has happened that no promise covers. It ends the run too. */
  private excused = false;
  /** Absent unless a trace is wanted, so that `note?.(…)` costs nothing. */
  readonly note?: (who: string, what: string) => void;
  /** The next one is last. */
  private readonly events: Event[] = [];

  constructor(seed: number, trace?: (line: string) => void) {
    this.dice = new Dice(Math.imul(seed, 0x2c1b3c6d));
    if (trace) {
      this.note = (who, what) =>
        trace(`${(this.nowMs / 1000).toFixed(3).padStart(8)} ${who.padEnd(6)} ${what}`);
    }
  }

  /** Events of one moment happen in the order in which they were asked for. */
  after(delayMs: number, action: () => void) {
    const { events } = this;
    const atMs = this.nowMs + Math.max(0, Math.ceil(delayMs));
    let at = events.length;
    for (; at > 0 && events[at - 1].atMs <= atMs; at--) events[at] = events[at - 1];
    events[at] = { atMs, action };
  }

  sleep(delayMs: number) {
    return new Promise<void>((resolve) => this.after(delayMs, resolve));
  }

  count(what: string, times = 1) {
    this.counts[what] = (this.counts[what] ?? 0) + times;
  }

  fault(name: string, who: string, detail = '') {
    this.count(`fault: ${name}`);
    this.note?.(who, `FAULT ${name} ${detail}`);
  }

  excuse(what: string) {
    if (!this.excused) this.count(what);
    this.note?.('', `END ${what}`);
    this.excused = true;
  }

  fail(violation: string) {
    if (this.excused) return;
    this.note?.('', `VIOLATION ${violation}`);
    this.violation ??= violation;
  }

  /** Lets events happen until `script` ends or a promise is broken. */
  async run(script: Promise<void>) {
    let ended = false;
    script.catch((error) => this.fail(`crash: ${error}`)).then(() => (ended = true));
    for (let done = 0; ; done++) {
      // Asked for from a promise callback, a tick comes only when no such callback is left.
      await new Promise((resolve) => process.nextTick(resolve));
      if (ended || this.violation || this.excused) return;
      const event = this.events.pop();
      if (!event || done > MAX_EVENTS) return this.fail('stall: the run does not end');
      this.nowMs = event.atMs;
      try {
        event.action();
      } catch (error) {
        this.fail(`crash: ${error}`);
      }
    }
  }
}
