import { once } from 'node:events';
import { get as plainGet } from 'node:http';
import { get as tlsGet } from 'node:https';
import { connect } from 'node:net';
import { eventually } from '../../support/wait';
import { Container, Network } from './container';
import type { Image } from './image';
import type { Rendered } from './tools';

export const PATIENCE = { timeoutMs: 90_000, intervalMs: 250 };

type Probe = 'startup' | 'readiness' | 'liveness';

export class Pod extends Container {
  constructor(
    readonly name: string,
    readonly labels: Record<string, string>,
    private readonly manifest,
    options: ConstructorParameters<typeof Container>[0],
  ) {
    super(options);
  }

  portOf(name: string): number {
    return this.manifest.ports.find((port) => port.name === name).containerPort;
  }

  /** Whether a probe of the manifest passes. Like the kubelet, it does not check certificates. */
  async passes(name: Probe) {
    const { exec, httpGet, tcpSocket } = this.manifest[`${name}Probe`];
    if (exec) return (await this.exec(...exec.command)).code === 0;
    const target = { host: this.address, port: this.portOf((httpGet ?? tcpSocket).port) };
    const get = httpGet?.scheme === 'HTTPS' ? tlsGet : plainGet;
    const attempt = httpGet
      ? get({ ...target, path: httpGet.path, agent: false, rejectUnauthorized: false })
      : connect(target);
    return once(attempt, httpGet ? 'response' : 'connect')
      .then(
        ([response]) => !httpGet || response.statusCode === 200,
        () => false,
      )
      .finally(() => attempt.destroy());
  }

  until(probe: Probe, expected = true) {
    return eventually(async () => {
      if ((await this.passes(probe)) !== expected)
        throw new Error(`${probe} is not ${expected}:\n${this.log}`);
    }, PATIENCE);
  }
}

/** Makes pods of rendered manifests, as the controllers and the kubelet would. */
export class Pods {
  private readonly network = new Network();

  constructor(
    private readonly rendered: Rendered,
    private readonly images: { idmint?: Image; zookeeper: Image },
    private readonly secrets: Record<string, Record<string, string>>,
  ) {
    for (const { metadata, spec } of rendered.all('StatefulSet'))
      for (let i = 0; i < spec.replicas; i++) this.network.add(`${metadata.name}-${i}.${spec.serviceName}`);
  }

  ofStatefulSet(name: string) {
    const { replicas, serviceName, template, volumeClaimTemplates } = this.rendered.get(
      'StatefulSet',
      name,
    ).spec;
    const claims = volumeClaimTemplates.map(({ metadata }) => ({ name: metadata.name }));
    const spec = { ...template.spec, volumes: [...template.spec.volumes, ...claims] };
    return Array.from({ length: replicas }, (_, i) =>
      this.make(
        { ...template, spec },
        `${name}-${i}`,
        this.network.hosts.get(`${name}-${i}.${serviceName}`) as string,
      ),
    );
  }

  ofCronJob(name: string) {
    const { template } = this.rendered.get('CronJob', name).spec.jobTemplate.spec;
    return this.make(template, name, this.network.add(name));
  }

  secret(name: string, key: string) {
    const value = this.secrets[name]?.[key];
    if (value === undefined) throw new Error(`the Secret ${name} has no ${key}`);
    return value;
  }

  private make({ metadata, spec }, name: string, address: string) {
    const [manifest] = spec.containers;
    const image = manifest.image.startsWith('zookeeper:') ? this.images.zookeeper : this.images.idmint;
    const env = this.environmentOf(manifest, { 'metadata.name': name, 'status.podIP': address });
    const volumes: string[] = [];
    const files: Record<string, string> = {};
    for (const { name: volume, mountPath } of manifest.volumeMounts ?? []) {
      const contents = this.contentsOf(spec.volumes.find((each) => each.name === volume));
      if (!contents) volumes.push(mountPath);
      for (const [file, text] of Object.entries(contents ?? {})) files[`${mountPath}/${file}`] = text;
    }
    // Keeps ZooKeeper to this pod's address; of two equal keys the later counts.
    for (const path of Object.keys(files).filter((each) => each.endsWith('/zoo.cfg')))
      files[path] += `clientPortAddress=${address}\nquorumListenOnAllIPs=false\n`;
    const { command = image.entrypoint, args = manifest.command ? [] : image.cmd } = manifest;
    const { runAsUser, runAsGroup } = spec.securityContext;
    return new Pod(name, metadata.labels, manifest, {
      ...{ image, network: this.network, address, env, volumes, files },
      user: `${runAsUser}:${runAsGroup}`,
      command: [...command, ...args].map((text) => expand(text, env)),
    });
  }

  private environmentOf({ envFrom = [], env = [] }, fields: Record<string, string>) {
    const values: Record<string, string> = {};
    for (const { configMapRef } of envFrom)
      Object.assign(values, this.contentsOf({ configMap: configMapRef }));
    for (const { name, value, valueFrom: { fieldRef, secretKeyRef } = {} } of env) {
      if (secretKeyRef) values[name] = this.secret(secretKeyRef.name, secretKeyRef.key);
      else values[name] = fieldRef ? fields[fieldRef.fieldPath] : expand(value, values);
    }
    return values;
  }

  private contentsOf({ configMap, secret = undefined }): Record<string, string> | undefined {
    if (configMap) return this.rendered.get('ConfigMap', configMap.name).data;
    if (!secret) return undefined;
    const { secretName, items = Object.keys(this.secrets[secretName]).map((key) => ({ key, path: key })) } =
      secret;
    return Object.fromEntries(items.map(({ key, path }) => [path, this.secret(secretName, key)]));
  }
}

function expand(text: string, values: Record<string, string>) {
  return text.replace(/\$\((\w+)\)/g, (reference, name) => values[name] ?? reference);
}
