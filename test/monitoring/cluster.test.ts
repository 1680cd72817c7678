import { steppableClock } from '../support/fake-time';
import { formed, type NodeProcess, ownerOf, startCluster, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import { byLabel, scrape, scrapeShows, statusCommand } from './helpers';

/** No test here waits for a session to end, and a short one could be lost on a busy machine. */
const args = ['--session-timeout', '20'];

let cluster: Awaited<ReturnType<typeof startCluster>>;
let nodes: NodeProcess[];

jest.setTimeout(120_000);
beforeAll(async () => {
  cluster = await startCluster({ size: 2, args });
  nodes = cluster.nodes;
  await nodes[0].create('orders', { kind: 'sequence' });
});
afterAll(cleanUp);

function surveyor() {
  return eventually(async () => {
    const scrapes = await Promise.all(nodes.map(scrape));
    const found = nodes.filter((_, i) => 'idmint_survey_age_seconds' in scrapes[i]);
    expect(found).toHaveLength(1);
    return found[0];
  });
}

async function attentionOf(node: NodeProcess) {
  const { code, stdout } = await statusCommand(node);
  expect(code).toBe(2);
  return stdout;
}

test('a forwarded call counts as a request where it arrived, and as IDs on the owner', async () => {
  const owner = await ownerOf(nodes, 'orders');
  const [other] = nodes.filter((node) => node !== owner);
  const stub = plainStub(other.address);
  await stub.next('orders', 7);
  await refusalOf(stub.next('nowhere'));
  expect(await scrape(other)).toMatchObject({
    'idmint_request_duration_seconds_count{method="Next"}': 2,
    'idmint_request_errors_total{method="Next",code="NOT_FOUND",reason="KEYSPACE_NOT_FOUND"}': 1,
    'idmint_forwards_total{outcome="answered"}': 1,
    'idmint_ids_issued_total{kind="sequence"}': 0,
  });
  const samples = await scrape(owner);
  expect(samples).toMatchObject({
    'idmint_ids_issued_total{kind="sequence"}': 7,
    'idmint_keyspace_ids_issued_total{keyspace="orders"}': 7,
    idmint_members: 2,
    idmint_keyspaces: 2,
  });
  expect(samples['idmint_store_operation_duration_seconds_count{operation="commit"}']).toBeGreaterThan(0);
});

test('one member alone reports free worker IDs and time left', async () => {
  const samples = await scrape(await surveyor());
  expect(Object.values(byLabel(samples, 'idmint_worker_ids_free'))).toEqual([1021]);
  const endMs = Date.UTC(2026, 0) + 2 ** 41;
  expect(byLabel(samples, 'idmint_keyspace_time_left_seconds').default).toBeCloseTo(
    (endMs - Date.now()) / 1000,
    -2,
  );
});

test('status prints tables and exits with 0 when all is well', async () => {
  const { code, stdout } = await statusCommand(nodes[0]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^Lasts without ZooKeeper +\d+ \w+$/m);
  for (const { name, address } of nodes)
    expect(stdout).toMatch(new RegExp(`^${name} +${address} +ready +\\d+ +\\d\\d\\.\\d% `, 'm'));
  expect(stdout).toMatch(/^orders +sequence +node-[ab] +[\d.]+\/s +0% +9\.22 quintillion +never$/m);
  expect(stdout).toMatch(/\nall is well\n$/);
});

test('a wrong clock shows as skew and fallback, and status exits with 2', async () => {
  const fast = await startNode({
    name: 'fast',
    args,
    zookeeper: cluster.connectString,
    env: steppableClock(3_600_000).env,
  });
  await formed([...nodes, fast]);
  await scrapeShows(fast, { idmint_fallback_pools: 1, idmint_clock_skew_seconds: expect.closeTo(3_600, -1) });
  const output = await attentionOf(nodes[0]);
  expect(output).toMatch(/^attention: fast's clock is 3\d{3} s from ZooKeeper's; fix the time/m);
  expect(output).toMatch(
    /^attention: fast has no worker ID of \S+, and uses the fallback counter; fix its clock first$/m,
  );
  await fast.stop();
  await formed(nodes);
});

test('another member takes over the survey from one that stops, and status then exits with 1 for that one', async () => {
  const first = await surveyor();
  nodes = nodes.filter((node) => node !== first);
  await first.stop();
  expect(await surveyor()).toBe(nodes[0]);
  expect(await statusCommand(first)).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(first.address),
  });
});

test('without ZooKeeper a node stays ready, keeps its last survey, and says how long it will last', async () => {
  const [node] = nodes;
  await plainStub(node.address).next('default', 5);
  await node.create('invoices', { kind: 'sequence', strict: true });
  await plainStub(node.address).next('orders');
  // An owner reserves nothing ahead until the members have been still for a moment.
  await eventually(async () => (await scrape(node)).idmint_autonomy_seconds > 60);
  await cluster.zookeeper.kill();
  await scrapeShows(node, {
    idmint_store_connected: 0,
    idmint_ready: 1,
    idmint_survey_age_seconds: expect.any(Number),
  });
  const before = await scrape(node);
  expect(before.idmint_store_disconnects_total).toBeGreaterThan(0);
  expect(before.idmint_autonomy_seconds).toBeGreaterThan(60);
  const output = await attentionOf(node);
  expect(output).toMatch(/^2 things to attend to\nattention: no member can reach ZooKeeper; check /m);
  expect(output).toMatch(/^attention: 1 keyspace cannot issue IDs without ZooKeeper: invoices; /m);
  expect(output).toMatch(/^invoices +sequence, strict +node-. +stopped /m);
  expect((await node.http('/readyz')).status).toBe(200);
});

test('a frozen node is alive but not ready, says why, and its totals do not fall', async () => {
  const [node] = nodes;
  await cluster.zookeeper.wipe();
  await cluster.zookeeper.start();
  await scrapeShows(node, {
    idmint_frozen: 1,
    idmint_ready: 0,
    'idmint_ids_issued_total{kind="snowflake"}': 5,
  });
  expect([(await node.http('/healthz')).status, (await node.http('/readyz')).status]).toEqual([200, 503]);
  const { code, stdout } = await statusCommand(node, '--json');
  expect([code, JSON.parse(stdout).problems]).toEqual([
    2,
    [expect.stringMatching(/is frozen: .*idmint recover/)],
  ]);
  expect(await (await node.http('/')).text()).toContain('is frozen');
});

test('a node that starts on the empty store has a status and a page, which say to recover', async () => {
  const [node] = nodes;
  await node.kill();
  await node.start();
  expect(await attentionOf(node)).toMatch(/^attention: node-. is frozen: .*idmint recover/m);
  expect(await (await node.http('/?id=42')).text()).toMatch(/is frozen: [^<]*idmint recover/);
});
