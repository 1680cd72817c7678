import type { ClientReadableStream, ServiceError } from '@grpc/grpc-js';
import { within } from '../base/async';
import { systemClock } from '../base/environment';
import { IdmintError } from '../base/errors';
import { errorOfStatus } from '../protocol/statuses';

/** The messages of a server stream. The timeout is for each message, not for them all. */
export async function* messagesOf<Message>(
  address: string,
  timeoutMs: number,
  stream: ClientReadableStream<Message>,
): AsyncGenerator<Message> {
  const messages = stream[Symbol.asyncIterator]();
  const explain = (error: Error): never => {
    throw 'code' in error
      ? errorOfStatus(address, error as ServiceError)
      : new IdmintError('DEADLINE_EXCEEDED', `the idmint server at ${address} gave ${error.message}`);
  };
  try {
    for (;;) {
      const { done, value } = await within(systemClock, timeoutMs, messages.next()).catch(explain);
      if (done) return;
      yield value;
    }
  } finally {
    stream.on('error', () => undefined).cancel();
  }
}
