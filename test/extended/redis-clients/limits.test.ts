import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import RedisParser from 'redis-parser';
import { httpOutcome, SERVED } from '../../server/fixtures';
import { memoryOf, memoryProbe } from '../../support/memory';
import { type NodeProcess, startCluster, startNode } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { encode, numbers, respClient, socketTo, times } from '../../support/resp';
import { plainStub } from '../../support/stub';
import { delay, eventually } from '../../support/wait';
import { mutated } from '../../unit/seeded';

jest.setTimeout(300_000);

let node: NodeProcess;

beforeEach(async () => {
  node = await startNode({ redis: true, env: memoryProbe() });
  await node.create('orders', { kind: 'sequence' });
  await node.create('chat', { kind: 'sequence', scoped: true });
  await node.create('uuids', { kind: 'uuid' });
});
afterEach(cleanUp);

const position = async () => Number((await respClient(node.redisPort).ask('GET orders'))[0]);

/** Resolves with the position of "orders" once it has stopped moving. */
function restingPosition() {
  return eventually(
    async () => {
      const before = await position();
      await delay(500);
      return before > 0 && before === (await position()) && before;
    },
    { timeoutMs: 40_000 },
  );
}

test('damaged requests get well-formed replies, and the node goes on serving', async () => {
  const names = [
    'INCR',
    'INCRBY',
    'NEXT',
    'GET',
    'MULTI',
    'EXEC',
    'DISCARD',
    'AUTH',
    'CLIENT',
    'COMMAND',
    'INFO',
    'CONFIG',
    'SELECT',
    'PING',
    'SET',
    'constructor',
  ];
  const argument = fc.constantFrom(
    'orders',
    'orders',
    'chat:1',
    'chat:',
    'uuids',
    ':',
    '2',
    '-1',
    '9'.repeat(19),
    'DATE',
    'SHARD-KEY',
    'IDEMPOTENCY-KEY',
    'INFO',
    'SETNAME',
    '__proto__',
    '\r\n+OK',
    '',
  );
  const command = fc.oneof(
    fc.constant(['INCR', 'orders']),
    fc
      .tuple(fc.constantFrom(...names), fc.array(argument, { maxLength: 4 }))
      .map(([name, rest]) => [name, ...rest]),
  );
  const pipeline = fc
    .array(command, { minLength: 1, maxLength: 30, size: 'max' })
    .map((commands) => encode(...commands).toString());
  const inputs = fc.sample(mutated(pipeline, ['*', '$', '\r\n', '\n', '-1', '99999999', '*1\r\n', '\0']), {
    seed: 2026,
    numRuns: 5_000,
  });
  const fail = (error) => {
    throw error;
  };
  let replyCount = 0;
  for (const input of inputs) {
    const output = await buffer(socketTo(node.redisPort).end(input));
    let last: unknown;
    const take = (reply) => {
      last = reply;
      replyCount++;
    };
    // The mark is read as a reply of its own only if all before it was complete.
    new RedisParser({ returnReply: take, returnError: take, returnFatalError: fail }).execute(
      Buffer.concat([output, Buffer.from('+end\r\n')]),
    );
    expect({ input, last, internal: output.includes('INTERNAL') }).toEqual({
      input,
      last: 'end',
      internal: false,
    });
  }
  expect(replyCount).toBeGreaterThan(5 * inputs.length);
  expect(node.log).not.toContain('"level":"error"');
  expect(await position()).toBeGreaterThan(inputs.length);
});

test('a client may send two million commands before it reads any reply', async () => {
  const socket = socketTo(node.redisPort);
  socket.end(Buffer.concat(times(200, encode(...times(10_000, 'INCR orders')))));
  await once(socket, 'finish');
  const replies = (await buffer(socket)).toString();
  expect(
    replies ===
      numbers(1, 2_000_000)
        .map((id) => `:${id}\r\n`)
        .join(''),
  ).toBe(true);
});

test.each([
  ['small replies', ['INCR orders', 'COMMAND'], 300_000],
  ['large replies', ['NEXT orders 100000', 'NEXT uuids 100000', 'NEXT chat:1 100'], 300],
])(
  'clients that never read their %s take bounded memory, and give it back when they go',
  async (_, commands, rounds) => {
    const before = await memoryOf(node);
    const bytes = Buffer.concat(times(rounds, encode(...commands)));
    const sockets = Array.from({ length: 10 }, () => socketTo(node.redisPort).end(bytes));
    await restingPosition();
    expect((await memoryOf(node)).liveMiB - before.liveMiB).toBeLessThan(100);
    expect(await plainStub(node.address).next('orders')).toHaveLength(1);

    for (const socket of sockets) socket.destroy();
    await eventually(async () => expect((await memoryOf(node)).liveMiB - before.liveMiB).toBeLessThan(10));
    const replies = await respClient(node.redisPort).ask(...times(5, 'NEXT uuids 100000'));
    expect(replies.map(({ length }) => length)).toEqual(times(5, 100_000));
  },
);

test('a client that was not read for a while gets all its replies once it reads', async () => {
  const socket = socketTo(node.redisPort).end(
    Buffer.concat(times(100_000, encode('INCR orders', 'COMMAND'))),
  );
  expect(await restingPosition()).toBeLessThan(100_000);
  const replies = await buffer(socket);
  expect(replies.subarray(-2_000).toString()).toContain(':100000\r\n');
});

test('many connections with large and small calls on the store all get their replies', async () => {
  const commands = times(3, [
    'NEXT chat:a 20',
    'NEXT uuids 50000',
    'NEXT chat:b 100000',
    'NEXT chat:a 9',
  ]).flat();
  const all = await Promise.all(Array.from({ length: 8 }, () => respClient(node.redisPort).ask(...commands)));
  for (const replies of all)
    expect(replies.map(({ length }) => length)).toEqual(times(3, [20, 50_000, 100_000, 9]).flat());
});

test('a thousand connections with deep pipelines all get their replies, and each number once', async () => {
  await node.create('strict', { kind: 'sequence', strict: true });
  const clients = Array.from({ length: 1_000 }, () => respClient(node.redisPort));
  await Promise.all(clients.map(({ ask }) => ask('PING')));
  const bytes = encode(...times(500, 'INCR strict'));
  // The node then finds all the pipelines at once.
  node.pause();
  for (const { socket } of clients) socket.write(bytes);
  node.resume();
  const replies = (await Promise.all(clients.map(({ receive }) => receive(500)))).flat();
  expect(new Set(replies.filter((reply) => reply <= 500_000n)).size).toBe(500_000);
});

test('deep pipelines that wait for the store take bounded memory, and leave room for other callers', async () => {
  const { nodes, zookeeper } = await startCluster({ size: 1, redis: true, env: memoryProbe() });
  const [member] = nodes;
  await member.create('chat', { kind: 'sequence', scoped: true });
  const clients = Array.from({ length: 40 }, () => respClient(member.redisPort));
  await Promise.all(clients.map(({ ask }) => ask('INCR chat:0')));
  const bytes = encode(...numbers(1, 3_000).map((i) => `INCR chat:${i}`));
  const before = await memoryOf(member);
  zookeeper.pause();
  try {
    for (const { socket } of clients) socket.write(bytes);
    await delay(500);
    expect(await httpOutcome(member, 'default')).toBe(SERVED);
    expect((await memoryOf(member)).liveMiB - before.liveMiB).toBeLessThan(96);
  } finally {
    zookeeper.resume();
  }
});

test('transactions that stay open take bounded memory, and free their room when they end', async () => {
  const before = await memoryOf(node);
  const commands = ['MULTI', ...numbers(0, 10_000).map((i) => `INCR chat:${'x'.repeat(80)}${i}`)];
  const bytes = encode(...commands);
  const clients = Array.from({ length: 100 }, () => respClient(node.redisPort));
  const refusals = new Set<string>();
  for (const { socket, receive } of clients) {
    socket.write(bytes);
    refusals.add((await receive(commands.length)).find((reply) => reply.startsWith('-'))?.split(':')[0]);
  }
  expect([...refusals]).toEqual([undefined, '-TRYAGAIN BUSY']);
  expect((await memoryOf(node)).liveMiB - before.liveMiB).toBeLessThan(64);
  const { ask } = clients.pop();
  expect(await ask('EXEC')).toEqual([expect.stringMatching(/^-EXECABORT /)]);
  expect((await ask('MULTI', 'INCR orders', 'EXEC')).at(-1)).toEqual([1n]);

  for (const { socket } of clients) socket.destroy();
  const long = ['MULTI', ...times(10_000, 'INCR orders'), 'EXEC'];
  await eventually(async () => expect((await ask(...long)).at(-1)).toHaveLength(10_000));
  // Together these would take more than the node's room, if finished ones were not freed.
  for (let i = 0; i < 30; i++) expect((await ask(...long)).at(-1)).toHaveLength(10_000);
});

test('a client that never reads is disconnected, and an idle one is not', async () => {
  const idle = respClient(node.redisPort);
  const stuck = socketTo(node.redisPort);
  stuck.write(Buffer.concat(times(1_000_000, encode('COMMAND'))));
  await new Promise((resolve) => stuck.once('close', resolve));
  expect(await idle.ask('PING')).toEqual(['PONG']);
});
