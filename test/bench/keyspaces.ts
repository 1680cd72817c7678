import { drawFromEach, mixedSpecs } from '../support/many-keyspaces';
import { cleanUp, onCleanUp } from '../support/process';
import { startProxy } from '../support/proxy';
import { median, seconds, table, timeMs } from './report';
import { megabytes, onServerCore, pinnedCluster } from './servers';

const STARTS = 3;
/** What a real ensemble adds to each request. */
const ROUND_TRIP_MS = 5;
const HEAD = ['Keyspaces', 'Apply', 'Start', 'Idle', 'First use of all', 'All in use', 'Clean stop'];

const residentMemory = (node) => `${Math.round(megabytes(node.pid, 'VmRSS'))} MiB`;

async function measure(count) {
  const { nodes, zookeeper, root } = await pinnedCluster(1);
  const [node] = nodes;
  const proxy = await startProxy(zookeeper.servers[0].port);
  onCleanUp(() => proxy.close());
  proxy.delayMs = ROUND_TRIP_MS;
  await node.stop();
  node.options.zookeeper = proxy.address + root;
  await onServerCore(() => node.start());
  const specs = mixedSpecs(count);
  const applyMs = await timeMs(() => node.admin.call('ApplyKeyspaces', { specs }));
  const startsMs = [];
  while (startsMs.length < STARTS) {
    await node.stop();
    startsMs.push(await onServerCore(() => timeMs(() => node.start())));
  }
  const idle = residentMemory(node);
  const useMs = await timeMs(() => drawFromEach(node, specs));
  const busy = residentMemory(node);
  const stopMs = await timeMs(() => node.stop());
  if (node.log.includes('stopped before')) throw new Error(`with ${count} keyspaces, the stop was cut short`);
  const startMs = median(startsMs);
  return [
    count.toLocaleString('en'),
    seconds(applyMs),
    seconds(startMs),
    idle,
    seconds(useMs),
    busy,
    seconds(stopMs),
  ];
}

export async function measureKeyspaces(counts: string[]) {
  const row = table('One node 5 ms from ZooKeeper, with a quarter of the keyspaces of each kind', HEAD);
  for (const count of counts.length > 0 ? counts.map(Number) : [0, 1_000, 19_999]) {
    row(await measure(count));
    await cleanUp();
  }
}
