import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { parse } from 'yaml';
import { onCleanUp, ROOT, run, tempDirectory } from '../../support/process';
import { eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import {
  DEPLOYING,
  expectEveryFigure,
  expectOneCluster,
  idmintIn,
  MONITOR_TOKEN,
  TOKEN,
  untilFrozen,
} from './checks';
import { Container, Network } from './container';
import type { Image } from './image';
import { PATIENCE } from './pods';
import { composeModel } from './tools';

/** The services of deploy/compose.yaml. */
export function testCompose(image: Image) {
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
}
