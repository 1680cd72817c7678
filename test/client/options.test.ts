import { getEventListeners } from 'node:events';
import { IdmintClient } from '../../dist/client';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { clientOf, failureOf } from './support';

let node: NodeProcess;
beforeAll(async () => {
  node = await startNode();
  await node.create('users', { kind: 'sequence', max: '1000000' });
});
afterAll(cleanUp);

test('every method refuses an option that it does not know, and draws nothing', async () => {
  const client = clientOf(node);
  const before = await client.nextNumber('users');
  for (const options of [
    { idempotency_key: 'a' },
    { timeoutMs: 1_000, timeout: 5 },
    5_000,
    AbortSignal.abort(),
  ] as never[]) {
    const calls = [
      client.next('users', options),
      client.nextMany('users', 2, options),
      client.nextNumber('users', options),
      clientOf(node).nextNumber('users', options),
      client.nextText('users', options),
      client.nextManyText('users', 2, options),
      client.reserve('users', 2, options),
      client.decode('users', 1, options),
      client.buffer('users', options),
    ];
    for (const { reason, message } of await Promise.all(calls.map(failureOf)))
      expect([reason, message]).toEqual([
        'INVALID_REQUEST',
        expect.stringMatching(/is not an option|must be an object/),
      ]);
  }
  expect(await client.nextNumber('users')).toBe(before + 1);
});

test.each([{ server: '127.0.0.1' }, { tls: { servername: 'ids' } }])(
  'a client is not made with %j',
  (options) => {
    expect(() => new IdmintClient(options as never)).toThrow(/"server(name)?" is not an option/);
  },
);

test('calls share one listener on a signal, and leave none behind', async () => {
  const client = clientOf(node);
  const { signal } = new AbortController();
  const calls = Array.from({ length: 50 }, (_, i) => client.next(i % 2 ? 'users' : 'absent', { signal }));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await Promise.allSettled(calls);
  expect(getEventListeners(signal, 'abort')).toHaveLength(0);
});
