import { formed, idmintOk, type NodeProcess, ownerOf, startNode } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { plainStub } from '../../support/stub';
import { eventually } from '../../support/wait';
import { formZooKeeper } from './kubectl';
import { PATIENCE, type Pod, Pods } from './pods';
import { render } from './tools';
import { apacheZooKeeper, debianZooKeeper } from './zookeeper-images';

const CONFIG = '/config/zoo.cfg';
const SETTING = /^db\.autocreate=false$/m;
/** Several times as long as an election takes. */
const WITHOUT_QUORUM = { timeoutMs: 10_000, intervalMs: 250 };

jest.setTimeout(300_000);
afterEach(cleanUp);

const rendered = render('overlays/default');
const allReady = (servers: Pod[]) => Promise.all(servers.map((server) => server.until('readiness')));
const drawThree = (node: NodeProcess, patience = PATIENCE) => {
  const stub = plainStub(node.address);
  return eventually(() => stub.next('invoices', 3), patience);
};

async function stateOf(server: Pod) {
  const ask = 'exec 3<>/dev/tcp/127.0.0.1/2181 && echo srvr >&3 && cat <&3';
  const { stdout } = await server.exec('bash', '-c', ask);
  return { version: /version: (\S+)/.exec(stdout)?.[1], zxid: /^Zxid: (\S+)/m.exec(stdout)?.[1] };
}

const untilInStep = (servers: Pod[]) =>
  eventually(async () => {
    const [{ zxid }, ...others] = await Promise.all(servers.map(stateOf));
    expect(others).toMatchObject([{ zxid }, { zxid }]);
  }, PATIENCE);

/** Two nodes, and a strict sequence that has issued 1, 2 and 3. */
async function startNodes(servers: Pod[]) {
  await allReady(servers);
  const zookeeper = servers.map(({ address }) => address).join();
  await idmintOk(['init', '--zookeeper', zookeeper]);
  const args = ['--session-timeout', '10'];
  const nodes = await Promise.all(['node-a', 'node-b'].map((name) => startNode({ name, zookeeper, args })));
  await formed(nodes);
  await nodes[0].create('invoices', { kind: 'sequence', strict: true });
  const owner = await ownerOf(nodes, 'invoices');
  expect(await drawThree(owner)).toEqual([1n, 2n, 3n]);
  return { owner, other: nodes.find((node) => node !== owner) };
}

/** Leaves the last IDs on server 1 alone, which is down. Resolves with them, and with the node that is left. */
async function loseDiskWhileBehind(servers: Pod[]) {
  const [first, second, third] = servers;
  const { owner, other } = await startNodes(servers);
  // If it renewed its worker ID just now, it would miss that write later and freeze the cluster.
  other.pause();
  await untilInStep(servers);
  await third.signal('SIGTERM');
  const issued = await drawThree(owner);
  await Promise.all([first.signal('SIGKILL'), owner.kill(), second.signal('SIGKILL')]);
  second.emptyVolume('/data');
  await Promise.all([second, third].map((server) => server.start().until('liveness')));
  other.resume();
  return { issued, node: other };
}

describe.each([
  ["Debian's ZooKeeper", debianZooKeeper, /^3\./],
  ["Apache's ZooKeeper 3.9", apacheZooKeeper, /^3\.9\./],
])('%s with the shipped command and zoo.cfg', (_, imageOf, version) => {
  const newServers = () => new Pods(rendered, { zookeeper: imageOf() }, {}).ofStatefulSet('idmint-zookeeper');

  function startWithoutSetting() {
    const servers = newServers();
    for (const server of servers) server.rewrite(CONFIG, (text) => text.replace(SETTING, '')).start();
    return servers;
  }

  async function startAndForm() {
    const servers = newServers().map((server) => server.start());
    expect(await formZooKeeper(servers)).toMatchObject({ code: 0 });
    return servers;
  }

  test('repeats IDs after the loss of a disk, if db.autocreate=false is taken out', async () => {
    const servers = startWithoutSetting();
    const { issued, node } = await loseDiskWhileBehind(servers);
    expect((await drawThree(node))[0]).toBeLessThanOrEqual(issued[2]);
    expect((await stateOf(servers[2])).version).toMatch(version);
  });

  test('waits for the server that has the last IDs, and then fills the new disk', async () => {
    const servers = await startAndForm();
    const { issued, node } = await loseDiskWhileBehind(servers);
    expect(await formZooKeeper(servers)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/not running/),
    });
    await servers[1].restart();
    await expect(drawThree(node, WITHOUT_QUORUM)).rejects.toThrow(/UNAVAILABLE/);

    servers[0].start();
    await allReady(servers);
    await servers[0].signal('SIGKILL');
    expect((await drawThree(node))[0]).toBeGreaterThan(issued[2]);
  });

  test('is not formed again after the loss of two disks, and the documented step keeps the third', async () => {
    const servers = await startAndForm();
    const { owner, other } = await startNodes(servers);
    // Idle nodes write too. If the third server missed such a write, the cluster would freeze.
    for (const node of [owner, other]) node.pause();
    await untilInStep(servers);
    const emptied = servers.slice(0, 2);
    await Promise.all(emptied.map((server) => server.signal('SIGKILL')));
    for (const node of [owner, other]) node.resume();
    for (const server of emptied) server.emptyVolume('/data').start();
    expect(await formZooKeeper(servers)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^idmint-zookeeper-2 has data/),
    });
    for (const server of servers)
      expect((await server.exec('test', '-e', '/data/log/initialize')).code).toBe(1);

    await emptied[0].exec('touch', '/data/log/initialize');
    await emptied[0].restart();
    await allReady(servers);
    expect((await drawThree(owner))[0]).toBeGreaterThan(3n);
  });

  test('takes the setting in a rolling restart of an ensemble that was formed without it', async () => {
    const servers = startWithoutSetting();
    const { owner } = await startNodes(servers);
    for (const server of servers) {
      await server.rewrite(CONFIG, (text) => text).restart();
      await allReady(servers);
    }
    expect((await drawThree(owner))[0]).toBeGreaterThan(3n);
  });
});
