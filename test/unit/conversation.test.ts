import { EventEmitter } from 'node:events';
import { Conversation } from '../../src/client/conversation';
import type { StreamRequest } from '../../src/client/generated/idmint/v1/StreamRequest';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

/** A stream to a node that answers the requests that `answers` picks, and no others. */
function setUp(answers: (request: StreamRequest) => boolean | undefined) {
  const call = Object.assign(new EventEmitter(), {
    cancel: jest.fn(),
    write(request: StreamRequest) {
      if (answers(request))
        call.emit('data', { requestId: request.requestId, ids: [], textIds: [], ranges: [] });
    },
  });
  const events = { patience: () => 3, topology: () => undefined, failed: jest.fn() };
  const conversation = new Conversation('node:1', call as never, events);
  return { call, conversation, failed: events.failed };
}

test.each([
  ['says nothing', () => false, 600, 800],
  ['answers pings alone', ({ ping }: StreamRequest) => ping, 20_000, 20_200],
])('a node that %s is given up, but not early', async (_, answers, stillMs, goneMs) => {
  const { conversation, failed } = setUp(answers);
  const asked = conversation.ask({ count: 1 });
  jest.advanceTimersByTime(stillMs);
  expect(failed).not.toHaveBeenCalled();
  jest.advanceTimersByTime(goneMs - stillMs);
  await expect(asked).rejects.toMatchObject({ reason: 'NODE_UNREACHABLE' });
  expect(failed).toHaveBeenCalledTimes(1);
});

test('a stream in steady use lasts ten seconds, and then ends without a failure', async () => {
  const { call, conversation, failed } = setUp(() => true);
  let ageMs = 0;
  for (; conversation.open && ageMs < 60_000; ageMs += 100) {
    await conversation.ask({});
    jest.advanceTimersByTime(100);
  }
  expect(ageMs).toBe(10_000);
  expect(call.cancel).toHaveBeenCalled();
  expect(failed).not.toHaveBeenCalled();
});
