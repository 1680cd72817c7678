import type { Long } from '@grpc/proto-loader';
import { type Batch, type Range, sizeOf } from '../../base/batch';
import type { Range as RangeMessage } from '../../protocol/generated/idmint/v1/Range';

/** The tag of field 1, length-delimited: the packed `ids` of `NextResponse` and of `StreamResponse`. */
const IDS_TAG = 0x0a;
const ID_BYTES = 8;
/** The tag of field 2, length-delimited: one of the `text_ids`. */
const TEXT_TAG = 0x12;

/** Encodes the protobuf field `ids` or `text_ids`, without making a string or a BigInt for each ID of a range. */
export function encodeIds(batch: Batch): Buffer {
  if (batch.shape === 'texts') return encodeTexts(batch.ids);
  const length = sizeOf(batch) * ID_BYTES;
  let at = 2;
  for (let rest = length >>> 7; rest > 0; rest >>>= 7) at++;
  const bytes = Buffer.allocUnsafe(at + length);
  bytes[0] = IDS_TAG;
  for (let i = 1, rest = length; i < at; i++, rest >>>= 7)
    bytes[i] = i === at - 1 ? rest : (rest & 0x7f) | 0x80;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  if (batch.shape === 'ranges') {
    for (const range of batch.ranges) at = writeRange(view, at, range);
  } else {
    for (let i = 0; i < batch.ids.length; i++)
      view.setBigInt64(at + i * ID_BYTES, batch.ids[i] as bigint, true);
  }
  return bytes;
}

/**
 * The texts of one answer differ only in their digits, so those of one length have as many bytes.
 * If that is below 128, they share a header, which is ASCII.
 */
function encodeTexts(texts: readonly string[]): Buffer {
  const length = Buffer.byteLength(texts[0] as string);
  if (length < 0x80 && texts.every((text) => text.length === texts[0]?.length)) {
    const header = String.fromCharCode(TEXT_TAG, length);
    return Buffer.from(header + texts.join(header));
  }
  return Buffer.concat(texts.flatMap(encodeText));
}

/** Two bytes hold the length of any code with its scope. */
function encodeText(text: string): Buffer[] {
  const bytes = Buffer.from(text);
  const { length } = bytes;
  return [Buffer.from(length < 0x80 ? [TEXT_TAG, length] : [TEXT_TAG, length | 0x80, length >> 7]), bytes];
}

function writeRange(view: DataView, from: number, { first, count, step }: Range): number {
  const end = from + count * ID_BYTES;
  view.setBigInt64(from, first, true);
  if (count === 1) return end;
  let low = view.getUint32(from, true);
  let high = view.getUint32(from + 4, true);
  const stepLow = Number(step & 0xffff_ffffn);
  const stepHigh = Number(step >> 32n);
  for (let at = from + ID_BYTES; at < end; at += ID_BYTES) {
    const sum = low + stepLow;
    low = sum >>> 0;
    high += sum === low ? stepHigh : stepHigh + 1;
    view.setUint32(at, low, true);
    view.setUint32(at + 4, high, true);
  }
  return end;
}

export function rangesOf(batch: Batch): RangeMessage[] {
  const ranges = batch.shape === 'ranges' ? batch.ranges : [];
  return ranges.map(({ first, count, step }) => ({ first: longOf(first), count, step: longOf(step) }));
}

/** The encoder uses two 32-bit halves directly, whereas it would have to parse a text. */
function longOf(value: bigint): Long {
  return { low: Number(BigInt.asIntN(32, value)), high: Number(value >> 32n) } as Long;
}
