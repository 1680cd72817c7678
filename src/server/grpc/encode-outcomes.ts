import { Writer } from 'protobufjs';
import { IdmintError } from '../../base/errors';
import { IdService } from '../../protocol/id-service';
import { refusalOf } from '../../protocol/statuses';
import type { CallOutcome } from '../gateway';
import { encodeIds } from './encode-ids';

/** The tag of field 1, length-delimited: one of the `answers`. */
const ANSWER_TAG = 0x0a;

/** Encodes a `BatchResponse`. Protobuf reads joined messages as one, so a refusal can be encoded as its own message. */
export function encodeOutcomes(outcomes: readonly CallOutcome[]): Buffer {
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
