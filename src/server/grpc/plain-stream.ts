import { MAX_NEXT_COUNT } from '../../base/limits';
import type { StreamRequest__Output } from '../../protocol/generated/idmint/v1/StreamRequest';
import type { StreamResponse } from '../../protocol/generated/idmint/v1/StreamResponse';
import { IdService } from '../../protocol/id-service';
import { refusalOf } from '../../protocol/statuses';
import type { Caller } from '../access/access';
import { encodeIds, rangesOf } from './encode-ids';
import { RequestStream, type Room } from './request-stream';

/** A stream is not read while it is owed this many IDs. So a client that never reads its answers uses up few IDs. */
const MAX_WEIGHT = 400_000;
const MIN_WEIGHT = MAX_WEIGHT / 1_000;

/** `IdService.Stream`: one request in each message, and one answer. */
export class PlainStream extends RequestStream<StreamRequest__Output, Buffer> {
  private weight = 0;

  override get full(): boolean {
    return this.weight >= MAX_WEIGHT || super.full;
  }

  protected take(request: StreamRequest__Output, caller: Caller): void {
    const { gateway } = this;
    const { requestId, form, count, ping } = request;
    const weight =
      form === 'FORM_RANGES' ? MIN_WEIGHT : Math.max(MIN_WEIGHT, Math.min(count, MAX_NEXT_COUNT));
    this.weight += weight;
    this.owe(1);
    let room: Room | undefined;
    const send = (answer: StreamResponse, ids?: Buffer): void => {
      answer.topology = this.newTopology();
      const rest = IdService.service.Stream.responseSerialize(answer);
      // Protobuf reads two joined messages as one.
      this.call.write(ids ? Buffer.concat([ids, rest]) : rest, () => {
        this.weight -= weight;
        if (room) this.freeRoom(room);
        this.paid(1);
      });
    };
    if (ping) {
      send({ requestId });
      return;
    }
    const recipient = (): Room => {
      room = this.newRoom(true);
      return room;
    };
    gateway.measure(
      'Stream',
      () => gateway.issue(caller, request, recipient),
      (error, batch) => {
        if (error) send({ requestId, refusal: refusalOf(error) });
        else if (batch.shape === 'ranges' && form !== 'FORM_UNSPECIFIED')
          send({ requestId, ranges: rangesOf(batch) });
        else send({ requestId }, encodeIds(batch));
      },
    );
  }
}
