import { type Batch, BatchCursor, batchOf, countOf, type Range } from '../base/batch';
import type { Clock } from '../base/environment';
import { type Pacer, pacerOf } from '../base/pacer';
import type { CodeFormat } from '../formats/code-format';

/** Making this many IDs takes about a millisecond. */
const SLICE = 2_048;

/** Makes `count` IDs one by one, in slices between which other callers get their turn. */
export function inSlices(
  clock: Clock,
  count: number,
  make: (count: number) => Batch,
): Batch | Promise<Batch> {
  const pacer = pacerOf(clock);
  return count <= SLICE ? pacer.run(count, () => make(count)) : gather(pacer, count, make);
}

/** `inSlices`, for IDs that are made from reserved numbers. */
export function renderRanges(
  clock: Clock,
  ranges: Range[],
  render: (ranges: Range[]) => Batch,
): Batch | Promise<Batch> {
  const cursor = new BatchCursor(batchOf(ranges));
  return inSlices(clock, countOf(ranges), (count) => render(cursor.takeRanges(count)));
}

async function gather(pacer: Pacer, count: number, make: (count: number) => Batch): Promise<Batch> {
  const texts: string[] = [];
  let numbers: BigInt64Array | undefined;
  for (let done = 0; done < count; done += SLICE) {
    const size = Math.min(SLICE, count - done);
    const slice = await pacer.run(size, () => make(size));
    // V8 stores a joined string as a tree of its pieces.
    // Flattening here saves heap, and spares the encoder a long stall.
    if (slice.shape === 'texts') texts.push(...slice.ids.join('\n').split('\n'));
    if (slice.shape === 'numbers') {
      numbers ??= new BigInt64Array(count);
      numbers.set(slice.ids, done);
    }
  }
  return numbers ? { shape: 'numbers', ids: numbers } : { shape: 'texts', ids: texts };
}

export function renderCodes(
  clock: Clock,
  format: CodeFormat,
  numbers: Range[],
  shard: number,
  scope: string | undefined,
): Batch | Promise<Batch> {
  return renderRanges(clock, numbers, (ranges) => ({
    shape: 'texts',
    ids: format.print(ranges, shard, scope),
  }));
}
