import { ADMIN, ADMIN_ENTRY, signIn, tokensFile } from '../server/fixtures';
import { redisBenchmark } from './contenders';
import type { Race } from './race';
import { pinnedNode, pinnedRedis } from './servers';

const SEQUENCE = { kind: 'sequence' };
const SEQUENCES = 10;

interface Workload {
  key: string;
  work: string;
  specs: object[];
  /** How many keys the commands pick from, if not one. */
  keys?: number;
  /** Whether each answer waits for the disk. */
  durable?: boolean;
  /** Unpipelined, and at a depth of 100. */
  targets?: [number, number];
}

const WORKLOADS: Workload[] = [
  {
    key: 'sequence',
    work: 'one sequence',
    specs: [{ name: 'benchmark', ...SEQUENCE }],
    targets: [0.95, 0.7],
  },
  {
    key: 'mixed',
    work: `${SEQUENCES} sequences at random`,
    specs: Array.from({ length: SEQUENCES }, (_, i) => ({
      name: `benchmark:${`${i}`.padStart(12, '0')}`,
      ...SEQUENCE,
    })),
    keys: SEQUENCES,
  },
  { key: 'strict', work: 'strict', specs: [{ name: 'benchmark', ...SEQUENCE, strict: true }], durable: true },
  {
    key: 'scopes',
    work: '10,000 scopes at random',
    specs: [{ name: 'benchmark', ...SEQUENCE, scoped: true }],
    keys: 10_000,
    durable: true,
  },
];

/** Like the Redis that it is compared with, it asks for a password. */
async function idmintUrl(specs: object[]) {
  const node = await pinnedNode({ redis: true, args: ['--tokens', tokensFile(ADMIN_ENTRY)] });
  await signIn(node, { token: ADMIN }).admin.call('ApplyKeyspaces', { specs });
  return `redis://:${ADMIN}@127.0.0.1:${node.redisPort}`;
}

export const REDIS_PROTOCOL_RACES = WORKLOADS.flatMap(
  ({ key, work, specs, keys, durable = false, targets }) =>
    [1, 100].map((depth, i): Race => {
      const pipeline = depth > 1 ? `${depth} deep` : 'unpipelined';
      return {
        key: `resp-${key}-${depth}`,
        work: `INCR on --redis, ${work}, ${pipeline}`,
        peer: `Redis INCR, ${durable ? 'appendfsync always, ' : ''}${pipeline}`,
        target: targets?.[i] ?? 0,
        start: async () => [
          redisBenchmark(await idmintUrl(specs), depth, keys),
          redisBenchmark(await pinnedRedis(durable), depth, keys),
        ],
      };
    }),
);
