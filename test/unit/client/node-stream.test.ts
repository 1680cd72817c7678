import { EventEmitter } from 'node:events';
import { batchOf, textsOf } from '../../../src/base/batch';
import { IdmintError } from '../../../src/base/errors';
import { NodeStream } from '../../../src/client/node-stream';
import { AnswerWriter, decodeCalls } from '../../../src/protocol/exchange-messages';
import { IdService } from '../../../src/protocol/id-service';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

const { Exchange } = IdService.service;
const from = (first: number, count: number) => batchOf([{ first: BigInt(first), count, step: 1n }]);

/** A stream whose node the test plays. Messages pass through the real encoding. */
function setUp() {
  const messages = [];
  const call = Object.assign(new EventEmitter(), {
    cancel: jest.fn(),
    write(message, written) {
      messages.push(decodeCalls(Exchange.requestDeserialize(Exchange.requestSerialize(message))));
      written?.();
    },
  });
  const events = { patience: () => 3, topology: () => undefined, served() {}, failed: jest.fn() };
  const stream = new NodeStream('node:1', call as never, events);
  const say = (fill = (_: AnswerWriter) => {}) => {
    const writer = new AnswerWriter();
    fill(writer);
    call.emit('data', Exchange.responseDeserialize(Exchange.responseSerialize(writer.finish())));
  };
  return { call, stream, say, messages, failed: events.failed };
}

function callFor(keyspace: string, count = 1, shardKey?: string) {
  const call = {
    keyspace,
    count,
    shardKey,
    form: 'FORM_COMPACT' as const,
    settled: false,
    strict: false,
    alone: false,
    outcome: undefined,
    answer: (cursor) => Object.assign(call, { outcome: textsOf(cursor.take(count)).join() }),
    refuse: (error) => Object.assign(call, { outcome: error.reason }),
  };
  return call;
}

const outcomesOf = (calls) => calls.map(({ outcome }) => outcome);

test('calls that want the same become one, all share a message, and each answer or refusal finds its callers', () => {
  const { stream, say, messages } = setUp();
  const calls = [callFor('a'), callFor('b', 2), callFor('a', 2), callFor('c', 1, '7'), callFor('c', 1, '8')];
  stream.send([...calls]);
  expect(messages).toMatchObject([
    [
      { keyspace: 'a', count: 3, shardKey: undefined },
      { keyspace: 'b', count: 2 },
      { keyspace: 'c', count: 1, shardKey: '7' },
      { keyspace: 'c', count: 1, shardKey: '8' },
    ],
  ]);
  say((writer) => {
    writer.add(3, { shape: 'texts', ids: ['é-1'] });
    writer.refuse(2, new IdmintError('NOT_ALLOWED', 'no'));
    writer.add(1, { shape: 'numbers', ids: BigInt64Array.of(2n ** 63n - 1n) });
    writer.add(0, from(10, 3));
  });
  expect(outcomesOf(calls)).toEqual(['10', undefined, '11,12', 'NOT_ALLOWED', 'é-1']);
  say((writer) => writer.add(1, { shape: 'numbers', ids: BigInt64Array.of(5n) }));
  expect(calls[1].outcome).toBe('9223372036854775807,5');
});

test('what a caller who gave up leaves of an answer is dropped, not kept for a later caller', () => {
  const { stream, say } = setUp();
  const calls = [callFor('a'), callFor('a'), callFor('a')];
  stream.send(calls.slice(0, 2));
  calls[0].settled = true;
  stream.send(calls.slice(2));
  say((writer) => writer.add(0, from(1, 2)));
  expect(outcomesOf(calls)).toEqual([undefined, '1', undefined]);
});

test('calls whose sum is too much are sent again, each alone', () => {
  const { stream, say, messages } = setUp();
  const calls = [callFor('a', 5), callFor('a')];
  const exhausted = new IdmintError('KEYSPACE_EXHAUSTED', 'too few are left');
  stream.send([...calls]);
  say((writer) => writer.refuse(0, exhausted));
  expect(messages[1]).toMatchObject([{ count: 5 }, { count: 1 }]);
  say((writer) => {
    writer.refuse(1, exhausted);
    writer.add(2, from(9, 1));
  });
  expect(outcomesOf(calls)).toEqual(['KEYSPACE_EXHAUSTED', '9']);
});

test('an answer with more IDs than were asked for reaches no caller', () => {
  const { stream, say } = setUp();
  const call = callFor('a');
  stream.send([call]);
  say((writer) => writer.add(0, from(1, 2)));
  expect(call.outcome).toBe('INTERNAL');
});

test.each([
  ['says nothing', false, 600, 800],
  ['sends only heartbeats', true, 60_000, 60_200],
])('a node that %s is given up, but not early', (_, beats, stillMs, goneMs) => {
  const { stream, say, failed } = setUp();
  const call = callFor('a');
  stream.send([call]);
  if (beats) setInterval(say, 200);
  jest.advanceTimersByTime(stillMs);
  expect(failed).not.toHaveBeenCalled();
  jest.advanceTimersByTime(goneMs - stillMs);
  expect(call.outcome).toBe('NODE_UNREACHABLE');
  expect(failed).toHaveBeenCalledTimes(1);
});

test('a stream whose callers have all given up ends, and the node is not blamed', () => {
  const { stream, say, call, failed } = setUp();
  const waiting = callFor('a');
  stream.send([waiting]);
  setInterval(say, 150);
  jest.advanceTimersByTime(1_000);
  expect(call.cancel).not.toHaveBeenCalled();
  waiting.settled = true;
  jest.advanceTimersByTime(200);
  expect(call.cancel).toHaveBeenCalled();
  expect(failed).not.toHaveBeenCalled();
});

test('a stream in steady use lasts ten seconds, and then ends without a failure', () => {
  const { call, stream, say, failed } = setUp();
  let calls = 0;
  for (; stream.open && calls < 600; calls++) {
    stream.send([callFor('a')]);
    say((writer) => writer.add(calls, from(1, 1)));
    jest.advanceTimersByTime(100);
  }
  expect(calls).toBe(100);
  expect(call.cancel).toHaveBeenCalled();
  expect(failed).not.toHaveBeenCalled();
});
