import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startPostgres, startRedis } from '../support/databases';
import { CLI, type NodeOptions, startCluster, startNode } from '../support/nodes';
import { freePorts } from '../support/ports';
import { onCleanUp, spawnTethered } from '../support/process';
import { startZooKeeper } from '../support/zookeeper';
import { LOAD_CORE, SERVER_CORE } from './contenders';

const pinSelf = (core: string) => execFileSync('taskset', ['-pc', core, `${process.pid}`]);

/** Whatever `start` spawns inherits the server's core, with all its threads and children. */
export async function onServerCore<T>(start: () => Promise<T>) {
  pinSelf(SERVER_CORE);
  try {
    return await start();
  } finally {
    pinSelf(LOAD_CORE);
  }
}

export const pinnedNode = (options: NodeOptions = {}) =>
  startNode({ ...options, command: ['taskset', '-c', SERVER_CORE, ...CLI] });

/** One ZooKeeper server that syncs every write, with the JVM's best compiler, and nodes on the same core. */
export function pinnedCluster(size: number, { zookeeperMiB = 1_024, env = {} } = {}) {
  return onServerCore(async () => {
    const zookeeper = await startZooKeeper({
      jvmFlags: ['-XX:TieredStopAtLevel=4', `-Xmx${zookeeperMiB}m`, '-Dzookeeper.preAllocSize=65536'],
    });
    onCleanUp(() => zookeeper.close());
    return startCluster({ size, zookeeper, env, args: ['--session-timeout', '10'] });
  });
}

export async function emptyServer() {
  const ports = await freePorts(2);
  const child = spawnTethered([
    'taskset',
    '-c',
    SERVER_CORE,
    process.execPath,
    join(__dirname, 'empty-server.js'),
    ...ports.map(String),
  ]);
  onCleanUp(() => child.kill());
  await once(child.stdout as NodeJS.ReadableStream, 'data');
  return { address: `127.0.0.1:${ports[0]}`, httpAddress: `127.0.0.1:${ports[1]}` };
}

export const pinnedRedis = async (durable: boolean) =>
  (await onServerCore(() => startRedis({ durable }))).url;
export const pinnedPostgres = async () => (await onServerCore(startPostgres)).url;

export const megabytes = (pid: number | undefined, field: 'VmRSS' | 'VmHWM') =>
  Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
