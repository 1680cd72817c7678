import { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { systemClock } from '../../../src/base/environment';
import { encodeCalls } from '../../../src/protocol/exchange-messages';
import { CallBudget } from '../../../src/server/budgets/call-budget';
import { ExchangeStream } from '../../../src/server/grpc/exchange-stream';

const NO_COLUMNS = { shardKeys: '', scopes: '', idempotencyKeys: '', dates: '', callers: '' };

/** A node whose calls all wait for the store. It notes the keyspace of each call that it has started. */
function setUp() {
  const started: string[] = [];
  const clock = { ...systemClock };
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
  return { started, send };
}

async function turns(count: number) {
  for (let i = 0; i < count; i++) await setImmediate();
}

test('large messages that arrive together are started over many turns, and a small one does not wait', async () => {
  const { started, send } = setUp();
  const streams = Array.from({ length: 30 }, (_, i) => send(`large-${i}`, 1_000));
  streams.push(send('small', 10));
  expect(started).toHaveLength(2_010);
  await turns(1);
  expect(started).toHaveLength(4_010);
  await turns(13);
  expect(started).toHaveLength(30_010);
  for (const stream of streams) stream.destroy();
});

test('a message whose stream ends before its turn draws nothing', async () => {
  const { started, send } = setUp();
  const streams = ['a', 'b', 'gone', 'c'].map((keyspace) => send(keyspace, 1_000));
  streams[2].destroy();
  await turns(3);
  expect([...new Set(started)]).toEqual(['a', 'b', 'c']);
  for (const stream of streams) stream.destroy();
});
