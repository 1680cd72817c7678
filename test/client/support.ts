import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { type ClientOptions, IdmintClient, IdmintError } from '../../dist/client';
import type { NodeProcess } from '../support/nodes';
import { freePort } from '../support/ports';
import { onCleanUp, ROOT, spawnTethered, tempDirectory } from '../support/process';
import { startProxy } from '../support/proxy';
import { delay } from '../support/wait';

export function clientOf(targets: { address: string } | { address: string }[], options?: ClientOptions) {
  const servers = [targets].flat().map(({ address }) => address);
  const client = new IdmintClient({ servers, ...options });
  onCleanUp(() => client.close());
  return client;
}

export async function proxyTo(port: number) {
  const proxy = await startProxy(port);
  onCleanUp(() => proxy.close());
  return proxy;
}

/** The error of a call that must fail. */
export async function failureOf(call: Promise<unknown>) {
  await expect(call).rejects.toBeInstanceOf(IdmintError);
  return (await call.catch((error) => error)) as IdmintError;
}

/** The sum of a node's samples whose line starts so. */
export async function metric(node: NodeProcess, start: string) {
  const lines = (await (await node.http('/metrics')).text()).split('\n');
  return lines
    .filter((line) => line.startsWith(start))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export const requestsTo = (node: NodeProcess, method: string) =>
  metric(node, `idmint_request_duration_seconds_count{method="${method}"}`);

/** Calls without a break, and notes every result, until `stop` or the end of the file's tests. */
export function keepCalling<T>(calls: (() => Promise<T>)[]) {
  const results = calls.map((): T[] => []);
  const errors: unknown[] = [];
  let running = true;
  const loops = calls.map(async (call, i) => {
    while (running) {
      await call().then(
        (result) => results[i].push(result),
        (error) => errors.push(error),
      );
      await delay(2);
    }
  });
  const stop = () => {
    running = false;
    return Promise.all(loops);
  };
  onCleanUp(stop);
  return { results, errors, stop };
}

/** A loopback address where connections neither succeed nor fail: its listener's queue is full for good. */
export async function droppingAddress() {
  const port = await freePort();
  const listenAndFreeze = `require('node:net').createServer().listen({ port: ${port}, host: '127.0.0.1', backlog: 1 }, () => {
    require('node:fs').writeSync(1, 'listening');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300_000);
    process.exit();
  })`;
  const listener = spawnTethered([process.execPath, '-e', listenAndFreeze]);
  onCleanUp(() => listener.kill('SIGKILL'));
  await once(listener.stdout as NodeJS.ReadableStream, 'data');
  const fillers = Array.from({ length: 4 }, () => connect(port, '127.0.0.1').on('error', () => {}));
  onCleanUp(() => fillers.map((socket) => socket.destroy()));
  await once(fillers[0], 'connect');
  return { address: `127.0.0.1:${port}` };
}

/** A directory in which the package and its command are installed. */
export function applicationDirectory() {
  const directory = tempDirectory();
  mkdirSync(join(directory, 'node_modules/.bin'), { recursive: true });
  symlinkSync(ROOT, join(directory, 'node_modules/idmint'));
  symlinkSync(join(ROOT, 'dist/cli/main.js'), join(directory, 'node_modules/.bin/idmint'));
  return directory;
}

export const upTo = (last: number, first = 1) =>
  Array.from({ length: last - first + 1 }, (_, i) => BigInt(first + i));

export function expectRising(ids: bigint[]) {
  expect(ids.findIndex((id, i) => i > 0 && id <= ids[i - 1])).toBe(-1);
}
