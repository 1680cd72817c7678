import { Writer } from 'protobufjs';
import { IdmintError } from '../../base/errors';
import { IdService } from '../../protocol/id-service';
import { refusalOf } from '../../protocol/statuses';
import type { Outcome } from '../gateway';
import { encodeIds } from './encode-ids';

/** Field 1 with a length: one of the `answers`. */
const ANSWER_TAG = 0x0a;

/** A `BatchResponse`. Encoded messages in a row read as one, so a refusal can be a message of its own. */
export function encodeOutcomes(outcomes: readonly Outcome[]): Buffer {
  const writer = Writer.create();
  const parts: Uint8Array[] = [];
  for (const outcome of outcomes) {
    if (outcome instanceof IdmintError) {
      parts.push(
        writer.finish(),
        IdService.service.Batch.responseSerialize({ answers: [{ refusal: refusalOf(outcome) }] }),
      );
      writer.reset();
    } else {
      writer.uint32(ANSWER_TAG).bytes(encodeIds(outcome));
    }
  }
  return Buffer.concat([...parts, writer.finish()]);
}
