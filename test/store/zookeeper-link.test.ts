import ConnectionManager from 'node-zookeeper-client/lib/ConnectionManager';
import { delay, eventually } from '../support/wait';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';
import { connectThroughProxy, create, failure, logged, sessionAfter, set } from './fixtures';

let zookeeper: ZooKeeper;
beforeAll(async () => {
  zookeeper = await startZooKeeper();
});
afterAll(() => zookeeper.close());

const setUp = (options = {}) => connectThroughProxy(zookeeper.servers[0].port, options);

describe('a broken link', () => {
  test('fails calls at once, and never sends them later', async () => {
    const { store, proxy } = await setUp();
    const sessions: number[] = [];
    store.onSessionChange(() => sessions.push(store.session));
    proxy.refuse();
    await eventually(() => store.session === 0);
    const commit = store.commit([set('/mark', 'late', 0)]);
    proxy.release();
    await expect(commit).rejects.toMatchObject(failure('unavailable', /not connected/));
    await sessionAfter(store, 1);
    expect(await store.read('/mark')).toEqual({ data: 'first', version: 0 });
    expect(sessions).toEqual([0, 2]);
  });

  test('does not repeat a write whose reply was cut in half', async () => {
    const { store, proxy } = await setUp();
    proxy.cutMidReply();
    await expect(store.commit([create('/mark/n-', '', 'sequential')])).rejects.toMatchObject(
      failure('unavailable'),
    );
    expect(store.session).toBe(0);
    await sessionAfter(store, 1);
    expect(await store.list('/mark')).toEqual(['n-0000000000']);
  });

  test('reports a write that lands after its socket is gone as unavailable', async () => {
    const { store, direct, proxy } = await setUp();
    proxy.hold('requests');
    const commit = store.commit([set('/mark', 'late', 0)]);
    await expect(commit).rejects.toMatchObject(failure('unavailable', /no answer/));
    expect(await direct.read('/mark')).toMatchObject({ data: 'first' });
    proxy.release();
    await eventually(async () => expect(await direct.read('/mark')).toEqual({ data: 'late', version: 1 }));
  });

  test('is noticed without any call, and its ephemeral record times out', async () => {
    const { store, direct, proxy } = await setUp({ sessionTimeoutMs: 2000 });
    await store.commit([create('/mark/m-', '', 'ephemeral-sequential')]);
    proxy.blackHole();
    await eventually(() => store.session === 0, { timeoutMs: 5000 });
    await eventually(async () => expect(await direct.list('/mark')).toEqual([]));
    proxy.release();
    await sessionAfter(store, 1);
  });

  test.each([
    ['a truncated frame', (reply: Buffer) => Buffer.concat([Buffer.of(0, 0, 0, 18), reply.subarray(4, 22)])],
    ['an empty frame', () => Buffer.alloc(4)],
    ['a reply to no request', (reply: Buffer) => Buffer.from(reply).fill(7, 4, 8)],
    ['another protocol', () => Buffer.from('HTTP/1.1 400 Bad Request\r\n\r\n')],
  ])('that delivers %s costs a session and not the process', async (_, rewrite) => {
    const { store, proxy } = await setUp();
    proxy.rewriteReply(rewrite);
    await expect(store.read('/mark')).rejects.toMatchObject(failure('unavailable', /unreadable|closed/));
    await sessionAfter(store, 1);
    expect(await store.read('/mark')).toMatchObject({ data: 'first' });
  });

  test('fires each watch once it is back, and the watch works again', async () => {
    const { store, direct, proxy } = await setUp();
    const listener = jest.fn();
    store.watch('/mark', listener);
    proxy.cut();
    await sessionAfter(store, 1);
    expect(listener).toHaveBeenCalledTimes(1);
    await store.read('/mark');
    await direct.commit([set('/mark', 'second', 0)]);
    await eventually(() => expect(listener).toHaveBeenCalledTimes(2));
  });
});

describe('a healthy session', () => {
  test('outlasts its timeout with no calls, while watch events arrive', async () => {
    const { store, direct } = await setUp({ sessionTimeoutMs: 1500 });
    const { store: idle } = await setUp({ sessionTimeoutMs: 1500 });
    const listener = jest.fn();
    store.watch('/mark', listener);
    for (let version = 0; version < 25; version++) {
      await direct.commit([set('/mark', '', version)]);
      await delay(100);
    }
    expect([store.session, idle.session]).toEqual([1, 1]);
    // One call per change at most: watchers do not pile up.
    expect(listener.mock.calls.length).toBeGreaterThan(5);
    expect(listener.mock.calls.length).toBeLessThanOrEqual(25);
  });

  test('outlasts a stall of this process in the middle of a call', async () => {
    const { store } = await setUp();
    const read = store.read('/mark');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2300);
    expect(await read).toMatchObject({ data: 'first' });
    expect(store.session).toBe(1);
  });

  test('outlasts a pipeline that is always waiting but keeps moving', async () => {
    const { store, proxy } = await setUp();
    let previous = store.read('/mark');
    for (let round = 0; round < 8; round++) {
      // The call after the one that is being answered is held, so one is open at all times.
      proxy.hold('replies');
      await delay(300);
      proxy.release();
      proxy.hold('requests');
      const next = store.read('/mark');
      await previous;
      previous = next;
      await delay(10);
      proxy.release();
    }
    await previous;
    expect(store.session).toBe(1);
  });

  test('reads 10,000 replies that arrive together', async () => {
    const { store, proxy } = await setUp();
    const dials = jest.spyOn(ConnectionManager.prototype, 'connect');
    proxy.cut();
    await sessionAfter(store, 1);
    // Socket reads are capped at 64 KiB, so the replies are joined behind the socket.
    const { socket } = dials.mock.contexts[0];
    const [receive] = socket.listeners('data');
    const chunks: Buffer[] = [];
    socket.removeAllListeners('data').on('data', (chunk: Buffer) => chunks.push(chunk));
    const reads = Promise.all(Array.from({ length: 10_000 }, () => store.read('/none')));
    // A byte of progress per poll keeps a slow machine from looking like a dead link.
    let fed = 0;
    await eventually(() => {
      const all = Buffer.concat(chunks);
      const complete = all.length >= 10_000 * 20;
      const end = complete ? all.length : Math.min(all.length, fed + 1);
      receive(all.subarray(fed, end));
      fed = end;
      return complete;
    });
    socket.removeAllListeners('data').on('data', receive);
    expect(await reads).toHaveLength(10_000);
    expect(store.session).toBe(2);
  });

  test('goes on past 2^31 requests', async () => {
    const dials = jest.spyOn(ConnectionManager.prototype, 'connect');
    const { store } = await setUp();
    dials.mock.contexts[1].xid = 2 ** 31 - 3;
    await Promise.all(Array.from({ length: 6 }, (_, version) => store.commit([set('/mark', '', version)])));
    expect(await store.read('/mark')).toEqual({ data: '', version: 6 });
    expect(store.session).toBe(1);
  });

  test('takes a write just under 1 MiB, and refuses a larger one before sending it', async () => {
    const { store } = await setUp();
    const data = 'x'.repeat(2 ** 20 - 100);
    await store.commit([set('/mark', data, 0)]);
    expect((await store.read('/mark'))?.data).toHaveLength(data.length);
    const half = 'é'.repeat(2 ** 18);
    await expect(store.commit([create('/a', half), create('/b', half)])).rejects.toMatchObject({
      reason: 'LIMIT_REACHED',
      message: expect.stringContaining('1 MiB'),
    });
    expect(await store.list('/')).toEqual(['mark']);
    expect(store.session).toBe(1);
  });

  test('outlasts a watcher that throws', async () => {
    const { store } = await setUp();
    const listener = jest.fn();
    store.watch('/mark', () => {
      throw new Error('a bug');
    });
    store.watch('/mark', listener);
    await store.commit([set('/mark', '', 0)]);
    await eventually(() => expect(listener).toHaveBeenCalled());
    expect(await store.read('/mark')).toMatchObject({ version: 1 });
    expect(store.session).toBe(1);
    expect(logged.join()).toMatch(/a bug/);
  });
});
