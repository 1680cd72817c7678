import type { Range } from './batch';

/** A range of integers. It includes `from` and excludes `to`. */
export interface Span {
  readonly from: bigint;
  readonly to: bigint;
}

/**
 * A span that is partly taken.
 * It counts in plain numbers, so that a take stores no new bigint, which the garbage collector would have to move.
 */
interface Stock {
  readonly from: bigint;
  readonly length: number;
  taken: number;
}

/** Reserved indexes that are not yet issued, lowest first. There must be fewer than 2^53 of them. */
export class Spans {
  size = 0;
  private stocks: Stock[] = [];

  get lowest(): bigint | undefined {
    return this.stocks[0] && spanOf(this.stocks[0]).from;
  }

  add({ from, to }: Span): void {
    if (from === to) return;
    const length = Number(to - from);
    const top = this.top();
    // The indexes between two spans that do not touch belong to another process.
    if (top?.to === from)
      this.stocks.splice(-1, 1, { from: top.from, length: Number(to - top.from), taken: 0 });
    else this.stocks.push({ from, length, taken: 0 });
    this.size += length;
  }

  /** Takes exactly `count` indexes, or none. Index k is returned as `start + k * step`. */
  take(count: number, start = 0n, step = 1n): Range[] | undefined {
    if (count > this.size) return undefined;
    this.size -= count;
    const first = this.takeFromLowest(count, start, step);
    const ranges = [first];
    for (let wanted = count - first.count; wanted > 0; ) {
      const range = this.takeFromLowest(wanted, start, step);
      ranges.push(range);
      wanted -= range.count;
    }
    return ranges;
  }

  dropBelow(floor: bigint): void {
    let below = 0n;
    for (const stock of this.stocks) {
      const { from, to } = spanOf(stock);
      below += max(0n, min(to, floor) - from);
    }
    if (below > 0n) this.take(Number(below));
  }

  /** The unbroken span at the top. */
  top(): Span | undefined {
    const last = this.stocks.at(-1);
    return last && spanOf(last);
  }

  /** Forgets everything, and returns the unbroken span at the top. */
  clear(): Span | undefined {
    const top = this.top();
    this.stocks = [];
    this.size = 0;
    return top;
  }

  private takeFromLowest(most: number, start: bigint, step: bigint): Range {
    const stock = this.stocks[0] as Stock;
    const count = Math.min(most, stock.length - stock.taken);
    const first = start + (stock.from + BigInt(stock.taken)) * step;
    stock.taken += count;
    if (stock.taken === stock.length) this.stocks.shift();
    return { first, count, step };
  }
}

function spanOf({ from, length, taken }: Stock): Span {
  return { from: from + BigInt(taken), to: from + BigInt(length) };
}

export const min = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const max = (a: bigint, b: bigint): bigint => (a > b ? a : b);
