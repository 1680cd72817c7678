/** The integers from `from` up to, but without, `to`. */
export interface Span {
  readonly from: bigint;
  readonly to: bigint;
}

/** Reserved indexes that are not yet issued, lowest first. */
export class Spans {
  size = 0n;
  private spans: { from: bigint; to: bigint }[] = [];

  get lowest(): bigint | undefined {
    return this.spans[0]?.from;
  }

  add({ from, to }: Span): void {
    if (from === to) return;
    const last = this.spans.at(-1);
    // What lies between two spans that do not touch is another process's.
    if (last?.to === from) last.to = to;
    else this.spans.push({ from, to });
    this.size += to - from;
  }

  /** All of `count`, or nothing. */
  take(count: bigint): Span[] | undefined {
    if (count > this.size) return undefined;
    this.size -= count;
    const taken: Span[] = [];
    for (let wanted = count; wanted > 0n; ) {
      const span = this.spans[0] as { from: bigint; to: bigint };
      const to = min(span.from + wanted, span.to);
      taken.push({ from: span.from, to });
      wanted -= to - span.from;
      if (to === span.to) this.spans.shift();
      else span.from = to;
    }
    return taken;
  }

  dropBelow(floor: bigint): void {
    let below = 0n;
    for (const { from, to } of this.spans) below += max(0n, min(to, floor) - from);
    this.take(below);
  }

  /** Forgets everything, and returns the unbroken span at the top. */
  clear(): Span | undefined {
    const top = this.spans.at(-1);
    this.spans = [];
    this.size = 0n;
    return top;
  }
}

export const min = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const max = (a: bigint, b: bigint): bigint => (a > b ? a : b);
