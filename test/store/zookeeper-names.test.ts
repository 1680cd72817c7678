import dns from 'node:dns';
import { once } from 'node:events';
import { createServer, connect as dial, isIP, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { systemClock } from '../../dist/base/environment';
import { freePort, freePorts } from '../support/ports';
import { delay, eventually } from '../support/wait';
import { startZooKeeper, ZooKeeper } from '../support/zookeeper';
import { closeAfterTest, connect, failure, logged, sessionAfter } from './fixtures';

const HOSTS = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];
/** Other systems have only 127.0.0.1, unless they are set up for more. */
const testOnLinux = process.platform === 'linux' ? test : test.skip;
const never = () => new Promise<string[]>(() => {});

let zookeeper: ZooKeeper;
let port: number;
beforeAll(async () => {
  zookeeper = await startZooKeeper();
  [{ port }] = zookeeper.servers;
});
afterAll(() => zookeeper.close());

/** Stands in for the system's resolver, and returns the names that it is asked for. */
function resolveWith(answers: Record<string, () => string[] | Promise<string[]>>) {
  const asked: string[] = [];
  const { lookup } = dns;
  jest.spyOn(dns, 'lookup').mockImplementation(async (name, options, done) => {
    if (isIP(name)) return lookup(name, options, done);
    asked.push(name);
    const hosts = await answers[name]?.();
    if (!hosts) return done(Object.assign(new Error('no such name'), { code: 'ENOTFOUND' }));
    const found = hosts.map((address) => ({ address, family: 4 }));
    return options.all ? done(null, found) : done(null, hosts[0], 4);
  });
  return asked;
}

/** One port on each of `HOSTS`, which leads to that host's target. `reached` has the host of each connection. */
async function relayTo(targetPorts: number[]) {
  const port = await freePort();
  const reached: string[] = [];
  const sockets: Socket[] = [];
  const cut = () => {
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  for (const [i, target] of targetPorts.entries()) {
    const server = createServer((socket) => {
      reached.push(HOSTS[i]);
      sockets.push(socket);
      pipeline(socket, dial(target, '127.0.0.1'), socket, () => {});
    });
    await once(closeAfterTest(server).listen(port, HOSTS[i]), 'listening');
  }
  return { port, reached, cut };
}

async function startServerWithoutQuorum() {
  const config = {};
  for (const id of [1, 2, 3]) config[`server.${id}`] = ['127.0.0.1', ...(await freePorts(2))].join(':');
  const [server] = closeAfterTest(new ZooKeeper(await freePorts(1), { config })).servers;
  await server.start();
  return server;
}

describe('a name with several addresses', () => {
  testOnLinux('reaches the last if the servers at the others have no quorum', async () => {
    const alone = await startServerWithoutQuorum();
    const relay = await relayTo([alone.port, alone.port, port]);
    resolveWith({ 'zk.test': () => HOSTS });
    const store = await connect(`zk.test:${relay.port}`);
    relay.cut();
    await sessionAfter(store, 1);
    // The first session began at a random address, and the second went on from there.
    expect(relay.reached.slice(-4)).toEqual([HOSTS[2], ...HOSTS]);
    expect(logged.join()).toContain(`zk.test:${relay.port} (127.0.0.3)`);
  });

  testOnLinux('reaches each in turn, in whatever order DNS lists them', async () => {
    const relay = await relayTo([port, port, port]);
    const hosts = [...HOSTS];
    resolveWith({ 'zk.test': () => [...hosts.reverse()] });
    const store = await connect(`zk.test:${relay.port}`);
    for (const session of [1, 2]) {
      relay.cut();
      await sessionAfter(store, session);
    }
    expect(relay.reached.sort()).toEqual(HOSTS);
  });

  testOnLinux('is looked up again after a lost connection', async () => {
    const relay = await relayTo([port, port, port]);
    let hosts = HOSTS.slice(0, 2);
    resolveWith({ 'zk.test': () => hosts });
    const store = await connect(`zk.test:${relay.port}`);
    hosts = [HOSTS[2]];
    relay.cut();
    await sessionAfter(store, 1);
    expect(relay.reached.slice(1)).toEqual(hosts);
  });
});

describe('a DNS look-up', () => {
  test('that takes longer than the limit of a handshake still leads to a session, and is logged as slow', async () => {
    resolveWith({ 'zk.test': () => delay(2500, [HOSTS[0]]) });
    expect((await connect(`zk.test:${port}`)).session).toBe(1);
    expect(logged.join()).toMatch(/DNS look-up of zk\.test/);
    expect(logged.join()).not.toMatch(/no answer for 2000 ms/);
  });

  test('that hangs is not repeated, and does not keep the other names waiting', async () => {
    const relay = await relayTo([port]);
    const asked = resolveWith({ 'slow.test': never, 'zk.test': () => [HOSTS[0]] });
    const store = await connect(`slow.test:${relay.port},zk.test:${relay.port}`);
    for (const session of [1, 2]) {
      relay.cut();
      await sessionAfter(store, session);
    }
    expect(asked.filter((name) => name === 'slow.test')).toHaveLength(1);
  });

  test('that hangs or fails is named as the cause at the start, and ZooKeeper is not blamed', async () => {
    resolveWith({ 'slow.test': never });
    // A look-up has 10 s, which pass sooner on a fast clock.
    const { monotonicMs } = systemClock;
    const startMs = monotonicMs();
    jest.spyOn(systemClock, 'monotonicMs').mockImplementation(() => startMs + 4 * (monotonicMs() - startMs));
    const refused = (servers: string, why: RegExp) =>
      expect(connect(servers)).rejects.toMatchObject(failure('unavailable', why));
    await Promise.all([
      refused('slow.test', /^found no address .*DNS look-up of slow\.test has had no answer for \d+ s/),
      refused('absent.test', /^found no address .*DNS look-up of absent\.test failed with ENOTFOUND/),
      refused(`absent.test,127.0.0.1:${await freePort()}`, /ECONNREFUSED; the DNS look-up of absent\.test/),
    ]);
  });

  test('that hangs after a lost connection is named in refusals, until it ends', async () => {
    const relay = await relayTo([port]);
    let answer = Promise.resolve([HOSTS[0]]);
    resolveWith({ 'zk.test': () => answer });
    const store = await connect(`zk.test:${relay.port}`);
    let release: (hosts: string[]) => void;
    answer = new Promise((resolve) => {
      release = resolve;
    });
    relay.cut();
    await eventually(() =>
      expect(store.read('/')).rejects.toThrow(/DNS look-up of zk\.test has had no answer/),
    );
    release([HOSTS[0]]);
    await sessionAfter(store, 1);
  });
});
