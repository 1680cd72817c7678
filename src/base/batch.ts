/** The IDs `first`, `first + step`, and so on: `count` of them. */
export interface Range {
  readonly first: bigint;
  readonly count: number;
  readonly step: bigint;
}

/** Issued IDs, in the cheapest shape that their keyspace allows. */
export type Batch =
  | { readonly shape: 'ranges'; readonly ranges: readonly Range[] }
  | { readonly shape: 'numbers'; readonly ids: BigInt64Array }
  | { readonly shape: 'texts'; readonly ids: readonly string[] };

export function batchOf(ranges: readonly Range[]): Batch {
  return { shape: 'ranges', ranges };
}

export function countOf(ranges: readonly Range[]): number {
  let count = 0;
  for (const range of ranges) count += range.count;
  return count;
}

export function sizeOf(batch: Batch): number {
  return batch.shape === 'ranges' ? countOf(batch.ranges) : batch.ids.length;
}

export function textsOf(batch: Batch): readonly string[] {
  if (batch.shape === 'texts') return batch.ids;
  const cursor = new BatchCursor(batch);
  const texts = new Array<string>(cursor.left);
  for (let i = 0; i < texts.length; i++) texts[i] = cursor.nextId().toString();
  return texts;
}

/** There must be at least one part, and all parts must have the same shape. */
export function joinBatches(parts: readonly Batch[]): Batch {
  const ranges: Range[] = [];
  const texts: string[] = [];
  const numbers: BigInt64Array[] = [];
  for (const part of parts) {
    if (part.shape === 'numbers') numbers.push(part.ids);
    else if (part.shape === 'texts') for (const text of part.ids) texts.push(text);
    else for (const range of part.ranges) ranges.push(range);
  }
  if (numbers.length === 0) return ranges.length > 0 ? batchOf(ranges) : { shape: 'texts', ids: texts };
  const ids = new BigInt64Array(numbers.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const each of numbers) {
    ids.set(each, at);
    at += each.length;
  }
  return { shape: 'numbers', ids };
}

/** Deals a batch out from the front, each ID once. Callers take no more than is `left`. */
export class BatchCursor {
  left: number;
  /** The index of the next ID in a list, or of the next range to open. */
  private position = 0;
  private id = 0n;
  private step = 0n;
  private leftInRange = 0;

  constructor(private readonly batch: Batch) {
    this.left = sizeOf(batch);
  }

  /** Do not call this on a batch of texts. */
  nextId(): bigint {
    this.left--;
    if (this.leftInRange === 0) {
      if (this.batch.shape !== 'ranges') return this.batch.ids[this.position++] as bigint;
      this.openRange(this.batch.ranges);
    }
    this.leftInRange--;
    const id = this.id;
    this.id = id + this.step;
    return id;
  }

  nextText(): string {
    if (this.batch.shape !== 'texts') return this.nextId().toString();
    this.left--;
    return this.batch.ids[this.position++] as string;
  }

  take(count: number): Batch {
    const { batch } = this;
    if (batch.shape === 'ranges') return batchOf(this.takeRanges(count));
    this.left -= count;
    const from = this.position;
    this.position += count;
    return batch.shape === 'texts'
      ? { shape: 'texts', ids: batch.ids.slice(from, this.position) }
      : { shape: 'numbers', ids: batch.ids.subarray(from, this.position) };
  }

  takeRanges(count: number): Range[] {
    const ranges: Range[] = [];
    for (const leftAfter = this.left - count; this.left > leftAfter; )
      ranges.push(this.takeRange(this.left - leftAfter));
    return ranges;
  }

  /** The next range, or its first `most` IDs. */
  takeRange(most: number): Range {
    if (this.batch.shape !== 'ranges') throw new TypeError('the batch holds no ranges');
    if (this.leftInRange === 0) this.openRange(this.batch.ranges);
    const range = { first: this.id, count: Math.min(most, this.leftInRange), step: this.step };
    this.id += this.step * BigInt(range.count);
    this.leftInRange -= range.count;
    this.left -= range.count;
    return range;
  }

  private openRange(ranges: readonly Range[]): void {
    const range = ranges[this.position++] as Range;
    this.id = range.first;
    this.step = range.step;
    this.leftInRange = range.count;
  }
}

/** This function is shared, so that a call allocates no closure. */
export const asRanges = (cursor: BatchCursor, count: number): Range[] => cursor.takeRanges(count);

/** `from`, `from + 1`, and so on, written into `target`. */
export function countInto(target: BigInt64Array, from: bigint): BigInt64Array {
  let value = from;
  for (let i = 0; i < target.length; i++) target[i] = value++;
  return target;
}
