import { openDataDirectory } from '../../dist/cli/stores';

import { catalogueRecord } from '../../dist/cluster/catalogue-records';
import { readCluster } from '../../dist/marks/cluster-record';
import { Inspector } from '../../dist/monitoring/inspector';
import { MeasuredStore } from '../../dist/monitoring/measured-store';
import { Metrics } from '../../dist/monitoring/metrics';
import { viewOf } from '../../dist/monitoring/status-view';
import { IdNode } from '../../dist/node/id-node';
import { initCluster } from '../../dist/node/init-cluster';
import { GrpcPeers } from '../../dist/server/grpc/grpc-peers';
import { PATHS } from '../../dist/store/paths';
import { put } from '../../dist/store/records';
import { cleanUp, onCleanUp, tempDirectory } from '../support/process';
import { quietEnv } from '../support/quiet';
import { skippingClock } from '../support/skipping-clock';
import { eventually } from '../support/wait';
import { byLabel, readProjectFile, samplesOf } from './helpers';

const DAY_MS = 86_400_000;

afterEach(cleanUp);

/** A standalone node in this process, so that a test can reach its store and its clock. */
async function assemble(dataDir = tempDirectory()) {
  const { clock, skip } = skippingClock();
  const env = { ...quietEnv, clock };
  const store = await openDataDirectory(env, dataDir, 'standalone');
  const measured = new MeasuredStore(clock, store);
  const node = await IdNode.create({
    env,
    store: measured,
    workerIds: 1,
    peers: (membership, fence) => new GrpcPeers(clock, membership, fence, undefined),
  });
  const inspector = new Inspector(node, node.peers);
  const metrics = new Metrics(node, inspector, measured.metrics);
  metrics.measureProcess();
  const { registry } = metrics;
  onCleanUp(() => store.close());
  const scrape = async () => samplesOf(await registry.metrics());
  return {
    node,
    inspector,
    dataDir,
    skip,
    store,
    metrics,
    registry,
    scrape,
    async start(specs: object[] = []) {
      if (!(await readCluster(store))) await initCluster(env, store);
      await node.start({ name: 'only', address: '127.0.0.1:1', weight: 1 });
      onCleanUp(() => node.leave().then(() => node.stop()));
      await node.admin.apply(specs, false);
    },
    issue: (keyspace: string, count: number) => node.minter.issue({ keyspace, count }),
    surveyed: () =>
      eventually(async () => {
        const samples = await scrape();
        expect(samples).toHaveProperty('idmint_survey_age_seconds');
        return samples;
      }),
  };
}

const numbered = (prefix: string, count: number, spec: (index: number) => object) =>
  Array.from({ length: count }, (_, i) => ({ name: `${prefix}${i}`, ...spec(i) }));

test('a node that is starting can be scraped, and leaves out what it does not know yet', async () => {
  const samples = await (await assemble()).scrape();
  expect(samples).toMatchObject({ idmint_ready: 0, idmint_frozen: 0, idmint_members: 0 });
  expect(Object.keys(samples).join()).not.toMatch(/skew|autonomy|survey|cluster_info/);
});

test('the manual lists exactly the metrics that a node has', async () => {
  const names = (await assemble()).registry.getMetricsAsArray().map(({ name }) => name);
  const listed = readProjectFile('docs/operations.md').match(/(?<=^\| `)idmint_\w+/gm);
  expect(listed?.sort()).toEqual(names.filter((name) => name.startsWith('idmint_')).sort());
});

test('of many keyspaces and layouts, only the twenty busiest, soonest and fullest get labels', async () => {
  const { inspector, start, issue, scrape, surveyed, skip } = await assemble();
  await start([
    ...numbered('seq', 150, (i) => ({ kind: 'sequence', max: `${(i + 1) ** 2 * 2_000_000}` })),
    ...numbered('flake', 25, (i) => ({
      kind: 'snowflake',
      epoch: `${1767225600001 + i}`,
      workers: `0-${i + 2}`,
    })),
  ]);
  await eventually(() => inspector.health().pools.every(({ workerIds }) => workerIds.length > 0));
  await Promise.all(Array.from({ length: 150 }, (_, i) => issue(`seq${i}`, (i + 1) * 100)));
  const samples = await surveyed();
  const labels = (name: string) => Object.keys(byLabel(samples, name)).sort();
  const twentyFrom = (first: number) => Array.from({ length: 20 }, (_, i) => `seq${first + i}`).sort();
  expect(labels('idmint_keyspace_ids_issued_total')).toHaveLength(20);
  expect(labels('idmint_keyspace_ids_issued_total')).toContain('seq149');
  expect(labels('idmint_keyspace_ids_used_ratio')).toEqual(twentyFrom(0));
  expect(byLabel(samples, 'idmint_keyspace_ids_left').seq0).toBe(1_999_900);
  expect(Object.values(byLabel(samples, 'idmint_worker_ids_free')).sort((a, b) => a - b)).toEqual(
    Array.from({ length: 20 }, (_, i) => i + 1),
  );
  expect(byLabel(samples, 'idmint_ids_issued_total').sequence).toBe(((150 * 151) / 2) * 100);
  // Forecasts need ten minutes of history.
  skip(11 * 60_000);
  await eventually(async () =>
    expect(Object.keys(byLabel(await scrape(), 'idmint_keyspace_time_left_seconds')).sort()).toEqual(
      twentyFrom(0),
    ),
  );
});

test('an anonymous scrape hides the traffic of a scrambled keyspace even after the store has lost it', async () => {
  const { node, start, store, issue, metrics } = await assemble();
  await start([{ name: 'secret', kind: 'sequence', max: '999999', scramble: true }]);
  await issue('secret', 7);
  const { version } = await store.read(PATHS.keyspaces);
  await store.commit([
    { type: 'remove', path: PATHS.keyspace('secret') },
    put(catalogueRecord, PATHS.keyspaces, { serial: 0, recent: [] }, version),
  ]);
  await eventually(() => node.catalogue.get('secret') === undefined);
  const samples = samplesOf(await metrics.anonymousRegistry.metrics());
  expect(samples).toMatchObject({
    idmint_metrics_withheld: 1,
    'idmint_ids_issued_total{kind="sequence"}': 0,
  });
});

test('scrapes share one survey until the next is due', async () => {
  const { start, store, scrape, surveyed, skip } = await assemble();
  await start([{ name: 'orders', kind: 'sequence' }]);
  const read = jest.spyOn(store, 'read');
  const surveys = () => read.mock.calls.filter(([path]) => path === PATHS.counter('orders')).length;
  await surveyed();
  for (let i = 0; i < 10; i++) await scrape();
  expect(surveys()).toBe(1);
  skip(300_000);
  await scrape();
  await eventually(() => surveys() === 2);
});

test('a store that never answers holds up neither a scrape nor the status, which says so', async () => {
  const { inspector, start, store, scrape, surveyed } = await assemble();
  await start([{ name: 'orders', kind: 'sequence' }]);
  const read = store.read.bind(store);
  store.read = (path) => (path === PATHS.counter('orders') ? new Promise(() => {}) : read(path));
  expect(await scrape()).not.toHaveProperty('idmint_survey_age_seconds');
  const status = await inspector.status();
  expect(status.problems).toEqual([
    'keyspace "orders" could not be read: no answer within 2 s; check that the store is up and is not overloaded',
  ]);
  expect(viewOf(status, Date.now()).keyspaces.rows[1].at(-1)?.text).toBe('unknown');
  expect((await surveyed()).idmint_keyspaces_unreadable).toBe(1);
});

test('a damaged definition shows in the status and counts as unreadable', async () => {
  const before = await assemble();
  await before.start(numbered('orders', 2, () => ({ kind: 'sequence' })));
  const names = (await before.store.list(PATHS.counters)).sort();
  await before.node.leave();
  await before.node.stop();
  for (const path of names.map(PATHS.keyspace))
    await before.store.commit([{ type: 'set', path, data: '{', version: 0 }]);
  await before.store.close();
  const { inspector, start, surveyed } = await assemble(before.dataDir);
  await start();
  expect((await inspector.status()).problems).toEqual([
    `the definition of keyspace "${names[0]}" and 1 other is damaged; repair it with idmint recover --force, or on a standalone server with idmint restore`,
  ]);
  expect((await surveyed()).idmint_keyspaces_unreadable).toBe(2);
});

test('after a restart, idle keyspaces that run out are found among many, and are listed first', async () => {
  const before = await assemble();
  const epoch = `${Date.now() + 20 * DAY_MS - 2 ** 31}`;
  await before.start([
    ...numbered('idle', 110, () => ({ kind: 'sequence' })),
    { name: 'nearly', kind: 'sequence', max: '1000' },
    { name: 'spent', kind: 'sequence', max: '5' },
    { name: 'yearly', kind: 'snowflake', layout: 'time:31,worker:10,sequence:12', epoch },
  ]);
  await Promise.all([before.issue('spent', 5), before.issue('nearly', 990)]);
  await before.node.leave();
  await before.node.stop();
  await before.store.close();
  const { node, inspector, start, surveyed } = await assemble(before.dataDir);
  await start();
  const status = await inspector.status();
  expect(status.problems).toEqual([
    expect.stringMatching(/^keyspace "spent" has run out; .*idmint keyspace update spent --max N$/),
    expect.stringMatching(/^keyspace "yearly" runs out in 20 days, .*make a new keyspace/),
    expect.stringMatching(/^keyspace "nearly" has used 99% of its IDs, and has 10 left; /),
  ]);
  expect(status.keyspaces.slice(0, 3).map(({ spec }) => spec?.name)).toEqual(['nearly', 'spent', 'yearly']);
  expect(viewOf(status, Date.now()).keyspaces.note).toMatch(/^and 14 more/);
  expect(byLabel(await surveyed(), 'idmint_keyspace_ids_used_ratio')).toMatchObject({
    nearly: 0.99,
    spent: 1,
  });
  expect(node.registry.keyspaces.size).toBe(0);
});

test('a steady rate gives a forecast once it has lasted, and the status and the metrics agree on it', async () => {
  const { inspector, start, issue, skip, surveyed } = await assemble();
  await start([{ name: 'orders', kind: 'sequence', max: '20000' }]);
  for (let minute = 0; minute < 20; minute++) {
    await issue('orders', 100);
    if (minute === 5) expect((await inspector.status()).problems).toEqual([]);
    skip(60_000);
    await inspector.report();
  }
  // 18,000 are left, at 100 a minute.
  expect((await inspector.status()).problems).toEqual([
    expect.stringMatching(/"orders" runs out in 3 hours/),
  ]);
  expect(byLabel(await surveyed(), 'idmint_keyspace_time_left_seconds').orders / 3_600).toBeCloseTo(3, 0);
});

test('a busy sequence limits the time without the store, and an idle one with nothing in hand does not', async () => {
  const { node, inspector, start, issue, skip } = await assemble();
  await start([{ name: 'orders', kind: 'sequence', max: '1000000' }]);
  await issue('orders', 100_000);
  expect(inspector.autonomySeconds()).toBeLessThan(60);
  // An advance drops what is reserved, and only the next call reserves again.
  await node.admin.advance('orders', { past: '500000' }, false);
  skip(DAY_MS);
  await eventually(() => expect(inspector.autonomySeconds()).toBeGreaterThan(60));
});
