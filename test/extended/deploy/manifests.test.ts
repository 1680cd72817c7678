import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CLIENT_OPTIONS, SERVE_OPTIONS, variableOf } from '../../../dist/cli/options';
import { ROOT } from '../../support/process';
import { schemaErrors } from './schemas';
import { render } from './tools';

const NAME = 'app.kubernetes.io/name';
const full = render('overlays/full');
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const nameOf = (pod) => pod.metadata.labels[NAME];
const portNames = (pod) => pod.spec.containers.flatMap(({ ports = [] }) => ports.map(({ name }) => name));

describe.each(['base', 'overlays/default', 'overlays/full'])('%s', (directory) => {
  const { objects, all, get, pods } = render(directory);
  const selected = (labels: object) =>
    pods.filter((pod) => Object.entries(labels).every(([key, value]) => pod.metadata.labels[key] === value));
  const theOne = (labels: object) => {
    expect(selected(labels)).toHaveLength(1);
    return selected(labels)[0];
  };

  test("meets Kubernetes' and the operator's schemas, with no unknown field", () => {
    expect(objects.flatMap(schemaErrors)).toEqual([]);
  });

  test('has Services and monitors that reach one sort of pod, on ports that it has', () => {
    for (const { spec } of all('Service')) {
      const [{ ports }] = theOne(spec.selector).spec.containers;
      for (const { port, targetPort } of spec.ports)
        expect(ports).toContainEqual({ name: targetPort, containerPort: port });
    }
    for (const { spec } of all('PodMonitor')) {
      const pod = theOne(spec.selector.matchLabels);
      expect(pod.metadata.labels[spec.jobLabel]).toBe('idmint');
      for (const { port } of spec.podMetricsEndpoints) expect(portNames(pod)).toContain(port);
    }
  });

  test('gives each StatefulSet a headless Service, a budget, a spread and a network policy', () => {
    for (const { metadata, spec } of all('StatefulSet')) {
      const { clusterIP, selector } = get('Service', spec.serviceName).spec;
      expect(clusterIP).toBe('None');
      for (const { matchLabels } of [
        spec.selector,
        { matchLabels: selector },
        get('PodDisruptionBudget', metadata.name).spec.selector,
        get('NetworkPolicy', metadata.name).spec.podSelector,
        ...spec.template.spec.topologySpreadConstraints.map(({ labelSelector }) => labelSelector),
      ])
        expect(theOne(matchLabels)).toBe(spec.template);
    }
  });

  test('keeps every pod within the restricted profile, with resources and without service links', () => {
    for (const { spec } of pods) {
      expect(spec).toMatchObject({
        enableServiceLinks: false,
        automountServiceAccountToken: false,
        securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      });
      expect(JSON.stringify(spec)).not.toMatch(/"(host[A-Z]\w*|initContainers|sysctls)":/);
      for (const { name, ...source } of spec.volumes ?? [])
        expect(Object.keys(source).join()).toMatch(/^(secret|configMap|emptyDir)$/);
      for (const { securityContext, resources } of spec.containers) {
        expect(securityContext).toEqual({
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ['ALL'] },
        });
        expect([resources.requests.cpu, resources.limits.memory]).not.toContain(undefined);
      }
    }
  });

  test('never runs init by itself', () => {
    expect([...all('Job'), ...all('Pod')]).toEqual([]);
    expect(all('CronJob').map(({ spec }) => spec.suspend)).toEqual([true]);
    expect(JSON.stringify(all('StatefulSet'))).not.toMatch(/\binit\b/);
  });

  test('sets only variables that idmint reads', () => {
    const known = [...SERVE_OPTIONS, ...CLIENT_OPTIONS].map(variableOf);
    expect(known).toEqual(expect.arrayContaining(JSON.stringify(objects).match(/IDMINT_\w+/g)));
  });
});

test('validation notices a misspelt field, a wrong type and a missing field', () => {
  const [nodes, monitor] = structuredClone([
    full.get('StatefulSet', 'idmint'),
    full.get('PodMonitor', 'idmint'),
  ]);
  nodes.spec.template.spec.containers[0].readynessProbe = {};
  nodes.spec.replicas = 'three';
  monitor.spec.selector = undefined;
  monitor.spec.podMetricsEndpoints[0].intervals = '1s';
  expect([nodes, monitor].flatMap(schemaErrors).sort()).toEqual(
    [/selector/, /intervals/, /replicas must be integer/, /readynessProbe/].map(expect.stringMatching),
  );
});

test('the network policies admit what must talk, and nothing else', () => {
  const admitted = full.all('NetworkPolicy').flatMap(({ spec }) => {
    const target = full.pods.find((pod) => nameOf(pod) === spec.podSelector.matchLabels[NAME]);
    return spec.ingress.flatMap(({ from, ports }) => {
      const names = ports.map(({ port }) => port);
      expect(portNames(target)).toEqual(expect.arrayContaining(names));
      return from.map(({ podSelector, namespaceSelector }) => {
        const pod = full.pods.find((each) => nameOf(each) === podSelector?.matchLabels[NAME]);
        const source = pod ? nameOf(pod) : Object.entries(namespaceSelector.matchLabels)[0].join('=');
        return `${source} to ${nameOf(target)}: ${names}`;
      });
    });
  });
  expect(admitted.sort()).toEqual([
    'idmint to idmint-zookeeper: client',
    'idmint to idmint: grpc,http',
    'idmint-client=true to idmint: grpc,http',
    'idmint-init to idmint-zookeeper: client',
    'idmint-zookeeper to idmint-zookeeper: quorum,election',
    'kubernetes.io/metadata.name=monitoring to idmint: http',
  ]);
});

test('a stopping node has time to drain and give back before it is killed', () => {
  const { spec } = full.get('StatefulSet', 'idmint').spec.template;
  const { data } = full.get('ConfigMap', spec.containers[0].envFrom[0].configMapRef.name);
  const [drain, stop] = [data.IDMINT_DRAIN_DELAY, data.IDMINT_STOP_TIMEOUT].map(Number);
  expect(drain + stop).toBeLessThan(spec.terminationGracePeriodSeconds);
});

test('a node has room for the journal of all the data that ZooKeeper may hold', () => {
  const [nodes, servers] = ['idmint', 'idmint-zookeeper'].map((name) => full.get('StatefulSet', name).spec);
  const heapMiB = Number(/-Xmx(\d+)m/.exec(JSON.stringify(servers))?.[1]);
  const volumeMiB =
    1024 * Number(/^(\d+)Gi$/.exec(nodes.volumeClaimTemplates[0].spec.resources.requests.storage)?.[1]);
  expect(volumeMiB).toBeGreaterThanOrEqual(4 * (heapMiB / 2));
});

test('no pod waits for a frozen one to be ready', () => {
  expect(full.get('StatefulSet', 'idmint').spec.podManagementPolicy).toBe('Parallel');
});

test('everything lands in one namespace, and the nodes and init share an image', () => {
  const namespaces = full.objects.map(
    ({ kind, metadata }) => metadata[kind === 'Namespace' ? 'name' : 'namespace'],
  );
  expect([...new Set(namespaces)]).toEqual(['idmint']);
  const { version } = JSON.parse(read('package.json'));
  const images = full.pods
    .map(({ spec }) => spec.containers[0].image)
    .filter((image) => /idmint/.test(image));
  expect(images).toEqual(Array(2).fill(`registry.example.com/idmint:${version}`));
});

test('the PrometheusRule is what scripts/copy-alert-rules.sh would make of the rule file', () => {
  expect(full.get('PrometheusRule', 'idmint').spec).toEqual(parse(read('deploy/prometheus/rules.yaml')));
});
