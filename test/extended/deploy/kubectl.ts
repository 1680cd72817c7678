import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { ROOT, run, tempDirectory } from '../../support/process';
import type { Pod } from './pods';

const DONE = { code: 0, stdout: '', stderr: '' };

/** Does to the pods what kubectl and the StatefulSet would, and fails on a command that it does not know. */
async function kubectl(pods: Pod[], [flag, namespace, verb, ...args]: string[]) {
  const podNamed = (name: string) => {
    const pod = pods.find((each) => each.name === name.replace(/^pod\//, ''));
    if (!pod?.running) throw new Error(`the pod ${name} is not running`);
    return pod;
  };
  if (`${flag} ${namespace}` !== '--namespace idmint')
    throw new Error('the pods are in the namespace idmint');
  if (verb === 'exec' && args[1] === '--') return podNamed(args[0]).exec(...args.slice(2));
  if (verb === 'wait') await podNamed(args[0]).until('liveness');
  else if (verb === 'delete' && args[0] === 'pod')
    await Promise.all(args.slice(1).map((name) => podNamed(name).restart()));
  else throw new Error(`this test cannot carry out: kubectl ${verb} ${args.join(' ')}`);
  return DONE;
}

/** Runs the shipped script, with a `kubectl` on its PATH that hands each command to this process. */
export async function formZooKeeper(pods: Pod[]) {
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
  const env = { PATH: `${directory}:${process.env.PATH}` };
  return run([join(ROOT, 'deploy/kubernetes/form-zookeeper.sh')], { env, timeoutMs: 200_000 }).finally(() =>
    server.close(),
  );
}
