import { spawn } from 'node:child_process';
import { openSync } from 'node:fs';
import { join } from 'node:path';
import { startTestServer } from '../../dist/testing';
import { CLI } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import { delay } from '../support/wait';
import { load } from './contenders';
import { figure, median, table } from './report';
import { megabytes, pinnedCluster, pinnedNode } from './servers';
import { KINDS, serveKinds } from './wide';

/** How long one small caller waits while another asks for the most that a call can have. */
async function stalls() {
  const { settings } = await serveKinds();
  const [small, large] = [load('interfaces', settings), load('interfaces', settings)];
  const row = table('A caller of single IDs, beside one of 100,000 at a time', [
    'Beside',
    'p50 ms',
    'p99 ms',
    'p99.9 ms',
    'longest ms',
  ]);
  const single = (seconds: number) =>
    small({ via: 'client', keyspaces: ['sequence'], count: 1, callers: 1, seconds });
  await single(2);
  for (const kind of ['snowflake', 'scrambled', 'scrambled-code', 'uuid-7']) {
    for (const via of ['unary', 'http']) {
      const request = { via, keyspaces: [kind], count: 100_000, isText: KINDS[kind].isText, callers: 1 };
      await large({ ...request, seconds: 0.5 });
      const [{ p50, p99, p999, max }] = await Promise.all([single(3), large({ ...request, seconds: 3 })]);
      row([`${kind}, ${via}`, ...[p50, p99, p999, max].map(figure)]);
    }
  }
}

/** A new sequence refills often while its segments grow, and 25 s hold two renewals of a worker ID. */
async function refills() {
  const { nodes } = await pinnedCluster(1);
  const [node] = nodes;
  await node.admin.call('ApplyKeyspaces', {
    specs: ['warm', 'new'].map((name) => ({ name, kind: 'sequence' })),
  });
  await node.create('storeless', { kind: 'uuid' });
  const measure = load('interfaces', { server: node.address });
  const request = { via: 'client', count: 1, callers: 1 };
  await measure({ ...request, keyspaces: ['warm', 'default'], seconds: 3 });
  const row = table('One caller for 25 s, through refills and renewals', [
    'Keyspace',
    'p50 ms',
    'p99 ms',
    'p99.9 ms',
    'longest ms',
  ]);
  for (const [label, keyspace] of [
    ['a new sequence', 'new'],
    ['Snowflake', 'default'],
    ['UUID, which needs no store', 'storeless'],
  ]) {
    const { p50, p99, p999, max } = await measure({
      ...request,
      keyspaces: [keyspace],
      isText: keyspace === 'storeless',
      seconds: 25,
    });
    row([label, ...[p50, p99, p999, max].map(figure)]);
  }
}

async function footprint() {
  const row = table('Footprint', ['What', 'Seconds', 'Resident MiB']);
  const node = await pinnedNode();
  const starts = [];
  for (let i = 0; i < 5; i++) {
    await node.stop();
    const startMs = performance.now();
    await node.start();
    starts.push((performance.now() - startMs) / 1000);
  }
  await delay(15_000);
  row(['start a standalone server; idle', figure(median(starts)), figure(megabytes(node.pid, 'VmRSS'))]);
  await node.create('ids', { kind: 'sequence' });
  for (const count of [1_000_000, 10_000_000, 50_000_000]) {
    const [file, ...args] = [...CLI, 'next', 'ids', '-n', `${count}`, '--server', node.address];
    const startMs = performance.now();
    const child = spawn(file, args, {
      stdio: ['ignore', openSync(join(tempDirectory(), 'ids'), 'w'), 'inherit'],
    });
    let peak = 0;
    for (; child.exitCode === null; await delay(20)) peak = megabytes(child.pid, 'VmHWM') || peak;
    row([`idmint next -n ${count} > file`, figure((performance.now() - startMs) / 1000), figure(peak)]);
  }
}

async function testServer() {
  const row = table('startTestServer, once it is loaded', ['Start', 'Seconds']);
  const starts = [];
  for (let i = 0; i < 21; i++) {
    const startMs = performance.now();
    const server = await startTestServer();
    starts.push((performance.now() - startMs) / 1000);
    await server.close();
  }
  row(['the first', figure(starts[0])]);
  row(['later ones', figure(median(starts.slice(1)))]);
}

async function storeTraffic() {
  const { nodes, zookeeper } = await pinnedCluster(1);
  await nodes[0].create('ids', { kind: 'sequence' });
  const measure = load('interfaces', { server: nodes[0].address });
  const counters = async () => {
    const text = await zookeeper.servers[0].command('srvr');
    return [/Received: (\d+)/, /Zxid: (\w+)/].map((pattern) => Number(pattern.exec(text)?.[1]));
  };
  const row = table("One node's ZooKeeper traffic over 30 s", ['IDs/s', 'Requests/s', 'Of which writes/s']);
  for (const count of [0, 1, 1_000]) {
    const request = { via: 'client', keyspaces: ['ids', 'default'], count, callers: 1 };
    if (count > 0) await measure({ ...request, seconds: 3 });
    const before = await counters();
    const ids = count > 0 ? (await measure({ ...request, seconds: 30 })).ids : await delay(30_000, 0);
    row([figure(ids), ...(await counters()).map((after, i) => figure((after - before[i]) / 30))]);
  }
}

export async function measureCosts(only: string[]) {
  for (const part of [stalls, refills, footprint, testServer, storeTraffic]) {
    if (only.length === 0 || only.includes(part.name)) await part();
    await cleanUp();
  }
}
