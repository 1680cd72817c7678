import { execFile } from 'node:child_process';
import net from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort } from '../support/ports';
import { startProxy } from '../support/proxy';
import { delay } from '../support/wait';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';
import { closeAfterTest, connect, create, failure, logged, sessionAfter, set } from './fixtures';

describe('with one server', () => {
  let zookeeper: ZooKeeper;
  beforeAll(async () => {
    zookeeper = await startZooKeeper();
  });
  afterAll(() => zookeeper.close());

  async function silentAddress() {
    const proxy = closeAfterTest(await startProxy(zookeeper.servers[0].port));
    proxy.blackHole();
    return proxy.address;
  }

  test('connecting finds a live server among silent ones, and names them all if there is none', async () => {
    const dead = [await silentAddress(), await silentAddress(), `127.0.0.1:${await freePort()}`].join();
    const startMs = performance.now();
    const [store] = await Promise.all([
      connect(`${dead},${zookeeper.connectString()}`),
      expect(connect(dead)).rejects.toMatchObject(
        failure('unavailable', new RegExp(`^no ZooKeeper server answers at ${dead} .*$`)),
      ),
    ]);
    expect(store.session).toBe(1);
    expect(performance.now() - startMs).toBeLessThan(7500);
  });

  test('an IPv6 literal is dialled as written', async () => {
    const { port } = zookeeper.servers[0];
    // Redirected, since not every machine has IPv6.
    const dial = jest
      .spyOn(net, 'connect')
      .mockImplementation(() => new net.Socket().connect(port, '127.0.0.1'));
    await connect(`[::1]:${port}`);
    expect(dial).toHaveBeenCalledWith({ host: '::1', port });
  });

  test('close lets the process exit, whatever state the connection is in', async () => {
    const script = join(__dirname, 'close-in-each-state.ts');
    const port = `${zookeeper.servers[0].port}`;
    const run = promisify(execFile)(process.execPath, ['--import', 'tsx', script, port], { timeout: 30_000 });
    expect((await run).stdout).toBe('sessions 0,0,0,0,0,0; connections 0,0,0,0,0,0; timers 0\n');
  });

  test('a server restored from an older copy means a new session, so the loss can be looked for', async () => {
    const store = await connect(zookeeper.connectString());
    await store.createRoot();
    await store.commit([create('/mark', 'old')]);
    const copies = zookeeper.copyData();
    await store.commit([set('/mark', 'new', 0)]);
    await zookeeper.restoreData(copies);
    await zookeeper.start();
    await sessionAfter(store, 1);
    expect(await store.read('/mark')).toEqual({ data: 'old', version: 0 });

    await zookeeper.wipe();
    await zookeeper.start();
    await sessionAfter(store, 2);
    expect(await store.read('/')).toBeUndefined();
  });
});

describe('with three servers', () => {
  let zookeeper: ZooKeeper;
  beforeAll(async () => {
    // A follower then grants sessions without the leader, so the handshake is no barrier.
    zookeeper = await startZooKeeper({ size: 3, config: { localSessionsEnabled: 'true', syncLimit: 25 } });
  });
  afterAll(() => zookeeper.close());

  test('a session on a lagging follower begins only once the follower has caught up', async () => {
    const leader = await zookeeper.leader();
    const [follower] = zookeeper.servers.filter((server) => server !== leader);
    const key = `server.${leader.id}`;
    const original = follower.options;
    const [host, quorumPort, electionPort] = String(original.config?.[key]).split(':');
    const link = closeAfterTest(await startProxy(Number(quorumPort)));
    follower.options = { config: { ...original.config, [key]: `${host}:${link.port}:${electionPort}` } };
    await follower.kill();
    await zookeeper.start();
    follower.options = original;

    const writer = await connect(`${leader.address}/lagging`);
    link.hold();
    await writer.createRoot();
    const reading = connect(`${follower.address}/lagging`).then((store) => store.read('/'));
    await delay(500);
    link.release();
    expect(await reading).toBeDefined();
    await follower.kill();
  });

  test('a store moves on when its server dies, and keeps every confirmed write', async () => {
    await zookeeper.start();
    const store = await connect(zookeeper.connectString());
    await store.createRoot();
    await store.commit([create('/mark', 'confirmed')]);
    const connected = logged.find((line) => line.startsWith('connected'));
    await zookeeper.servers.find(({ address }) => connected?.includes(address))?.kill();
    await sessionAfter(store, 1);
    expect(await store.commit([set('/mark', 'next', 0)])).toMatchObject([{ version: 1 }]);
  });
});
