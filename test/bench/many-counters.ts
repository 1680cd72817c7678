import { load } from './contenders';
import type { Race } from './race';
import { pinnedCluster, pinnedRedis } from './servers';

const COUNTERS = 1_000;
/** A plain stub and its Redis peer keep this many requests under way, each with 100 calls. */
const BATCHES = 4;

interface Shape {
  strict: boolean;
  skewed?: boolean;
  callers?: number;
  nodes?: number;
  stub?: boolean;
  target?: number;
}

function raceOf({
  strict,
  skewed = false,
  callers = 100,
  nodes: size = 1,
  stub = false,
  target = 0,
}: Shape): Race {
  const words = [
    strict ? 'strict' : 'sequences',
    stub ? 'Batch' : 'client.next',
    skewed ? 'skewed' : 'uniform',
    ...(stub ? [] : [`${callers.toLocaleString('en')} callers`]),
    `${size} node${size > 1 ? 's' : ''}`,
  ];
  return {
    key: ['many', ...words].join('-').replace(/[ ,]/g, ''),
    work: `1,000 ${words.join(', ')}`,
    peer: `Redis ${stub ? 'pipelines' : 'INCR'}${strict ? ', appendfsync always' : ''}`,
    target,
    async start() {
      const { nodes } = await pinnedCluster(size);
      // Each counter has numbers of its own, so that one check for repeats covers them all.
      const specs = Array.from({ length: COUNTERS }, (_, i) => ({
        name: `tenant-${i}`,
        kind: 'sequence',
        start: `${i * 2 ** 40 + 1}`,
        strict,
      }));
      await nodes[0].admin.call('ApplyKeyspaces', { specs });
      const settings = { counters: COUNTERS, skewed, callers: stub ? BATCHES : callers };
      return [
        load(stub ? 'manyBatches' : 'manyClient', {
          ...settings,
          servers: nodes.map(({ address }) => address),
        }),
        load(stub ? 'manyPipelines' : 'manyRedis', { ...settings, url: await pinnedRedis(strict) }),
      ];
    },
  };
}

export const MANY_COUNTER_RACES = [false, true].flatMap((strict) =>
  [
    { target: strict ? 0.4 : 3 },
    { callers: 1_000, target: strict ? 0 : 5 },
    { skewed: true },
    { nodes: 3 },
    { nodes: 3, skewed: true },
    { stub: true },
    { stub: true, skewed: true },
    { stub: true, nodes: 3 },
    { stub: true, nodes: 3, skewed: true },
  ].map((shape) => raceOf({ strict, ...shape })),
);
