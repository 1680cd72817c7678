import type { Batch, Range } from '../base/batch';
import { IdmintError } from '../base/errors';
import type { ExchangeRequest, ExchangeRequest__Output } from './generated/idmint/v1/ExchangeRequest';
import type { ExchangeResponse, ExchangeResponse__Output } from './generated/idmint/v1/ExchangeResponse';
import type { Form__Output } from './generated/idmint/v1/Form';
import { errorOfRefusal, refusalOf } from './statuses';

// The columns of `IdService.Exchange`, written and read. id_service.proto describes them.

export const MAX_CALLS_PER_MESSAGE = 1_000;
/** The index of each form is its number in the proto. */
const FORMS = [undefined, 'FORM_RANGES', 'FORM_COMPACT', 'FORM_COMPACT_NUMBERS', 'FORM_RUN'] as const;
const RANGE_BYTES = 24;
const NUMBER_BYTES = 8;

export type CallForm = Exclude<Form__Output, 'FORM_UNSPECIFIED'>;

/** What one call asks for. */
export interface CallRequest {
  readonly keyspace: string;
  readonly form: CallForm;
  readonly count: number;
  readonly shardKey?: string | undefined;
  readonly scope?: string | undefined;
  readonly idempotencyKey?: string | undefined;
  readonly date?: string | undefined;
  readonly caller?: string | undefined;
}

export function encodeCalls(calls: readonly CallRequest[]): ExchangeRequest {
  const counts: number[] = [];
  const forms = Buffer.allocUnsafe(calls.length);
  let keyspaces = '';
  let sharded = false;
  let scoped = false;
  let keyed = false;
  let dated = false;
  for (const call of calls) {
    forms[counts.length] = FORMS.indexOf(call.form);
    keyspaces = counts.length === 0 ? call.keyspace : `${keyspaces}\n${call.keyspace}`;
    counts.push(call.count);
    sharded ||= call.shardKey !== undefined;
    scoped ||= call.scope !== undefined;
    dated ||= call.date !== undefined;
    keyed ||= call.idempotencyKey !== undefined;
  }
  const message: ExchangeRequest = { keyspaces, counts, forms };
  if (sharded) message.shardKeys = calls.map(({ shardKey }) => shardKey).join('\n');
  if (scoped) message.scopes = calls.map(({ scope }) => scope).join('\n');
  if (dated) message.dates = calls.map(({ date }) => date).join('\n');
  if (keyed) message.idempotencyKeys = calls.map(({ idempotencyKey }) => idempotencyKey).join('\n');
  if (keyed && calls.some(({ caller }) => caller))
    message.callers = calls.map(({ caller }) => caller).join('\n');
  return message;
}

export function decodeCalls(message: ExchangeRequest__Output): CallRequest[] {
  const { counts, forms } = message;
  const malformed = (why: string): IdmintError => new IdmintError('INVALID_REQUEST', `the message ${why}`);
  if (counts.length > MAX_CALLS_PER_MESSAGE) throw malformed(`has more than ${MAX_CALLS_PER_MESSAGE} calls`);
  const linesOf = (column: string): string[] | undefined => {
    const lines = column === '' ? undefined : column.split('\n', counts.length + 1);
    if (lines && lines.length !== counts.length) throw malformed('has columns of different lengths');
    return lines;
  };
  const keyspaces = linesOf(message.keyspaces);
  const shardKeys = linesOf(message.shardKeys);
  const scopes = linesOf(message.scopes);
  const idempotencyKeys = linesOf(message.idempotencyKeys);
  const dates = linesOf(message.dates);
  const callers = linesOf(message.callers);
  return counts.map((count, i) => {
    const form = FORMS[forms[i] ?? 0];
    if (!form) throw malformed('has a call without a known form');
    return {
      keyspace: keyspaces?.[i] ?? '',
      form,
      count,
      shardKey: shardKeys?.[i] || undefined,
      scope: scopes?.[i] || undefined,
      idempotencyKey: idempotencyKeys?.[i] || undefined,
      date: dates?.[i] || undefined,
      caller: callers?.[i],
    };
  });
}

/** Collects the answers of one message. */
export class AnswerWriter {
  /** How many ranges, listed IDs and refusals it holds. */
  size = 0;
  private readonly rangeCalls: number[] = [];
  private readonly ranges: Range[] = [];
  private readonly numbers: Uint8Array[] = [];
  private readonly texts: string[] = [];
  private readonly numberParts: number[] = [];
  private readonly textParts: number[] = [];
  private readonly refusedCalls: number[] = [];
  private readonly refusals: IdmintError[] = [];

  /** `batch` is a call's answer, or the next part of it. */
  add(call: number, batch: Batch): void {
    if (batch.shape === 'ranges') {
      for (const range of batch.ranges) {
        this.rangeCalls.push(call);
        this.ranges.push(range);
      }
      this.size += batch.ranges.length;
      return;
    }
    const { length } = batch.ids;
    this.size += length;
    if (batch.shape === 'texts') {
      this.textParts.push(call, length);
      this.texts.push(length === 1 ? (batch.ids[0] as string) : batch.ids.join('\n'));
      return;
    }
    const bytes = Buffer.allocUnsafe(length * NUMBER_BYTES);
    const view = viewOf(bytes);
    for (let i = 0; i < length; i++) view.setBigInt64(i * NUMBER_BYTES, batch.ids[i] as bigint, true);
    this.numberParts.push(call, length);
    this.numbers.push(bytes);
  }

  refuse(call: number, error: IdmintError): void {
    this.refusedCalls.push(call);
    this.refusals.push(error);
    this.size++;
  }

  finish(): ExchangeResponse {
    const { numberParts, textParts, refusedCalls } = this;
    const message: ExchangeResponse = {};
    if (this.ranges.length > 0) message.ranges = this.encodeRanges();
    if (numberParts.length > 0) Object.assign(message, { numberParts, numbers: Buffer.concat(this.numbers) });
    if (textParts.length > 0) Object.assign(message, { textParts, texts: this.texts.join('\n') });
    if (refusedCalls.length > 0)
      Object.assign(message, { refusedCalls, refusals: this.refusals.map(refusalOf) });
    return message;
  }

  private encodeRanges(): Buffer {
    const bytes = Buffer.allocUnsafe(this.ranges.length * RANGE_BYTES);
    const view = viewOf(bytes);
    for (let i = 0, at = 0; at < bytes.length; i++, at += RANGE_BYTES) {
      const { first, count, step } = this.ranges[i] as Range;
      view.setUint32(at, this.rangeCalls[i] as number, true);
      view.setUint32(at + 4, count, true);
      view.setBigInt64(at + 8, first, true);
      view.setBigInt64(at + 16, step, true);
    }
    return bytes;
  }
}

export interface AnswerReader {
  /** A call's answer, or the next part of it. */
  answered(call: number, part: Batch): void;
  refused(call: number, error: IdmintError): void;
}

export function readAnswers(message: ExchangeResponse__Output, reader: AnswerReader): void {
  const { numberParts, textParts, refusedCalls, refusals } = message;
  if (message.ranges.length > 0) readRanges(viewOf(message.ranges), reader);
  if (numberParts.length > 0) {
    const view = viewOf(message.numbers);
    const ids = new BigInt64Array(view.byteLength / NUMBER_BYTES);
    for (let i = 0; i < ids.length; i++) ids[i] = view.getBigInt64(i * NUMBER_BYTES, true);
    readParts(numberParts, reader, (from, to) => ({ shape: 'numbers', ids: ids.subarray(from, to) }));
  }
  if (textParts.length > 0) {
    const ids = message.texts.split('\n');
    readParts(textParts, reader, (from, to) => ({ shape: 'texts', ids: ids.slice(from, to) }));
  }
  let error: IdmintError | undefined;
  for (const [i, { code, reason, message: text, retryAfterMs }] of refusals.entries()) {
    // An error is reused, because making one takes longer than a whole call, and equal refusals often come in a row.
    if (error?.reason !== reason || error.message !== text)
      error = errorOfRefusal(code, reason, text, retryAfterMs);
    reader.refused(refusedCalls[i] as number, error);
  }
}

function readRanges(view: DataView, reader: AnswerReader): void {
  const rangeAt = (at: number): Range => ({
    first: view.getBigInt64(at + 8, true),
    count: view.getUint32(at + 4, true),
    step: view.getBigInt64(at + 16, true),
  });
  for (let at = 0, end = view.byteLength; at < end; ) {
    const call = view.getUint32(at, true);
    const ranges = [rangeAt(at)];
    for (at += RANGE_BYTES; at < end && view.getUint32(at, true) === call; at += RANGE_BYTES)
      ranges.push(rangeAt(at));
    reader.answered(call, { shape: 'ranges', ranges });
  }
}

function readParts(
  parts: readonly number[],
  reader: AnswerReader,
  cut: (from: number, to: number) => Batch,
): void {
  for (let i = 0, from = 0; i < parts.length; i += 2) {
    const to = from + (parts[i + 1] as number);
    reader.answered(parts[i] as number, cut(from, to));
    from = to;
  }
}

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
