import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { type DatabaseServer, startRedis } from '../../support/databases';
import type { NodeProcess } from '../../support/nodes';
import { freePort } from '../../support/ports';
import { cleanUp, onCleanUp } from '../../support/process';
import { refusalOf } from '../../support/stub';
import { eventually } from '../../support/wait';
import { drawOnce, redisKey } from './counters';
import { keyspaceOn, newName, nodeWith, unusable } from './keyspaces';

jest.setTimeout(180_000);

const MAX = `${2n ** 63n - 1n}`;
const ASKS_FOR_PAST = unusable(/held 100 when a detach.*--past ID/);
let redis: DatabaseServer;
let node: NodeProcess;
/** Is called in place of passing on the next request that would close a counter. */
let onClosing: ((passOn: () => void) => void) | undefined;

beforeAll(async () => {
  redis = await startRedis();
  const sockets: Socket[] = [];
  const proxy = createServer((near) => {
    const far = connect(redis.port, '127.0.0.1');
    for (const socket of [near, far]) sockets.push(socket.on('error', () => {}));
    far.pipe(near).on('data', (request) => {
      // The amount is 0, and the least value is the maximum.
      const intercept = request.includes(`\n0\r\n$19\r\n${MAX}`) && onClosing;
      if (!intercept) return far.write(request);
      onClosing = undefined;
      intercept(() => far.write(request));
    });
  });
  const port = await freePort();
  await once(proxy.listen(port, '127.0.0.1'), 'listening');
  onCleanUp(() => {
    proxy.close();
    for (const socket of sockets) socket.destroy();
  });
  node = await nodeWith({ redis: redis.urlAt(port) });
});
// A detach would compare its counter with those of the tests before.
afterEach(async () => {
  const [{ keyspaces }] = await node.admin.collect('ListKeyspaces');
  for (const { spec } of keyspaces.filter(({ detached }) => detached === false))
    await node.admin.call('RetireKeyspace', { name: spec.name });
});
afterAll(cleanUp);

/** Starts a detach of a counter at 100, and resolves when the request that closes it is on its way. */
async function aboutToClose(options: object = {}) {
  const key = newName();
  const counter = await redisKey(redis, key, 100n);
  const keyspace = await keyspaceOn(node, counter);
  const closing = new Promise<() => void>((resolve) => (onClosing = resolve));
  const answer = keyspace.detach(options).catch((error) => error);
  const passOn = await Promise.race([
    closing,
    answer.then(() => Promise.reject(new Error('nothing was closed'))),
  ]);
  return { key, counter, keyspace, answer, passOn };
}

async function killedWhileClosing(lands: boolean, options?: object) {
  const { key, counter, keyspace, passOn } = await aboutToClose(options);
  await node.kill();
  const land = async () => {
    passOn();
    await eventually(async () => `${await counter.stored()}` === MAX);
  };
  if (lands) await land();
  await node.start();
  await eventually(() => node.admin.collect('ListKeyspaces'));
  return { key, counter, keyspace, land };
}

test('an old writer that draws just before the counter closes is passed too', async () => {
  const { counter, keyspace, answer, passOn } = await aboutToClose();
  expect(await drawOnce(counter)).toEqual(['101']);
  passOn();
  expect(await answer).toEqual({ detached: true, passed: '101', counterValue: '101' });
  expect(await keyspace.next()).toEqual(['102']);
});

describe('when the node is killed after the counter closed', () => {
  test('calls and a second run name the recorded value, and ask for the last ID', async () => {
    const { keyspace } = await killedWhileClosing(true);
    expect(await refusalOf(keyspace.next())).toMatchObject(ASKS_FOR_PAST);
    await expect(keyspace.detach()).rejects.toMatchObject(ASKS_FOR_PAST);
    expect((await node.status()).problems).toContainEqual(ASKS_FOR_PAST.message);
    expect(await keyspace.detach({ past: 7 })).toEqual({ detached: true, passed: '100' });
    expect(await keyspace.next()).toEqual(['101']);
  });

  test('the same command finishes a detach that named the last ID', async () => {
    const { keyspace } = await killedWhileClosing(true, { past: 700 });
    expect(await keyspace.detach({ past: 700 })).toEqual({ detached: true, passed: '700' });
    expect(await keyspace.next()).toEqual(['701']);
    expect(await keyspace.detach({ past: 700 })).toEqual({ detached: true });
    await expect(keyspace.detach({ past: 701 })).rejects.toThrow(/detached already; .*keyspace advance/);
  });

  test('a backup does not take the maximum for a position', async () => {
    const { keyspace } = await killedWhileClosing(true);
    expect(JSON.parse(await node.cli('backup')).marks[`/counters/${keyspace.name}`].value).toBe('100');
  });
});

describe('when the node is killed before the counter closed', () => {
  test('both sides go on sharing it, and a second run closes it where it then stands', async () => {
    const { counter, keyspace } = await killedWhileClosing(false);
    const ids = [await drawOnce(counter), await eventually(() => keyspace.next()), await drawOnce(counter)];
    expect(ids.flat()).toEqual(['101', '102', '103']);
    expect(await keyspace.detach()).toEqual({ detached: true, passed: '103', counterValue: '103' });
  });

  test('a request that lands late is noticed', async () => {
    const { keyspace, land } = await killedWhileClosing(false);
    await land();
    expect(await refusalOf(keyspace.next())).toMatchObject(ASKS_FOR_PAST);
  });

  test('a counter that old writers use up unseen is not taken for closed', async () => {
    const { key, keyspace } = await killedWhileClosing(false);
    await redis.ask('INCRBY', key, `${BigInt(MAX) - 100n}`);
    expect(await refusalOf(keyspace.next())).toMatchObject(ASKS_FOR_PAST);
  });

  test.each([
    ['a draw', ({ keyspace }) => keyspace.next()],
    ['the status', ({ counter }) => drawOnce(counter).then(() => node.status())],
    ['a backup', ({ counter }) => drawOnce(counter).then(() => node.cli('backup'))],
  ])('the recorded value is forgotten once %s finds that the counter has moved on', async (_, look) => {
    const { key, counter, keyspace } = await killedWhileClosing(false);
    await look({ counter, keyspace });
    await redis.ask('SET', key, MAX);
    const refusal = await refusalOf(keyspace.next());
    expect(refusal).toMatchObject(unusable(/highest number/));
    expect(refusal.message).not.toContain('held 100');
  });
});
