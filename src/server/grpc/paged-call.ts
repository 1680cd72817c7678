import type { handleServerStreamingCall, ServerWritableStream } from '@grpc/grpc-js';
import { within } from '../../base/async';
import { IdmintError } from '../../base/errors';
import { MIB } from '../../base/limits';
import type { Caller } from '../access/access';
import type { Gateway } from '../gateway';
import { callerOf, recipientOf, statusOf } from './calls';

/** A caller that has not read for this long loses its call, which would otherwise hold its room for good. */
const STALLED_MS = 60_000;

/** An admin call whose answer is a stream. A page is made only when the caller has read the earlier ones. */
export function paged<Request, Response>(
  gateway: Gateway,
  check: (caller: Caller) => void,
  pages: (caller: Caller, request: Request) => AsyncIterable<Response>,
): handleServerStreamingCall<Request, Response> {
  return (call) =>
    gateway.run(
      undefined,
      () => call.getPeer(),
      () => {
        const caller = callerOf(gateway, call);
        check(caller);
        return gateway.overview(recipientOf(call), async () => {
          for await (const page of pages(caller, call.request)) {
            if (call.cancelled) return;
            if (!call.write(page))
              await within(gateway.node.env.clock, STALLED_MS, drained(call)).catch(stalled);
          }
        });
      },
      (error) => (error ? call.emit('error', statusOf(error)) : call.end()),
    );
}

/** Text in pieces that each fit into a message. Empty text is one piece. */
export function piecesOf(text: string): Buffer[] {
  const bytes = Buffer.from(text);
  return Array.from({ length: Math.ceil(bytes.length / MIB) || 1 }, (_, i) =>
    bytes.subarray(i * MIB, (i + 1) * MIB),
  );
}

function drained(call: ServerWritableStream<unknown, never>): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      call.off('drain', done).off('cancelled', done);
      resolve();
    };
    call.on('drain', done).on('cancelled', done);
  });
}

function stalled(): never {
  throw new IdmintError(
    'DEADLINE_EXCEEDED',
    `the call was ended because the caller read nothing for ${STALLED_MS / 1000} s; call again, and keep reading`,
  );
}
