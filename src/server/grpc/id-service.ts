import { type Server, type ServerDuplexStream, status } from '@grpc/grpc-js';
import type { Long } from '@grpc/proto-loader';
import type { DecodeRequest__Output } from '../../client/generated/idmint/v1/DecodeRequest';
import type { DiscoverRequest__Output } from '../../client/generated/idmint/v1/DiscoverRequest';
import type { IdServiceDefinition } from '../../client/generated/idmint/v1/IdService';
import type { NextRequest__Output } from '../../client/generated/idmint/v1/NextRequest';
import type { Range as RangeMessage } from '../../client/generated/idmint/v1/Range';
import type { ReserveRequest__Output } from '../../client/generated/idmint/v1/ReserveRequest';
import type { StreamRequest__Output } from '../../client/generated/idmint/v1/StreamRequest';
import type { StreamResponse } from '../../client/generated/idmint/v1/StreamResponse';
import type { Topology__Output } from '../../client/generated/idmint/v1/Topology';
import { IdService } from '../../client/protocol';
import { andThen } from '../../core/async';
import type { Batch } from '../../core/batch';
import { IdmintError, toIdmintError } from '../../core/errors';
import { MAX_NEXT_COUNT } from '../../core/limits';
import type { Caller } from '../access';
import type { Recipient } from '../answer-budget';
import type { Gateway } from '../gateway';
import { callerOf, recipientOf, statusOf, unary } from './calls';
import { encodeIds } from './encode-ids';

/** A stream is not read while it is owed this much, in IDs. So a client that never reads costs little memory. */
const MAX_OWED = 400_000;
const MIN_WEIGHT = MAX_OWED / 1_000;

const service: IdServiceDefinition = IdService.service;
const asIs = (bytes: Buffer): Buffer => bytes;

/** The encoder takes two halves as they are, but has to parse text. */
function longOf(value: bigint): Long {
  return { low: Number(BigInt.asIntN(32, value)), high: Number(value >> 32n) } as Long;
}

function rangesOf(batch: Batch): RangeMessage[] {
  const ranges = batch.shape === 'ranges' ? batch.ranges : [];
  return ranges.map(({ first, count, step }) => ({ first: longOf(first), count, step: longOf(step) }));
}

/** Returns a function that ends every stream once it has its answers. */
export function addIdService(server: Server, gateway: Gateway): () => void {
  const streams = new Set<IdStream>();
  let draining = false;
  server.addService(
    {
      ...service,
      Next: { ...service.Next, responseSerialize: encodeIds },
      Stream: { ...service.Stream, responseSerialize: asIs },
    },
    {
      Next: unary(gateway, 'Next', (request: NextRequest__Output, caller, call) =>
        gateway.issue(caller, request, () => recipientOf(call)),
      ),
      Reserve: unary(gateway, 'Reserve', (request: ReserveRequest__Output, caller, call) =>
        andThen(
          gateway.issue(caller, { ...request, form: 'FORM_RANGES' }, () => recipientOf(call)),
          (batch) => ({
            ranges: rangesOf(batch),
          }),
        ),
      ),
      Decode: unary(gateway, 'Decode', ({ keyspace, id }: DecodeRequest__Output, caller) =>
        gateway.decode(caller, keyspace, id),
      ),
      Discover: unary(gateway, 'Discover', ({ keyspace }: DiscoverRequest__Output, caller) =>
        gateway.discover(caller, keyspace),
      ),
      Stream(call: ServerDuplexStream<StreamRequest__Output, Buffer>): void {
        const stream = new IdStream(gateway, call);
        streams.add(stream);
        for (const event of ['close', 'cancelled']) call.on(event, () => streams.delete(stream));
        if (draining) stream.drain();
      },
    },
  );
  return () => {
    draining = true;
    for (const stream of streams) stream.drain();
  };
}

/** A request that has been read, and whose answer has not been written yet. */
interface Debt {
  readonly weight: number;
  settle?(): void;
}

class IdStream {
  /** Those that hold some of the node's budget. */
  private readonly largeDebts = new Set<Debt>();
  private caller?: Caller;
  private accessRevision = -1;
  private topology?: Topology__Output;
  private owed = 0;
  /** Set once no more requests are taken; `error` is the status to end with. */
  private ending?: { readonly error?: IdmintError };

  constructor(
    private readonly gateway: Gateway,
    private readonly call: ServerDuplexStream<StreamRequest__Output, Buffer>,
  ) {
    call.on('data', (request: StreamRequest__Output) => this.take(request));
    call.on('end', () => this.end());
    call.on('close', () => {
      for (const debt of this.largeDebts) debt.settle?.();
    });
    this.identify();
  }

  drain(): void {
    this.end(new IdmintError('STOPPING', 'this node is stopping'));
  }

  /** Again after each change of the tokens, so that a withdrawn one ends its streams. */
  private identify(): void {
    const { gateway } = this;
    try {
      this.caller = callerOf(gateway, this.call);
      this.accessRevision = gateway.access.revision;
    } catch (thrown) {
      const error = toIdmintError(thrown);
      gateway.metrics.observe('Stream', 0, error);
      this.end(error);
    }
  }

  private take(request: StreamRequest__Output): void {
    const { gateway } = this;
    if (!this.ending && this.accessRevision !== gateway.access.revision) this.identify();
    if (this.ending || this.call.destroyed) return;
    const { requestId, form, count, ping } = request;
    const weight =
      form === 'FORM_RANGES' ? MIN_WEIGHT : Math.max(MIN_WEIGHT, Math.min(count, MAX_NEXT_COUNT));
    const debt: Debt = { weight };
    this.owed += weight;
    if (this.owed >= MAX_OWED) this.call.pause();
    if (ping) {
      this.send(debt, { requestId });
      return;
    }
    gateway.run(
      'Stream',
      () => gateway.issue(this.caller as Caller, request, () => this.recipientOf(debt)),
      (error, batch) => {
        if (error)
          this.send(debt, {
            requestId,
            refusal: { code: status[error.code], reason: error.reason, message: error.message },
          });
        else if (batch.shape === 'ranges' && form !== 'FORM_UNSPECIFIED')
          this.send(debt, { requestId, ranges: rangesOf(batch) });
        else this.send(debt, { requestId }, encodeIds(batch));
      },
    );
  }

  private recipientOf(debt: Debt): Recipient {
    this.largeDebts.add(debt);
    const done = new Promise<void>((resolve) => {
      debt.settle = resolve;
    });
    return { connection: this.call.getPeer(), done };
  }

  private send(debt: Debt, answer: StreamResponse, ids?: Buffer): void {
    const { topology } = this.gateway.node.minter;
    if (topology !== this.topology) answer.topology = this.topology = topology;
    const rest = service.Stream.responseSerialize(answer);
    // Two encoded messages in a row read as one.
    this.call.write(ids ? Buffer.concat([ids, rest]) : rest, () => {
      const wasFull = this.owed >= MAX_OWED;
      this.owed -= debt.weight;
      if (debt.settle) {
        debt.settle();
        this.largeDebts.delete(debt);
      }
      if (this.ending) this.endIfSettled();
      else if (wasFull && this.owed < MAX_OWED) this.call.resume();
    });
  }

  private end(error?: IdmintError): void {
    if (this.ending) return;
    this.ending = { error };
    this.endIfSettled();
  }

  private endIfSettled(): void {
    if (this.owed > 0) return;
    if (this.ending?.error) this.call.emit('error', statusOf(this.ending.error));
    else this.call.end();
  }
}
