import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { ROOT, run, tempDirectory } from '../../support/process';
import type { Pod } from './pods';

const DONE = { code: 0, stdout: '', stderr: '' };

/** The probe that stands for each condition that `wait` may be given. */
const CONDITIONS = {
  '--for=jsonpath={.status.phase}=Running': 'liveness',
  '--for=jsonpath={.status.containerStatuses[0].started}=true': 'startup',
} as const;

/** Does to the pods what kubectl and the StatefulSet would, and fails on a command that it does not know. */
async function kubectl(pods: Pod[], [flag, namespace, verb, ...args]: string[]) {
  const podNamed = (name: string) => {
    const pod = pods.find((each) => each.name === name.replace(/^pod\//, ''));
    if (!pod?.running) throw new Error(`the pod ${name} is not running`);
    return pod;
  };
  const selected = () => {
    if (`${args[0]} ${args[1]}` !== 'pods -l') return [podNamed(args[0])];
    const [label, value] = args[2].split('=');
    return pods.filter(({ labels }) => labels[label] === value);
  };
  if (!['--namespace', '-n'].includes(flag) || namespace !== 'idmint')
    throw new Error('the pods are in the namespace idmint');
  if (verb === 'exec' && args[1] === '--') return podNamed(args[0]).exec(...args.slice(2));
  if (verb === 'get' && args.slice(3).join(' ') === '-o jsonpath={.items[*].status.podIP}')
    return {
      ...DONE,
      stdout: selected()
        .map(({ address }) => address)
        .join(' '),
    };
  const probe = args.map((each) => CONDITIONS[each]).find(Boolean);
  if (verb === 'wait' && probe) await Promise.all(selected().map((pod) => pod.until(probe)));
  else if (verb === 'rollout' && args[0] === 'status') {
    const members = pods.filter(({ name }) => `statefulset/${name.replace(/-\d+$/, '')}` === args[1]);
    if (members.length === 0) throw new Error(`there is no ${args[1]}`);
    await Promise.all(members.map((pod) => pod.until('readiness')));
  } else if (verb === 'delete' && args[0] === 'pod')
    await Promise.all(args.slice(1).map((name) => podNamed(name).restart()));
  else throw new Error(`this test cannot carry out: kubectl ${verb} ${args.join(' ')}`);
  return DONE;
}

export const formZooKeeper = (pods: Pod[]) =>
  withKubectl(pods, [join(ROOT, 'deploy/kubernetes/form-zookeeper.sh')]);

/** Runs a command, with a `kubectl` on its PATH that hands each call to this process. */
export async function withKubectl(pods: Pod[], command: string[], variables = {}) {
  const server = createServer(async (request, response) => {
    const result = await kubectl(pods, (await json(request)) as string[]).catch((error) => ({
      ...DONE,
      code: 1,
      stderr: error.message,
    }));
    response.end(JSON.stringify(result));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const directory = tempDirectory();
  const program = `#!${process.execPath}
    fetch('http://127.0.0.1:${(server.address() as AddressInfo).port}', { method: 'POST', body: JSON.stringify(process.argv.slice(2)) })
      .then((response) => response.json())
      .then(({ code, stdout, stderr }) => {
        process.stdout.write(stdout);
        process.stderr.write(stderr);
        process.exitCode = code;
      });`;
  writeFileSync(join(directory, 'kubectl'), program, { mode: 0o755 });
  const env = { ...variables, PATH: `${directory}:${process.env.PATH}` };
  return run(command, { env, timeoutMs: 200_000 }).finally(() => server.close());
}
