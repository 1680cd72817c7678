import { newAuthority } from '../../support/certificates';
import { exampleUnder } from '../../support/doc-examples';
import { eventually } from '../../support/wait';
import {
  expectEveryFigure,
  expectOneCluster,
  idmintIn,
  MONITOR_TOKEN,
  TOKEN,
  TOKENS,
  untilFrozen,
  untilWritten,
} from './checks';
import type { Image } from './image';
import { formZooKeeper, withKubectl } from './kubectl';
import { PATIENCE, type Pod, Pods } from './pods';
import { render } from './tools';
import { debianZooKeeper } from './zookeeper-images';

/** The pods of one overlay, from their first start to a recovery. Each test goes on from the one before it. */
export function testPods(image: Image, overlay: string) {
  const rendered = render(overlay);
  const authority = newAuthority('authority');
  const { cert, key } = authority.sign('idmint', 'DNS:idmint');
  // The Secrets that docs/deploying.md has the operator make.
  const secrets = {
    idmint: { 'tokens.yaml': TOKENS, 'monitor-token': MONITOR_TOKEN, 'zookeeper-auth': 'idmint:password' },
    'idmint-tls': { 'tls.crt': cert, 'tls.key': key, 'ca.crt': authority.cert },
  };
  const trust = overlay.endsWith('full') ? { ca: authority.cert, servername: 'idmint' } : undefined;
  let pods: Pods;
  let servers: Pod[];
  let nodes: Pod[];
  beforeAll(() => {
    pods = new Pods(rendered, { idmint: image, zookeeper: debianZooKeeper() }, secrets);
    servers = pods.ofStatefulSet('idmint-zookeeper');
    nodes = pods.ofStatefulSet('idmint');
  });
  afterAll(() => Promise.all([...nodes, ...servers].map((pod) => pod.signal('SIGKILL'))));

  test('a ZooKeeper server is alive at once, and ready only when the ensemble is formed', async () => {
    await Promise.all(servers.map((server) => server.start().until('liveness')));
    for (const server of servers) expect(await server.passes('readiness')).toBe(false);
    expect(await formZooKeeper(servers)).toMatchObject({ code: 0 });
    for (const server of servers) await server.until('readiness');
  });

  test('a node does not start before init, and init works once only', async () => {
    expect(await nodes[0].start().exited).toBe(1);
    expect(nodes[0].log).toMatch(/idmint init/);
    const init = pods.ofCronJob('idmint-init');
    expect([await init.start().exited, await init.start().exited]).toEqual([0, 1]);
    expect(init.log).toMatch(/made the cluster.*already holds/s);
  });

  test('the nodes pass their probes and form one cluster, which needs a token', async () => {
    for (const node of nodes) node.start();
    for (const node of nodes)
      for (const probe of ['startup', 'readiness', 'liveness'] as const) await node.until(probe);
    expect(['grpc', 'http'].map((name) => nodes[0].portOf(name))).toEqual(image.exposed);
    await expectOneCluster(nodes, ['idmint-0', 'idmint-1', 'idmint-2'], trust);
  });

  test('a rollout drains each node, and the sequence goes on above where it was', async () => {
    let last = 0;
    for (const node of nodes) {
      const stopped = node.signal('SIGTERM');
      await node.until('readiness', false);
      expect(await node.passes('liveness')).toBe(true);
      expect(await stopped).toBe(0);
      await node.start().until('readiness');
      const id = Number(await idmintIn(node, 'next', 'orders'));
      expect(id).toBeGreaterThan(Math.max(last, nodes.length));
      last = id;
    }
  });

  for (const { spec } of rendered.all('PodMonitor')) {
    test('the PodMonitor gets every figure of a node', async () => {
      const [{ port, path, scheme, tlsConfig, authorization }] = spec.podMetricsEndpoints;
      const ca = pods.secret(tlsConfig.ca.secret.name, tlsConfig.ca.secret.key);
      const url = `${scheme}://${nodes[0].address}:${nodes[0].portOf(port)}${path}`;
      const token = pods.secret(authorization.credentials.name, authorization.credentials.key);
      await expectEveryFigure(nodes[0], url, token, { ca, servername: tlsConfig.serverName });
    });
  }

  test('without a quorum the nodes stay ready and issue, and ZooKeeper comes back with its data', async () => {
    await Promise.all(servers.slice(1).map((server) => server.signal('SIGKILL')));
    await servers[0].until('readiness', false);
    expect([await nodes[0].passes('readiness'), await nodes[0].passes('liveness')]).toEqual([true, true]);
    expect(await idmintIn(nodes[0], 'next')).toMatch(/^\d+$/);
    await servers[0].signal('SIGKILL');
    for (const server of servers) server.start();
    // An attempt that fails may still have made its keyspace, so each takes a new name.
    let attempts = 0;
    const create = () => idmintIn(nodes[0], 'keyspace', 'create', `later-${++attempts}`, '--kind', 'uuid');
    await eventually(create, PATIENCE);
  });

  describe('the documented recovery', () => {
    let issued = 0;
    beforeAll(() => idmintIn(nodes[0], 'keyspace', 'create', 'chats', '--kind', 'sequence', '--scoped'));

    /** A key makes it safe to ask again, as after an election. */
    async function expectNextNumber(node: Pod) {
      const flags = ['--scope', 'acme', '--idempotency-key', `key-${++issued}`];
      expect(await eventually(() => idmintIn(node, 'next', 'chats', ...flags), PATIENCE)).toBe(`${issued}`);
    }

    async function replaceDisks(lost: Pod[]) {
      await Promise.all(lost.map((server) => server.signal('SIGKILL')));
      for (const server of lost) server.emptyVolume('/data').start();
    }

    async function wipeZooKeeper() {
      await expectNextNumber(nodes[0]);
      await replaceDisks(servers);
      expect(await formZooKeeper(servers)).toMatchObject({ code: 0 });
      for (const server of servers) await server.until('readiness');
    }

    async function expectToRecover(finding: RegExp) {
      for (const node of nodes) {
        await untilFrozen(node, trust);
        const probes = (['startup', 'liveness', 'readiness'] as const).map((probe) => node.passes(probe));
        expect(await Promise.all(probes)).toEqual([true, true, false]);
      }
      const pids = nodes.map(({ pid }) => pid);
      const steps = ['sh', '-ec', exampleUnder('deploying.md', 'Recovery in Kubernetes', 'sh')];
      const { code, stdout, stderr } = await withKubectl([...servers, ...nodes], steps, {
        IDMINT_TOKEN: TOKEN,
      });
      expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      expect(stdout).toMatch(finding);
      expect(stdout).toMatch(/^would rebuild the cluster.*^rebuilt the cluster/ms);
      expect(nodes.map(({ pid, running }) => running && pid)).toEqual(pids);
      for (const node of nodes) await expectNextNumber(node);
    }

    test('rebuilds a wiped ZooKeeper under running pods', async () => {
      await wipeZooKeeper();
      await expectToRecover(/^the store is empty/);
    });

    test('works after every pod was killed, and init was run by mistake', async () => {
      await wipeZooKeeper();
      await Promise.all(nodes.map((node) => node.signal('SIGKILL')));
      expect(await pods.ofCronJob('idmint-init').start().exited).toBe(0);
      for (const node of nodes) node.start();
      await expectToRecover(/^the store holds the new cluster/);
    });

    test('works after the loss of two disks, when the third lacks the last writes', async () => {
      const [first, second, third] = servers;
      await third.signal('SIGKILL');
      for (const node of nodes) await expectNextNumber(node);
      // Each node can tell the loss by itself once it has made a write that the third server lacks.
      await Promise.all(nodes.map((node) => untilWritten(node, trust)));
      await replaceDisks([first, second]);
      await Promise.all([first, second, third.start()].map((server) => server.until('liveness')));
      await second.exec('touch', '/data/log/initialize');
      await second.restart();
      await expectToRecover(/^the store is frozen: the store has lost confirmed writes/);
    });
  });
}
