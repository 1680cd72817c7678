import { z } from 'zod';
import { basesShape } from '../formats/bases';
import { isCounter, nameIn, PATHS, periodIn } from '../store/paths';
import { decimal, decodeUnlessDamaged, type Examined, withFormat2 } from '../store/records';
import type { Store } from '../store/store';

export const markShape = z.object({
  value: decimal,
  revision: z.number(),
  /** Names the write that last moved the value. */
  token: z.string(),
  /** Nothing below the floor may be issued any more, and no give-back goes below it. */
  floor: decimal.optional(),
  /** The nodes that may hold unused indexes, each from `from` up. */
  holders: z.array(z.object({ nodeId: z.string(), name: z.string(), from: decimal })).optional(),
  /** With an external counter: the newest spans of its numbers that idmint took, lowest first. */
  drawn: z.array(z.object({ from: decimal, to: decimal }).refine(({ from, to }) => from <= to)).optional(),
  /** On a fallback worker's mark: the window that ends at `value`. */
  window: z.object({ directory: z.string(), firstTick: z.number(), generation: z.number() }).optional(),
  /** On the mark of a counter that restarts: earlier periods are closed for good, and their marks are removed. */
  firstOpenPeriod: z.number().optional(),
  /** On the same mark: where the periods start that have no mark yet. */
  bases: basesShape.optional(),
  /** The day of the last code, if the days of a period print differently. */
  day: z.number().optional(),
  /** Another keyspace continues this one, so the value may never move again. */
  sealed: z.boolean().optional(),
  /** Only the margins of restores have moved the value. A node's first write removes this. */
  marginOnly: z.boolean().optional(),
});
export const markRecord = withFormat2(
  markShape,
  ({ firstOpenPeriod, bases, sealed }) => (firstOpenPeriod ?? bases ?? sealed) !== undefined,
);
export type MarkRecord = z.infer<typeof markRecord>;

export const NEW_MARK: MarkRecord = { value: 0n, revision: 0, token: '' };

const signed = z.string().regex(/^-?\d+$/);
/**
 * idmint 0.1.0 stored a span with negative numbers in `drawn` if a database misreported an add.
 * The rest of such a mark is sound: all that was issued still lies below its value.
 */
const markWithNegativeRange = markShape.extend({
  drawn: z.array(z.object({ from: signed, to: signed })).transform(() => undefined),
});

export async function examineMark(store: Store, path: string): Promise<Examined<MarkRecord> | undefined> {
  const entry = await store.read(path);
  if (!entry) return undefined;
  const whole = decodeUnlessDamaged(markRecord, path, entry.data);
  const record = whole ?? decodeUnlessDamaged(markWithNegativeRange, path, entry.data);
  return { record, version: entry.version, damaged: !whole };
}

/** If the path is that of a closed period's mark: its keyspace's first open period. */
export async function closingOf(store: Store, path: string): Promise<number | undefined> {
  if (!isCounter(path) || Number.isNaN(periodIn(path))) return undefined;
  const firstOpenPeriod =
    (await examineMark(store, PATHS.counter(nameIn(path))))?.record?.firstOpenPeriod ?? 0;
  return periodIn(path) < firstOpenPeriod ? firstOpenPeriod : undefined;
}
