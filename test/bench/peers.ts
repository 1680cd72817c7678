import { writeFileSync } from 'node:fs';
import { ownerOf } from '../support/nodes';
import { cleanUp } from '../support/process';
import { grpcNext, httpNext, load, type Measure, type Result, redisBenchmark } from './contenders';
import { JOURNAL_RACES } from './journal-races';
import { MANY_COUNTER_RACES } from './many-counters';
import type { Race } from './race';
import { REDIS_PROTOCOL_RACES } from './redis-protocol';
import { type Bar, chart, figure, median, table } from './report';
import { SCOPED_RACES } from './scoped-races';
import { emptyServer, pinnedCluster, pinnedNode, pinnedPostgres, pinnedRedis } from './servers';

const WARM_UPS = 3;
const ROUNDS = 5;
const SECONDS = 1.5;

async function standalone(spec: object) {
  const node = await pinnedNode();
  await node.create('ids', spec);
  return { node, keyspace: 'ids' };
}

async function callers(spec: object, count: number) {
  const { node, keyspace } = await standalone(spec);
  return load('client', { server: node.address, keyspace, callers: count });
}

async function onZooKeeper(spec: object, { callers = 100, fallback = false } = {}) {
  const { nodes, zookeeper } = await pinnedCluster(fallback ? 2 : 1);
  await nodes[0].create('ids', spec);
  let node = nodes[0];
  if (fallback) {
    // One of the two nodes has the pool's only worker ID.
    const usesFallback = async (each: typeof node) =>
      JSON.parse(await each.cli('decode', await each.cli('next', 'ids'), '--keyspace', 'ids', '--json'))
        .fallback;
    node = (await usesFallback(nodes[0])) ? nodes[0] : nodes[1];
  }
  const ours = load('client', { server: node.address, keyspace: 'ids', callers, fallback });
  return { ours, address: zookeeper.connectString() };
}

const redis = async (count: number, durable = false) =>
  load('redis', { url: await pinnedRedis(durable), callers: count });
const SEQUENCE = { kind: 'sequence' };
const SNOWFLAKE = { kind: 'snowflake' };
const STRICT = { kind: 'sequence', strict: true };

const RACES: Race[] = [
  ...[100, 1].flatMap((count) =>
    [SEQUENCE, SNOWFLAKE].map(
      (spec): Race => ({
        key: `${spec.kind}-${count}`,
        work: `client.next, ${spec.kind}, ${count} caller${count > 1 ? 's' : ''}`,
        peer: 'Redis INCR',
        target: count > 1 ? 5 : 0.9,
        start: async () => [await callers(spec, count), await redis(count)],
      }),
    ),
  ),
  {
    key: 'strict-standalone',
    work: 'strict, standalone',
    peer: 'Redis INCR, appendfsync always',
    target: 1,
    start: async () => [await callers(STRICT, 100), await redis(100, true)],
  },
  ...[100, 1_000].map(
    (count): Race => ({
      key: `strict-redis-${count}`,
      work: `strict, on ZooKeeper, ${count.toLocaleString('en')} callers`,
      peer: 'Redis INCR, appendfsync always',
      target: count > 100 ? 4 : 1,
      start: async () => [(await onZooKeeper(STRICT, { callers: count })).ours, await redis(count, true)],
    }),
  ),
  {
    key: 'strict-zookeeper',
    work: 'strict, on ZooKeeper',
    peer: 'a znode per ID',
    target: 20,
    async start() {
      const { ours, address } = await onZooKeeper(STRICT);
      return [ours, load('zookeeper', { address, callers: 100 })];
    },
  },
  {
    key: 'strict-postgres',
    work: 'strict, on ZooKeeper',
    peer: 'a PostgreSQL row',
    target: 20,
    start: async () => [
      (await onZooKeeper(STRICT)).ours,
      load('postgres', { url: await pinnedPostgres(), callers: 100 }),
    ],
  },
  {
    key: 'fallback',
    work: 'fallback counter',
    peer: 'a znode per ID',
    target: 20,
    async start() {
      const { ours, address } = await onZooKeeper(
        { ...SNOWFLAKE, epoch: '2025-01-01', workers: '0-1' },
        { fallback: true },
      );
      return [ours, load('zookeeper', { address, callers: 100 })];
    },
  },
  {
    key: 'next-1',
    work: 'Next, count 1',
    peer: 'an empty grpc-js handler',
    target: 0.9,
    async start() {
      const witness = await standalone(SEQUENCE);
      return [grpcNext(witness.node.address, 1, witness), grpcNext((await emptyServer()).address, 1)];
    },
  },
  {
    key: 'next-1000',
    work: 'Next, count 1,000',
    peer: 'Redis INCR, 100 deep',
    target: 4,
    async start() {
      const witness = await standalone(SEQUENCE);
      return [grpcNext(witness.node.address, 1000, witness), redisBenchmark(await pinnedRedis(false), 100)];
    },
  },
  {
    key: 'forwarded',
    work: 'Next, forwarded',
    peer: 'the same, to the owner',
    target: 0.7,
    async start() {
      const { nodes } = await pinnedCluster(2);
      await nodes[0].create('ids', SEQUENCE);
      const witness = { node: await ownerOf(nodes, 'ids'), keyspace: 'ids' };
      const other = nodes[1 - nodes.indexOf(witness.node)];
      return [grpcNext(other.address, 1, witness), grpcNext(witness.node.address, 1, witness)];
    },
  },
  {
    key: 'worker-ids',
    work: 'Snowflake, 4 worker IDs',
    peer: "one worker ID's ceiling",
    target: 3,
    async start() {
      const { address } = await pinnedNode({ args: ['--worker-ids', '4'] });
      return [
        load('trueSnowflakes', { server: address, callers: 4 }),
        async () => ({ calls: 4_096_000, ids: 4_096_000 }),
      ];
    },
  },
  ...[false, true].map(
    (asNumber): Race => ({
      key: asNumber ? 'buffer-number' : 'buffer-bigint',
      work: `buffered take, ${asNumber ? 'number' : 'bigint'}`,
      peer: asNumber ? 'a bare counter' : '@sapphire/snowflake',
      target: asNumber ? 0.5 : 2,
      async start() {
        const { node, keyspace } = await standalone({
          ...SEQUENCE,
          start: 2 ** 32,
          max: Number.MAX_SAFE_INTEGER,
        });
        return [
          load('buffer', { server: node.address, keyspace, asNumber }),
          load(asNumber ? 'counter' : 'sapphire', {}),
        ];
      },
    }),
  ),
  {
    key: 'http',
    work: 'HTTP, count 1',
    peer: 'an empty node:http handler',
    target: 0.8,
    async start() {
      const witness = await standalone(SEQUENCE);
      return [httpNext(witness.node.httpAddress, witness), httpNext((await emptyServer()).httpAddress)];
    },
  },
  ...REDIS_PROTOCOL_RACES,
  ...MANY_COUNTER_RACES,
  ...SCOPED_RACES,
  ...JOURNAL_RACES,
  {
    key: 'bare-stream',
    work: 'client.next, sequence, 1 caller',
    peer: 'an empty grpc-js stream',
    target: 0,
    start: async () => [await callers(SEQUENCE, 1), load('emptyStream', await emptyServer())],
  },
  {
    key: 'unmerged',
    work: 'Next, count 1',
    peer: 'Redis INCR, unpipelined',
    target: 0,
    async start() {
      const witness = await standalone(SEQUENCE);
      return [grpcNext(witness.node.address, 1, witness), redisBenchmark(await pinnedRedis(false), 1)];
    },
  },
];

/** Takes turns, so that a slow spell of the machine hits both. */
async function alternate(contenders: Measure[]) {
  const results: Result[][] = contenders.map(() => []);
  for (let round = -WARM_UPS; round < ROUNDS; round++) {
    for (const [i, measure] of contenders.entries()) {
      const result = await measure({ seconds: SECONDS });
      if (round >= 0) results[i].push(result);
    }
  }
  return results;
}

export async function racePeers(only: string[], chartFile?: string) {
  const figures = ['calls/s', 'IDs/s', 'p50 ms', 'p99 ms'];
  const row = table('Beside the peers', ['Work', ...figures, 'Peer', ...figures, 'Ratio', 'Target']);
  const cells = (results: Result[]) =>
    (['calls', 'ids', 'p50', 'p99'] as const).map((key) =>
      figure(median(results.map((result) => result[key] as number))),
    );
  const bars: Bar[] = [];
  for (const { key, work, peer, target, start } of RACES) {
    if (only.length > 0 && !only.some((word) => key.includes(word))) continue;
    const [ours, theirs] = await alternate(await start());
    await cleanUp();
    const ratio = median(ours.map(({ ids }, round) => ids / theirs[round].ids));
    const verdict = target === 0 ? 'none' : `${target}${ratio < target ? ', missed' : ''}`;
    row([work, ...cells(ours), peer, ...cells(theirs), `**${figure(ratio)}**`, verdict]);
    // The chart compares idmint with other products, not with itself or with an empty server.
    if (target > 0 && /Redis|PostgreSQL|znode|sapphire/.test(peer))
      bars.push({ label: `${work} / ${peer}`, ratio });
  }
  if (chartFile) writeFileSync(chartFile, chart(bars));
}
