import { load } from './contenders';
import type { Race } from './race';
import { createScopes, GAPLESS, SCOPED, scopedCallers } from './scoped-keyspace';
import { pinnedCluster, pinnedPostgres, pinnedRedis } from './servers';

const SCOPES = 200_000;
const CODE = { kind: 'code', template: '{scope}-{counter}', scoped: true };
const DURABLE_REDIS = 'Redis INCR, appendfsync always';

async function idmint(spec: object, callers = 100) {
  const { nodes } = await pinnedCluster(1);
  await createScopes(nodes[0], spec, SCOPES);
  return scopedCallers(nodes, spec, SCOPES, callers);
}

const redis = async (callers = 100) =>
  load('scopedRedis', { url: await pinnedRedis(true), scopes: SCOPES, callers });

const postgres = async (keyed: boolean) =>
  load('scopedPostgres', { url: await pinnedPostgres(), scopes: SCOPES, callers: 100, keyed });

export const SCOPED_RACES: Race[] = [
  ...[100, 1_000].map(
    (callers): Race => ({
      key: `scoped-redis-${callers}-callers`,
      work: `200,000 scopes, ${callers.toLocaleString('en')} callers`,
      peer: DURABLE_REDIS,
      target: callers > 100 ? 2 : 1,
      start: async () => [await idmint(SCOPED, callers), await redis(callers)],
    }),
  ),
  {
    key: 'scoped-postgres',
    work: '200,000 scopes',
    peer: 'a PostgreSQL upsert',
    target: 5,
    start: async () => [await idmint(SCOPED), await postgres(false)],
  },
  {
    key: 'scoped-code',
    work: `200,000 scopes, ${CODE.template}`,
    peer: DURABLE_REDIS,
    target: 0,
    start: async () => [await idmint(CODE), await redis()],
  },
  {
    key: 'gapless-keyless',
    work: 'gapless, 200,000 scopes',
    peer: 'the same without keys',
    target: 0.5,
    start: async () => [await idmint(GAPLESS), await idmint(SCOPED)],
  },
  {
    key: 'gapless-postgres',
    work: 'gapless, 200,000 scopes',
    peer: 'PostgreSQL, counter and receipt',
    target: 5,
    start: async () => [await idmint(GAPLESS), await postgres(true)],
  },
];
