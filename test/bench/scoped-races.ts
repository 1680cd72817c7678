import { PATHS } from '../../dist/store/paths';
import type { Store } from '../../dist/store/store';
import { directStore } from '../support/direct-store';
import { delay } from '../support/wait';
import { load, type Measure } from './contenders';
import type { Race } from './race';
import { createScopes, GAPLESS, KEYSPACE, SCOPED, scopedCallers } from './scoped-keyspace';
import { pinnedCluster, pinnedPostgres, pinnedRedis } from './servers';

const SCOPES = 200_000;
const CODE = { kind: 'code', template: '{scope}-{counter}', scoped: true };
const DURABLE_REDIS = 'Redis INCR, appendfsync always';
/** A fold that has written nothing for this long has ended. */
const QUIET_MS = 300;
const POLL_MS = 20;

/** Waits for the end of a fold that is under way, and resolves with how long it went on. */
async function restOfFoldMs(store: Store) {
  const foldVersion = async () => (await store.read(PATHS.pages(KEYSPACE)))?.version;
  const began = performance.now();
  let [version, changedAt] = [await foldVersion(), began];
  while (performance.now() - changedAt < QUIET_MS) {
    await delay(POLL_MS);
    const latest = await foldVersion();
    if (latest !== version) [version, changedAt] = [latest, performance.now()];
  }
  return changedAt - began;
}

/** A fold that outlasts the callers counts as part of their turn. It would otherwise slow the peer on the same core. */
export async function scopedContender(spec: object, callers = 100, env = {}): Promise<Measure> {
  const { nodes, connectString } = await pinnedCluster(1, { env });
  const store = await directStore(connectString);
  await createScopes(nodes[0], spec, SCOPES);
  const measure = scopedCallers(nodes, spec, SCOPES, callers);
  return async (request) => {
    const result = await measure(request);
    const share = request.seconds / (request.seconds + (await restOfFoldMs(store)) / 1000);
    return { ...result, calls: result.calls * share, ids: result.ids * share };
  };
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
      start: async () => [await scopedContender(SCOPED, callers), await redis(callers)],
    }),
  ),
  {
    key: 'scoped-postgres',
    work: '200,000 scopes',
    peer: 'a PostgreSQL upsert',
    target: 5,
    start: async () => [await scopedContender(SCOPED), await postgres(false)],
  },
  {
    key: 'scoped-code',
    work: `200,000 scopes, ${CODE.template}`,
    peer: DURABLE_REDIS,
    target: 0,
    start: async () => [await scopedContender(CODE), await redis()],
  },
  {
    key: 'gapless-keyless',
    work: 'gapless, 200,000 scopes',
    peer: 'the same without keys',
    target: 0.5,
    start: async () => [await scopedContender(GAPLESS), await scopedContender(SCOPED)],
  },
  {
    key: 'gapless-postgres',
    work: 'gapless, 200,000 scopes',
    peer: 'PostgreSQL, counter and receipt',
    target: 5,
    start: async () => [await scopedContender(GAPLESS), await postgres(true)],
  },
];
