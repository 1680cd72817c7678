import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { request as plainRequest } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';
import { newAuthority } from '../../support/certificates';
import { exampleUnder } from '../../support/doc-examples';
import { cleanUp, onCleanUp, ROOT, run, tempDirectory } from '../../support/process';
import { delay, eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { Container, Network } from './container';
import { buildImage, contextOf, type Image } from './image';
import { formZooKeeper, withKubectl } from './kubectl';
import { PATIENCE, type Pod, Pods } from './pods';
import { composeModel, render } from './tools';
import { debianZooKeeper } from './zookeeper-images';

const TOKEN = 'deploy-token-0123456789';
const MONITOR_TOKEN = 'monitor-token-0123456789';
const TOKENS = `tokens:
  - { name: operator, token: ${TOKEN}, rights: [issue, admin] }
  - { name: prometheus, token: ${MONITOR_TOKEN}, rights: [monitor] }
`;

const DEPLOYING = readFileSync(join(ROOT, 'docs/deploying.md'), 'utf8');

jest.setTimeout(300_000);
let image: Image;
beforeAll(() => {
  image = buildImage();
}, 900_000);
afterAll(cleanUp);

async function idmintIn(container: Container, ...args: string[]) {
  const { code, stdout, stderr } = await container.exec('idmint', ...args, '--token', TOKEN);
  if (code !== 0) throw new Error(`${stderr}${stdout}\n${container.log}`);
  return stdout.trim();
}

/** Consecutive IDs through different nodes show that they reach the owner at its advertised address. */
async function expectOneCluster(nodes: Container[], names: string[], trust?: object) {
  await eventually(async () => {
    const { members } = JSON.parse(await idmintIn(nodes[0], 'status', '--json'));
    expect(members.map(({ name }) => name)).toEqual(names);
  }, PATIENCE);
  await idmintIn(nodes[0], 'keyspace', 'create', 'orders', '--kind', 'sequence');
  const headers = { authorization: `Bearer ${TOKEN}` };
  const draw = async (node: Container, options: object) => {
    const url = `${trust ? 'https' : 'http'}://${node.address}:7071/v1/keyspaces/orders/ids`;
    return JSON.parse(await answerTo(url, { ...trust, ...options, method: 'POST' }));
  };
  for (const [i, node] of nodes.entries()) {
    expect((await draw(node, {})).error.reason).toBe('NO_CREDENTIAL');
    expect(await draw(node, { headers })).toEqual({ ids: [`${i + 1}`] });
    expect(statSync(`/proc/${node.pid}`).uid).not.toBe(0);
  }
}

async function expectEveryFigure(node: Container, url: string, token: string, trust?: object) {
  await idmintIn(
    node,
    'keyspace',
    'create',
    'members',
    '--kind',
    'sequence',
    '--max',
    '9999999',
    '--scramble',
  );
  expect(await answerTo(url, { ...trust })).toMatch(/^idmint_metrics_withheld 1$/m);
  const headers = { authorization: `Bearer ${token}` };
  expect(await answerTo(url, { ...trust, headers })).toMatch(/^idmint_metrics_withheld 0$/m);
}

/** Waits until the node says what the alert IdmintFrozen looks for, and has its connection to ZooKeeper. */
function untilFrozen({ address }: Container, trust?: object) {
  return eventually(async () => {
    const metrics = await answerTo(`${trust ? 'https' : 'http'}://${address}:7071/metrics`, { ...trust });
    for (const name of ['frozen', 'store_connected']) expect(metrics).toContain(`\nidmint_${name} 1\n`);
  }, PATIENCE);
}

async function answerTo(url: string, options: object) {
  const request = (url.startsWith('https') ? tlsRequest : plainRequest)(url, { ...options, agent: false });
  return text((await once(request.end(), 'response'))[0]);
}

describe('the image', () => {
  test('is built from the sources alone', () => {
    expect(contextOf('.').sort()).toEqual([
      'package-lock.json',
      'package.json',
      'proto',
      'src',
      'tsconfig.json',
    ]);
    expect(contextOf('src/protocol')).not.toContain('src/protocol/generated');
  });

  test('holds production dependencies only, and runs as a user other than root', () => {
    const app = join(image.root, image.workdir);
    expect(readdirSync(app).sort()).toEqual(['dist', 'node_modules', 'package.json', 'proto']);
    const { packages } = JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8'));
    const installed = Object.keys(packages).filter((path) => existsSync(join(app, path, 'package.json')));
    expect(installed).toContain('node_modules/@grpc/grpc-js');
    expect(installed.filter((path) => packages[path].dev)).toEqual([]);
    expect(image.user).toMatch(/^[1-9]\d*:/);
  });

  test('with no settings refuses to count alone', async () => {
    const [program] = image.entrypoint;
    const env = { ...image.env, IDMINT_DATA_DIR: tempDirectory() };
    const { code, stderr } = await run([program, ...image.cmd], { env });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/beyond loopback.*--zookeeper/)]);
  });

  test('serves standalone only from a volume that init has prepared', async () => {
    const network = new Network();
    const container = new Container({
      ...{ image, network, address: network.add('server'), user: image.user },
      command: [...image.entrypoint, ...image.cmd, '--standalone', '--tokens', '/etc/idmint/tokens.yaml'],
      env: {},
      volumes: ['/var/lib/idmint'],
      files: { '/etc/idmint/tokens.yaml': TOKENS },
    });
    const expectRefusal = async () => {
      container.log = '';
      expect(await container.start().exited).toBe(1);
      expect(container.log).toMatch(/idmint init --data-dir/);
    };
    await expectRefusal();
    const [, init] = /^docker run .*idmint:[\d.]+ (.*)$/m.exec(DEPLOYING) as string[];
    expect(await container.exec(...image.entrypoint, ...init.split(' '))).toMatchObject({ code: 0 });
    container.start();
    expect(await eventually(() => idmintIn(container, 'next'), PATIENCE)).toMatch(/^\d+$/);
    await container.signal('SIGTERM');
    container.emptyVolume('/var/lib/idmint');
    await expectRefusal();
  });
});

describe.each(['overlays/default', 'overlays/full'])('pods of %s', (overlay) => {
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
    await eventually(() => idmintIn(nodes[0], 'keyspace', 'create', 'later', '--kind', 'uuid'), PATIENCE);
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
      // An idle node writes every other second at the latest, so by then each can tell the loss by itself.
      await delay(3_000);
      await replaceDisks([first, second]);
      await Promise.all([first, second, third.start()].map((server) => server.until('liveness')));
      await second.exec('touch', '/data/log/initialize');
      await second.restart();
      await expectToRecover(/^the store is frozen: the store has lost confirmed writes/);
    });
  });
});

describe('compose.yaml', () => {
  const env = { IDMINT_TOKEN: TOKEN, IDMINT_MONITOR_TOKEN: MONITOR_TOKEN };
  const { services, configs } = composeModel(env, '--profile', 'init');
  const nodeNames = ['node-1', 'node-2', 'node-3'];

  test('needs its tokens, leaves init out of `up`, and publishes on loopback only', () => {
    for (const name of Object.keys(env)) expect(() => composeModel({ ...env, [name]: '' })).toThrow(name);
    expect(Object.keys(composeModel(env).services).sort()).toEqual([...nodeNames, 'prometheus', 'zookeeper']);
    const ports = Object.values(services).flatMap(({ ports = [] }) => ports);
    expect([...new Set(ports.map((port) => port.host_ip))]).toEqual(['127.0.0.1']);
    expect(new Set(ports.map((port) => port.published)).size).toBe(ports.length);
    const { context, dockerfile } = services.init.build;
    expect(join(context, dockerfile)).toBe(join(ROOT, 'deploy/Dockerfile'));
    expect(nodeNames.map((name) => services[name].image)).toEqual(Array(3).fill(services.init.image));
  });

  const filesOf = (service): Record<string, string> =>
    Object.fromEntries(
      (service.configs ?? []).map(({ source, target }) => [
        target,
        configs[source].content ?? readFileSync(configs[source].file, 'utf8'),
      ]),
    );

  test('gives Prometheus a valid configuration, with the rules and every node', async () => {
    const directory = tempDirectory();
    const files = filesOf(services.prometheus);
    for (const [path, contents] of Object.entries(files))
      writeFileSync(path.replace('/etc/prometheus', directory), contents);
    const { code, stdout } = await run(['promtool', 'check', 'config', join(directory, 'prometheus.yml')]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/[1-9]\d* rules found/)]);
    expect(parse(files['/etc/prometheus/prometheus.yml']).scrape_configs).toEqual([
      {
        job_name: 'idmint',
        authorization: { credentials: MONITOR_TOKEN },
        static_configs: [{ targets: nodeNames.map((name) => `${name}:7071`) }],
      },
    ]);
  });

  test('starts nodes that become healthy, form one cluster, and recover from a wipe as documented', async () => {
    const network = new Network();
    for (const name of Object.keys(services)) network.add(name);
    const zookeeper = await startZooKeeper();
    onCleanUp(() => zookeeper.close());
    const relay = createServer((socket) =>
      pipeline(socket, connect(zookeeper.servers[0].port, '127.0.0.1'), socket, () => {}),
    );
    await once(relay.listen(2181, network.hosts.get('zookeeper')).unref(), 'listening');
    onCleanUp(() => relay.close());
    const containerOf = (name: string) => {
      const { command, environment = {}, volumes = [] } = services[name];
      return new Container({
        ...{ image, network, user: image.user, env: environment, files: filesOf(services[name]) },
        address: network.hosts.get(name),
        command: [...image.entrypoint, ...(command ?? image.cmd)],
        volumes: volumes.map(({ target }) => target),
      });
    };
    const healthy = async (name: string, container: Container) =>
      (await container.exec(...services[name].healthcheck.test.slice(1))).code === 0;

    expect(await healthy('zookeeper', containerOf('zookeeper'))).toBe(true);
    expect(await containerOf('init').start().exited).toBe(0);
    const nodes = nodeNames.map(containerOf);
    expect(await healthy('node-1', nodes[0])).toBe(false);
    for (const node of nodes) node.start();
    for (const [i, node] of nodes.entries()) await eventually(() => healthy(nodeNames[i], node), PATIENCE);
    await expectOneCluster(nodes, nodeNames);
    await expectEveryFigure(nodes[0], `http://${nodes[0].address}:7071/metrics`, MONITOR_TOKEN);

    const last = Number(await idmintIn(nodes[0], 'next', 'orders'));
    await zookeeper.wipe();
    await zookeeper.start();
    for (const node of nodes) await untilFrozen(node);
    const [, name, recover] = /compose\.yaml exec (\S+) \\\n +idmint (recover .*) --token/.exec(
      DEPLOYING,
    ) as string[];
    expect(await idmintIn(nodes[nodeNames.indexOf(name)], ...recover.split(' '))).toMatch(
      /^rebuilt the cluster/m,
    );
    for (const [i, node] of nodes.entries()) await eventually(() => healthy(nodeNames[i], node), PATIENCE);
    expect(Number(await idmintIn(nodes[0], 'next', 'orders'))).toBeGreaterThan(last);
  });
});
