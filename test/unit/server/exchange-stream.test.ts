import { Duplex } from 'node:stream';
import { encodeCalls } from '../../../src/protocol/exchange-messages';
import { CallBudget } from '../../../src/server/budgets/call-budget';
import { ExchangeStream } from '../../../src/server/grpc/exchange-stream';

const NO_COLUMNS = { shardKeys: '', scopes: '', idempotencyKeys: '', dates: '', callers: '' };

// The streams' heartbeats never fire.
jest.useFakeTimers();

/** A node whose calls all wait for the store. It notes the keyspace of each call that it has started. */
function setUp() {
  const started: string[] = [];
  const due: (() => void)[] = [];
  const clock = { monotonicMs: () => 0, after: (_, action) => due.push(action) };
  const gateway = {
    node: { env: { clock }, lifecycle: { refuseUnlessRunning() {} } },
    access: { revision: 0, identify: () => ({ peer: true }) },
    calls: new CallBudget(clock),
    metrics: { observeMany() {} },
    follow() {},
    issue: (_, { keyspace }) => new Promise(() => started.push(keyspace)),
  };
  const send = (keyspace: string, calls: number) => {
    const call = new Duplex({ objectMode: true, read() {}, write: (_, __, done) => done() });
    new ExchangeStream(
      gateway,
      Object.assign(call, { metadata: { get: () => [] }, getPeer: () => keyspace }),
    );
    const request = { keyspace, form: 'FORM_COMPACT', count: 1 };
    call.emit('data', { ...NO_COLUMNS, ...encodeCalls(Array.from({ length: calls }, () => request)) });
    return call;
  };
  const turns = (count: number) => {
    for (let i = 0; i < count; i++) for (const action of due.splice(0)) action();
  };
  return { started, send, turns };
}

test('large messages that arrive together are started over many turns, and a small one does not wait', () => {
  const { started, send, turns } = setUp();
  for (let i = 0; i < 30; i++) send(`large-${i}`, 1_000);
  send('small', 10);
  expect(started).toHaveLength(2_010);
  turns(1);
  expect(started).toHaveLength(4_010);
  turns(13);
  expect(started).toHaveLength(30_010);
});

test('a message whose stream ends before its turn draws nothing', () => {
  const { started, send, turns } = setUp();
  const streams = ['a', 'b', 'gone', 'c'].map((keyspace) => send(keyspace, 1_000));
  streams[2].destroy();
  turns(3);
  expect([...new Set(started)]).toEqual(['a', 'b', 'c']);
});
