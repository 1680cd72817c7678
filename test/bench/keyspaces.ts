// What keyspaces cost a node. After `make build zookeeper`: node --import tsx test/bench/keyspaces.ts [COUNT...]
import { table } from '../../src/cli/output';
import { drawFromEach, mixedSpecs } from '../support/many-keyspaces';
import { startCluster } from '../support/nodes';
import { cleanUp, onCleanUp, run } from '../support/process';
import { startZooKeeper } from '../support/zookeeper';

const STARTS = 3;
const HEAD = [
  'KEYSPACES',
  'APPLY',
  'START',
  'MEMORY',
  'FIRST USE OF ALL',
  'MEMORY, ALL IN USE',
  'CLEAN STOP',
];

async function timeMs(action) {
  const startMs = performance.now();
  await action();
  return performance.now() - startMs;
}

const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;

async function residentMemory(node) {
  const { stdout } = await run(['ps', '-o', 'rss=', '-p', `${node.pid}`]);
  return `${Math.round(Number(stdout) / 1024)} MiB`;
}

async function measure(zookeeper, count) {
  const { nodes } = await startCluster({ size: 1, zookeeper, args: ['--session-timeout', '10'] });
  const [node] = nodes;
  const specs = mixedSpecs(count);
  const applyMs = await timeMs(() => node.admin.call('ApplyKeyspaces', { specs }));
  const startsMs = [];
  while (startsMs.length < STARTS) {
    await node.stop();
    startsMs.push(await timeMs(() => node.start()));
  }
  const idle = await residentMemory(node);
  const useMs = await timeMs(() => drawFromEach(node, specs));
  const busy = await residentMemory(node);
  const stopMs = await timeMs(() => node.stop());
  if (node.log.includes('stopped before')) throw new Error(`with ${count} keyspaces, the stop was cut short`);
  const startMs = startsMs.sort((a, b) => a - b)[STARTS >> 1];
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

async function main(counts) {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const rows = [];
  for (const count of counts) rows.push(await measure(zookeeper, count));
  console.log(table(HEAD, rows));
  console.log(
    `\nOne node and one ZooKeeper server; a quarter of the keyspaces of each kind. Start is the median of ${STARTS}, from spawn to serving. Memory is resident.`,
  );
}

main(process.argv.length > 2 ? process.argv.slice(2).map(Number) : [0, 1_000, 10_000]).finally(cleanUp);
