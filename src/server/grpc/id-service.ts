import type { Server, ServerDuplexStream } from '@grpc/grpc-js';
import { andThen } from '../../base/async';
import { textsOf } from '../../base/batch';
import type { BatchRequest__Output } from '../../protocol/generated/idmint/v1/BatchRequest';
import type { CurrentRequest__Output } from '../../protocol/generated/idmint/v1/CurrentRequest';
import type { DecodeRequest__Output } from '../../protocol/generated/idmint/v1/DecodeRequest';
import type { DiscoverRequest__Output } from '../../protocol/generated/idmint/v1/DiscoverRequest';
import type { IdServiceDefinition } from '../../protocol/generated/idmint/v1/IdService';
import type { NextRequest__Output } from '../../protocol/generated/idmint/v1/NextRequest';
import type { ReserveRequest__Output } from '../../protocol/generated/idmint/v1/ReserveRequest';
import { IdService } from '../../protocol/id-service';
import type { Gateway } from '../gateway';
import { recipientOf, unary } from './calls';
import { encodeIds, rangesOf } from './encode-ids';
import { encodeOutcomes } from './encode-outcomes';
import { ExchangeStream } from './exchange-stream';
import { PlainStream } from './plain-stream';

const service: IdServiceDefinition = IdService.service;
const asIs = (bytes: Buffer): Buffer => bytes;

interface Drainable {
  drain(): void;
}

/** Returns a function that ends every stream once it has its answers. */
export function addIdService(server: Server, gateway: Gateway): () => void {
  const streams = new Set<Drainable>();
  let draining = false;
  const serve =
    <Request, Response>(
      Stream: new (gateway: Gateway, call: ServerDuplexStream<Request, Response>) => Drainable,
    ) =>
    (call: ServerDuplexStream<Request, Response>): void => {
      const stream = new Stream(gateway, call);
      streams.add(stream);
      call.on('close', () => streams.delete(stream));
      if (draining) stream.drain();
    };
  server.addService(
    {
      ...service,
      Next: { ...service.Next, responseSerialize: encodeIds },
      Batch: { ...service.Batch, responseSerialize: encodeOutcomes },
      Stream: { ...service.Stream, responseSerialize: asIs },
    },
    {
      Next: unary(gateway, 'Next', (request: NextRequest__Output, caller, call) =>
        gateway.issue(caller, request, () => recipientOf(call)),
      ),
      Batch: unary(gateway, 'Batch', ({ calls }: BatchRequest__Output, caller, call) =>
        gateway.issueAll(caller, calls, recipientOf(call)),
      ),
      Reserve: unary(gateway, 'Reserve', (request: ReserveRequest__Output, caller, call) =>
        andThen(
          gateway.issue(caller, { ...request, form: 'FORM_RANGES' }, () => recipientOf(call)),
          (batch) => ({
            ranges: rangesOf(batch),
          }),
        ),
      ),
      Current: unary(gateway, 'Current', async (request: CurrentRequest__Output, caller) => {
        const last = await gateway.current(caller, request);
        return last ? { [last.shape === 'texts' ? 'textId' : 'id']: textsOf(last)[0] } : {};
      }),
      Decode: unary(gateway, 'Decode', ({ keyspace, id }: DecodeRequest__Output, caller) =>
        gateway.decode(caller, keyspace, id),
      ),
      Discover: unary(gateway, 'Discover', ({ keyspace }: DiscoverRequest__Output, caller) =>
        gateway.discover(caller, keyspace),
      ),
      Stream: serve(PlainStream),
      Exchange: serve(ExchangeStream),
    },
  );
  return () => {
    draining = true;
    for (const stream of streams) stream.drain();
  };
}
