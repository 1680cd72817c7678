import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PATHS } from '../../../dist/store/paths';
import { clientOf } from '../../client/support';
import { RULES, RULES_FILE, readProjectFile } from '../../monitoring/helpers';
import { directStore } from '../../support/direct-store';
import { startCluster } from '../../support/nodes';
import { freePort } from '../../support/ports';
import { cleanUp, onCleanUp, run, spawnTethered, tempDirectory } from '../../support/process';
import { plainStub, refusalOf } from '../../support/stub';
import { eventually } from '../../support/wait';

const DASHBOARD = JSON.parse(readProjectFile('deploy/grafana/dashboard.json'));
const QUERIES: [title: string, query: string][] = DASHBOARD.panels.flatMap(({ title, targets = [] }) =>
  targets.map(({ expr }) => [
    title,
    expr.replaceAll('$__rate_interval', '5m').replace(/\$(cluster|namespace)/g, '.*'),
  ]),
);
/** These depend on how busy the machine is. */
const TIMING_ALERTS = ['IdmintStoreSlow', 'IdmintRequestsSlow'];
/** The pause after a survey is twenty times as long as the survey took, and one slow answer may take 2 s. */
const PATIENTLY = { timeoutMs: 150_000, intervalMs: 250 };

let cluster: Awaited<ReturnType<typeof startCluster>>;
let prometheus: string;

async function api(path: string, parameters: Record<string, string> = {}) {
  const answer = await (
    await fetch(`http://${prometheus}/api/v1/${path}?${new URLSearchParams(parameters)}`)
  ).json();
  expect(answer).toMatchObject({ status: 'success' });
  return answer.data;
}

const valuesOf = async (query: string) =>
  (await api('query', { query })).result.map(({ value }) => Number(value[1]));

/** Pending ones too, since the rules are the shipped ones and wait for minutes. */
async function activeAlerts() {
  const { alerts } = await api('alerts');
  const names = new Set<string>(alerts.map(({ labels }) => labels.alertname));
  return [...names].filter((name) => !TIMING_ALERTS.includes(name)).sort();
}

const alertsInclude = (...names: string[]) =>
  eventually(async () => expect(await activeAlerts()).toEqual(expect.arrayContaining(names)), PATIENTLY);

jest.setTimeout(480_000);
beforeAll(async () => {
  cluster = await startCluster({ args: ['--session-timeout', '10'] });
  const [first] = cluster.nodes;
  await first.create('orders', { kind: 'sequence' });
  await first.create('strict', { kind: 'sequence', strict: true });
  await first.create('invoices', { kind: 'sequence', scoped: true, maxScopes: 5, receiptRoom: 1 });
  const directory = tempDirectory();
  const config = join(directory, 'prometheus.json');
  writeFileSync(
    config,
    JSON.stringify({
      global: { scrape_interval: '1s', evaluation_interval: '1s' },
      rule_files: [RULES_FILE],
      scrape_configs: [
        { job_name: 'idmint', static_configs: [{ targets: cluster.nodes.map((node) => node.httpAddress) }] },
      ],
    }),
  );
  prometheus = `127.0.0.1:${await freePort()}`;
  const server = spawnTethered([
    'prometheus',
    `--config.file=${config}`,
    `--storage.tsdb.path=${directory}/data`,
    `--web.listen-address=${prometheus}`,
    '--log.level=error',
  ]);
  const closed = new Promise((resolve) => server.once('exit', resolve));
  onCleanUp(() => server.kill('SIGKILL') && closed);
  await eventually(async () => expect(await valuesOf('sum(up)')).toEqual([3]), PATIENTLY);
  for (const node of cluster.nodes) {
    const stub = plainStub(node.address);
    await Promise.all([stub.next('default', 100), stub.next('orders', 10), refusalOf(stub.next('nowhere'))]);
  }
});
afterAll(cleanUp);

test('Prometheus counts exactly the IDs that were issued', async () => {
  await eventually(
    async () => expect(await valuesOf('sum(idmint_ids_issued_total)')).toEqual([330]),
    PATIENTLY,
  );
});

test.each(QUERIES)('the panel "%s" has data', async (_, query) => {
  await eventually(async () => expect((await valuesOf(query)).some(Number.isFinite)).toBe(true), PATIENTLY);
});

test("every node's metrics are clean under promtool", async () => {
  for (const node of cluster.nodes) {
    const input = await (await node.http('/metrics')).text();
    expect(await run(['promtool', 'check', 'metrics'], { input })).toEqual({
      code: 0,
      stdout: '',
      stderr: '',
    });
  }
});

test('every rule evaluates, and a healthy cluster raises no alert', async () => {
  await eventually(async () => {
    const [{ rules }] = (await api('rules')).groups;
    expect(rules.map(({ name, health }) => [name, health])).toEqual(RULES.map(({ alert }) => [alert, 'ok']));
    expect(await activeAlerts()).toEqual([]);
  }, PATIENTLY);
});

test('a journal that cannot be written raises its alert, until it can be again', async () => {
  const journal = join(cluster.nodes[2].options.dataDir, 'journal');
  // The node may add a file while the directory is being emptied.
  await eventually(() => rmSync(journal, { recursive: true }));
  await alertsInclude('IdmintJournalFailing');
  mkdirSync(journal);
  await eventually(async () => expect(await activeAlerts()).not.toContain('IdmintJournalFailing'), PATIENTLY);
});

test('a keyspace that is used up raises its alerts', async () => {
  await cluster.nodes[0].create('tickets', { kind: 'sequence', max: '50' });
  await plainStub(cluster.nodes[0].address).next('tickets', 50);
  await alertsInclude('IdmintKeyspaceAlmostOut', 'IdmintKeyspaceRunningOut', 'IdmintIdsAlmostUsedUp');
});

test('a keyspace that is short of room for scopes and receipts raises its alerts', async () => {
  const client = clientOf(cluster.nodes);
  // A receipt with such a key takes over 500 bytes, so these take between 80% and all of 1 MiB.
  const draw = (_, i) =>
    client.next('invoices', { scope: `${i % 4}`, idempotencyKey: `${i}`.padEnd(250, '.') });
  await Promise.all(Array.from({ length: 1_700 }, draw));
  await alertsInclude('IdmintScopesAlmostFull', 'IdmintReceiptsAlmostFull');
});

test('a counter that is deleted from ZooKeeper raises its alerts', async () => {
  const store = await directStore(cluster.connectString);
  await store.commit([{ type: 'remove', path: PATHS.counter('strict') }]);
  expect(await refusalOf(plainStub(cluster.nodes[0].address).next('strict'))).toMatchObject({
    code: 'DATA_LOSS',
  });
  await alertsInclude('IdmintDamagedState', 'IdmintKeyspacesUnreadable');
});

test('a member that is killed raises its alert', async () => {
  await cluster.nodes[2].kill();
  await alertsInclude('IdmintMemberMissing');
});

test('an outage of ZooKeeper, a dead node and a wiped store each raise their alerts', async () => {
  const [first, second] = cluster.nodes;
  await cluster.zookeeper.wipe();
  await second.kill();
  await alertsInclude('IdmintStoreDisconnected', 'IdmintNodeDown');
  await cluster.zookeeper.start();
  await alertsInclude('IdmintFrozen', 'IdmintNoNodeReady');
  const stub = plainStub(first.address);
  await eventually(async () => {
    await refusalOf(stub.next('default'));
    expect(await activeAlerts()).toContain('IdmintRequestsFailing');
  }, PATIENTLY);
});

test('by now every selector of every rule has matched real series', async () => {
  const selectors = new Set(RULES.flatMap(({ expr }) => expr.match(/\w+\{[^}]*\}/g) ?? []));
  expect(selectors.size).toBeGreaterThan(15);
  for (const selector of selectors)
    expect([selector, await valuesOf(`group(last_over_time(${selector}[1h]))`)]).toEqual([selector, [1]]);
});
