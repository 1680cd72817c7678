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

const MAX = `${2n ** 63n - 1n}`;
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
afterAll(cleanUp);

/** Starts a detach of a counter at 100, and resolves when the request that closes it is on its way. */
async function aboutToClose(options: object = {}) {
  const counter = await redisKey(redis, newName(), 100n);
  const keyspace = await keyspaceOn(node, counter);
  const closing = new Promise<() => void>((resolve) => (onClosing = resolve));
  const answer = keyspace.detach(options).catch((error) => error);
  const passOn = await Promise.race([
    closing,
    answer.then(() => Promise.reject(new Error('nothing was closed'))),
  ]);
  return { counter, keyspace, answer, passOn };
}

async function killedWhileClosing(lands: boolean, options?: object) {
  const { counter, keyspace, passOn } = await aboutToClose(options);
  await node.kill();
  const land = async () => {
    passOn();
    await eventually(async () => `${await counter.stored()}` === MAX);
  };
  if (lands) await land();
  await node.start();
  await eventually(() => node.admin.collect('ListKeyspaces'));
  return { counter, keyspace, land };
}

test('an old writer that draws just before the counter closes is passed too', async () => {
  const { counter, keyspace, answer, passOn } = await aboutToClose();
  expect(await drawOnce(counter)).toEqual(['101']);
  passOn();
  expect(await answer).toEqual({ detached: true, passed: '101', counterValue: '101' });
  expect(await keyspace.next()).toEqual(['102']);
});

describe('when the node is killed after the counter closed', () => {
  test.each([{}, { past: 7 }])('a second run with %j goes by the recorded value', async (options) => {
    const { keyspace } = await killedWhileClosing(true);
    expect(await keyspace.detach(options)).toEqual({ detached: true, passed: '100', counterValue: '100' });
    expect(await keyspace.next()).toEqual(['101']);
  });

  test('the next call finishes the detach, above what the operator named', async () => {
    const { keyspace } = await killedWhileClosing(true, { past: 700 });
    expect(await eventually(() => keyspace.next())).toEqual(['701']);
    expect(await keyspace.detach({ past: 700 })).toEqual({ detached: true, counterValue: '100' });
    await expect(keyspace.detach({ past: 701 })).rejects.toThrow(/detached already; move it on with advance/);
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
    expect(await eventually(() => keyspace.next())).toEqual(['101']);
  });

  test('the recorded value is forgotten once the counter has moved on', async () => {
    const { counter, keyspace } = await killedWhileClosing(false);
    await eventually(() => keyspace.next());
    await drawOnce(counter);
    await redis.ask('SET', (counter.spec as { counter: string }).counter.split('/')[1], MAX);
    expect(await refusalOf(keyspace.next())).toMatchObject(unusable(/highest number/));
  });
});
