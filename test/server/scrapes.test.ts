import { writeFileSync } from 'node:fs';
import { openStore, reservedOf } from '../cluster/fixtures';
import { byLabel, readProjectFile, samplesOf } from '../monitoring/helpers';
import { GAPLESS } from '../scopes/fixtures';
import { newAuthority } from '../support/certificates';
import { type NodeProcess, newNode, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { ADMIN, ADMIN_ENTRY, bearer, httpCall, signIn, startGuardedPair, tokensFile } from './fixtures';

const MONITOR = 'monitor-token-0123456789';
const MONITOR_ENTRY = { name: 'prometheus', token: MONITOR, rights: ['monitor'] };
const SCRAMBLED = { kind: 'sequence', max: '999999', scramble: true };
const PATIENTLY = { timeoutMs: 40_000, intervalMs: 100 };
/** These move with the time alone. */
const MOVING = /^idmint_(autonomy|clock_skew|survey_age|keyspace_time_left)_seconds/;

afterAll(cleanUp);

async function scrape(node: NodeProcess, token?: string, options = {}) {
  const { status, body } = await httpCall(node, '/metrics', { ...options, headers: bearer(token) });
  expect(status).toBe(200);
  return samplesOf(body);
}

const draw = (node: NodeProcess, keyspace: string, count: number) =>
  plainStub(node.address, { headers: bearer(ADMIN) }).next(keyspace, count);

describe('in a cluster with scrambled keyspaces,', () => {
  let nodes: NodeProcess[];
  const scrapeAll = (token?: string) => Promise.all(nodes.map((node) => scrape(node, token)));
  const total = (scrapes: Record<string, number>[], series: string) =>
    scrapes.reduce((sum, samples) => sum + (samples[series] ?? 0), 0);
  beforeAll(async () => {
    const args = ['--tokens', tokensFile(ADMIN_ENTRY, MONITOR_ENTRY)];
    const cluster = await startGuardedPair({ args }, { token: ADMIN });
    nodes = cluster.nodes;
    await nodes[0].create('orders', { kind: 'sequence', max: '1000000000' });
    await nodes[0].create('bills', GAPLESS);
    await nodes[0].create('secret.members', SCRAMBLED);
    await nodes[0].create('secret.coupons', { kind: 'code', template: 'C{counter:6}', scramble: true });
    for (const node of nodes) {
      await draw(node, 'orders', 5);
      await draw(node, 'secret.members', 50_000);
      await draw(node, 'secret.coupons', 70);
    }
    // The first scrape starts a survey, which misses a segment that is on its way to the owner, and is kept for 10 s.
    // So nothing is scraped until each owner has half of its target in hand, after which it reserves no more.
    const store = await openStore(cluster.connectString);
    const stocked = (name: string, issued: number, target: number, max: number) =>
      eventually(async () => {
        expect(await reservedOf(store, name)).toBeGreaterThanOrEqual(issued + target / 2);
        const { keyspace } = await nodes[0].admin.call('GetKeyspace', { name });
        expect(keyspace.usage.left).toBe(`${max - issued}`);
      });
    await stocked('orders', 10, 1_000, 1_000_000_000);
    await stocked('secret.members', 100_000, 9_000, 999_999);
    await eventually(
      async () => total(await scrapeAll(), 'idmint_keyspace_ids_left{keyspace="orders"}') > 0,
      PATIENTLY,
    );
  });

  test('a token with the right monitor sees their figures', async () => {
    const scrapes = await scrapeAll(MONITOR);
    expect(total(scrapes, 'idmint_keyspace_ids_issued_total{keyspace="secret.members"}')).toBe(100_000);
    expect(total(scrapes, 'idmint_keyspace_ids_left{keyspace="secret.members"}')).toBe(899_999);
    expect(total(scrapes, 'idmint_ids_issued_total{kind="sequence"}')).toBe(100_010);
    expect(total(scrapes, 'idmint_request_duration_seconds_count{method="Next"}')).toBe(6);
    expect(total(scrapes, 'idmint_metrics_withheld')).toBe(0);
  });

  test.each([
    ['no token', undefined],
    ['a token without that right', ADMIN],
  ])('a scrape with %s has the other keyspaces alone, in totals too', async (_, token) => {
    const scrapes = await scrapeAll(token);
    expect(JSON.stringify(scrapes)).not.toContain('secret');
    expect(total(scrapes, 'idmint_ids_issued_total{kind="sequence"}')).toBe(10);
    expect(total(scrapes, 'idmint_ids_issued_total{kind="code"}')).toBe(0);
    expect(total(scrapes, 'idmint_keyspace_ids_issued_total{keyspace="orders"}')).toBe(10);
    expect(scrapes).toMatchObject(nodes.map(() => ({ idmint_ready: 1, idmint_metrics_withheld: 1 })));
  });

  test('an anonymous scrape does not have the autonomy that a busy one sets', async () => {
    const least = async (token?: string) =>
      Math.min(...(await scrapeAll(token)).map((samples) => samples.idmint_autonomy_seconds));
    // An owner reserves ahead only once the members have settled.
    await eventually(async () => expect(await least()).toBeGreaterThan(300));
    expect(await least(MONITOR)).toBeLessThan(120);
  });

  test('an anonymous scrape holds exactly the metrics that the manual lists', async () => {
    const series = (await scrapeAll()).flatMap(Object.keys);
    const [section] = /^### What an anonymous scrape holds$.*?^#/ms.exec(readProjectFile('docs/security.md'));
    const rows = section.match(/^\| (Whole|Without).*/gm).join();
    expect(new Set(series.map((name) => name.replace(/\{.*/, '')))).toEqual(
      new Set(rows.match(/idmint_\w+/g)),
    );
  });

  test('an anonymous scrape stays the same while they issue, forward, reserve and refuse', async () => {
    const steady = async () =>
      (await scrapeAll()).map((samples) =>
        Object.entries(samples).filter(([series]) => !MOVING.test(series)),
      );
    const before = await steady();
    for (const node of nodes) {
      await draw(node, 'secret.members', 60_000);
      await draw(node, 'secret.coupons', 5_000);
      await expect(draw(node, 'secret.members', 1_000_000)).rejects.toThrow();
    }
    expect(await steady()).toEqual(before);
  });

  test('an unknown token is refused, and the right monitor opens nothing else but the status', async () => {
    const statusOf = async (path: string, token: string, method = 'GET') =>
      (await httpCall(nodes[0], path, { method, headers: bearer(token) })).status;
    expect(await statusOf('/metrics', `${MONITOR}x`)).toBe(401);
    expect(await statusOf('/', MONITOR)).toBe(200);
    expect(await statusOf('/v1/keyspaces/orders/ids', MONITOR, 'POST')).toBe(403);
    expect(await statusOf('/v1/keyspaces/orders/ids/1', MONITOR)).toBe(403);
  });
});

test('an anonymous scrape is complete until there is a scrambled keyspace, which takes no place in its lists', async () => {
  const file = tokensFile(ADMIN_ENTRY, { ...MONITOR_ENTRY, rights: [] });
  const node = signIn(await startNode({ args: ['--tokens', file] }), { token: ADMIN });
  await draw(node, 'default', 1);
  expect(await scrape(node)).toMatchObject({
    idmint_metrics_withheld: 0,
    'idmint_request_duration_seconds_count{method="Next"}': 1,
  });
  for (let i = 0; i < 20; i++) {
    await node.create(`secret${i}`, SCRAMBLED);
    await draw(node, `secret${i}`, 1000);
  }
  expect(byLabel(await scrape(node), 'idmint_keyspace_ids_issued_total')).toEqual({ default: 1 });

  // The order of the upgrade: the token is known first, and gets its right once no node refuses that.
  expect((await scrape(node, MONITOR)).idmint_metrics_withheld).toBe(1);
  writeFileSync(file, JSON.stringify([MONITOR_ENTRY]));
  await eventually(async () => (await scrape(node, MONITOR)).idmint_metrics_withheld === 0);
});

test('without tokens, a local scraper sees all, and one beyond loopback is anonymous', async () => {
  const node = await newNode();
  await node.start();
  await node.create('secret', SCRAMBLED);
  await draw(node, 'secret', 7);
  expect(byLabel(await scrape(node), 'idmint_keyspace_ids_issued_total')).toEqual({ secret: 7 });
  await node.stop();
  node.options.args = ['--listen', `0.0.0.0:${node.port}`, '--standalone', '--allow-anonymous'];
  await node.start();
  await draw(node, 'secret', 7);
  expect(byLabel(await scrape(node), 'idmint_keyspace_ids_issued_total')).toEqual({});
});

test('under mutual TLS a scraper needs a certificate to see all, and none to be anonymous', async () => {
  const authority = newAuthority('authority');
  const [server, scraper, stranger] = ['idmint', 'scraper', 'stranger'].map((name) =>
    authority.sign(name, `DNS:${name}`),
  );
  const file = tokensFile(ADMIN_ENTRY, MONITOR_ENTRY, {
    name: 's',
    certificate: 'scraper',
    rights: ['monitor'],
  });
  const node = await startNode({
    args: [
      ...['--tokens', file, '--tls-client-ca', authority.certFile],
      ...['--tls-cert', server.certFile, '--tls-key', server.keyFile],
    ],
  });
  const tlsOf = ({ cert = undefined, key = undefined }) => ({ ca: authority.cert, cert, key });
  await signIn(node, { token: ADMIN, tls: { ...tlsOf(stranger), serverName: 'idmint' } }).create(
    'secret',
    SCRAMBLED,
  );
  const withheld = async (holder: object, token?: string) =>
    (await scrape(node, token, { ...tlsOf(holder), servername: 'idmint' })).idmint_metrics_withheld;
  expect([await withheld(scraper), await withheld(stranger, MONITOR)]).toEqual([0, 0]);
  expect([await withheld(stranger), await withheld({})]).toEqual([1, 1]);
  const bare = await httpCall(node, '/metrics', {
    ...tlsOf({}),
    servername: 'idmint',
    headers: bearer(MONITOR),
  });
  expect([bare.status, bare.body]).toEqual([401, expect.stringMatching(/needs a client certificate/)]);
});
