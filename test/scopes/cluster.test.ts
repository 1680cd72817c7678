import { AdminClient } from '../../dist/client/admin-client';
import { clockRecord } from '../../dist/cluster/timekeeper';
import { PATHS } from '../../dist/store/paths';
import { put } from '../../dist/store/records';
import { clientOf, keepCalling, metric } from '../client/support';
import { restoreWithoutWaiting } from '../recovery/commands';
import { ADMIN, ADMIN_ENTRY, outcomeOf, startGuardedPair, tokensFile } from '../server/fixtures';
import { directStore } from '../support/direct-store';
import { steppableClock } from '../support/fake-time';
import { formed, idmintOk, ownerOf, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { GAPLESS, ledgerOf, linesOf, names, ODD_SCOPES, SCOPED, TICKETS, WAYS, waysTo } from './fixtures';

const SHOP = 'shop-token-0123456789';
const DAY_MS = 86_400_000;

let cluster: Awaited<ReturnType<typeof startGuardedPair>>;

beforeAll(async () => {
  const file = tokensFile(ADMIN_ENTRY, { name: 'the shop', token: SHOP, keyspaces: ['shop.*'] });
  cluster = await startGuardedPair({ args: ['--tokens', file] }, { token: ADMIN });
});
afterAll(cleanUp);

async function create(name: string, spec: object) {
  const { nodes } = cluster;
  await nodes[0].create(name, spec);
  const owner = await ownerOf(nodes, name);
  return { owner, other: nodes[1 - nodes.indexOf(owner)] };
}

test("a forwarded call keeps its scope and key, and the receipt has the caller's name", async () => {
  const { owner, other } = await create('shop.bills', GAPLESS);
  const ways = waysTo(other, SHOP);
  for (const [i, way] of WAYS.entries())
    expect(await ways[way]('shop.bills', { scope: 'a', idempotencyKey: way })).toEqual([`${i + 1}`]);
  await other.admin.call('AdvanceScopes', { name: 'shop.bills', targets: [{ scope: 'a', past: '9' }] });
  for (const node of [owner, other]) {
    expect(await ledgerOf(node, 'shop.bills')).toMatchObject([
      ...WAYS.map((idempotencyKey) => ({ idempotencyKey, caller: 'the shop' })),
      { jump: 'advance', caller: 'operator' },
    ]);
  }
  expect(await metric(other, 'idmint_forwards_total{outcome="answered"}')).toBeGreaterThanOrEqual(5);
});

test('odd scopes and refusals pass through a forwarding node', async () => {
  const { other } = await create('shop.odd', { ...TICKETS, maxScopes: ODD_SCOPES.length });
  const { Next } = waysTo(other, SHOP);
  const ids = await Promise.all(
    ODD_SCOPES.map((scope) => Next('shop.odd', { scope, idempotencyKey: scope })),
  );
  expect(ids).toEqual(ODD_SCOPES.map((scope) => [`${scope}-1`]));
  expect(await outcomeOf(Next('shop.odd', { scope: 'one more' }))).toBe('TOO_MANY_SCOPES');
  expect(await outcomeOf(Next('shop.odd', { scope: '/', idempotencyKey: '/', count: 2 }))).toBe(
    'IDEMPOTENCY_KEY_REUSED',
  );
});

test.each(['1', 'all'])(
  'one key on two nodes at once uses one number, with a spread of %s',
  async (spread) => {
    const name = `shop.race-${spread}`;
    await create(name, { ...GAPLESS, spread });
    const ways = cluster.nodes.map((node) => waysTo(node, SHOP));
    for (const [i, idempotencyKey] of names(20).entries()) {
      const ids = await Promise.all(ways.map(({ Next }) => Next(name, { scope: 'a', idempotencyKey })));
      expect(ids).toEqual([[`${i + 1}`], [`${i + 1}`]]);
    }
  },
);

test('current is exact on any node, and needs only the right to issue from that keyspace', async () => {
  const current = (node, token: string, request: object) =>
    plainStub(node.address, { headers: { authorization: `Bearer ${token}` } }).call('Current', request);
  for (const [keyspace, spec, scope] of [
    ['shop.scoped', SCOPED, 'a'],
    ['shop.strict', { kind: 'sequence', strict: true, spread: 'all' }],
    ['shop.plain', { kind: 'sequence' }],
  ] as const) {
    await cluster.nodes[0].create(keyspace, spec);
    for (const node of cluster.nodes) await waysTo(node, SHOP).Next(keyspace, { scope, count: 2 });
    for (const node of cluster.nodes)
      expect(await current(node, SHOP, { keyspace, scope })).toMatchObject({ id: '4' });
  }
  const { other } = await create('foreign', { kind: 'sequence' });
  expect(await outcomeOf(current(other, SHOP, { keyspace: 'foreign' }))).toBe('NOT_ALLOWED');
  expect((await other.http('/v1/keyspaces/shop.plain/current')).status).toBe(401);

  const admin = new AdminClient({ servers: other.address, token: SHOP });
  for (const method of ['ListLedger', 'ListScopes', 'AdvanceScopes'] as const)
    expect(await outcomeOf(admin.call(method, { name: 'shop.scoped' }))).toBe('NOT_ALLOWED');
});

test('current is never below an ID of a sequence that every node counts', async () => {
  await cluster.nodes[0].create('shop.spread', { kind: 'sequence', spread: 'all' });
  const ids = await Promise.all(cluster.nodes.map((node) => waysTo(node, SHOP).Next('shop.spread')));
  for (const node of cluster.nodes) {
    const last = await clientOf(node, { token: SHOP }).current('shop.spread');
    expect(Number(last)).toBeGreaterThanOrEqual(Math.max(...ids.map(Number)));
  }
});

test('each series is exactly 1 to n, one key for each number, through kill -9 of the owner', async () => {
  const { owner, other } = await create('shop.killed', GAPLESS);
  const client = clientOf(cluster.nodes, { token: SHOP, timeoutMs: 30_000 });
  const scopes = ['a', 'a', 'a', 'b', 'b', 'b'];
  let keys = 0;
  const { results, errors, stop } = keepCalling(
    scopes.map((scope) => async () => {
      const idempotencyKey = `key-${keys++}`;
      return { scope, idempotencyKey, id: await client.nextText('shop.killed', { scope, idempotencyKey }) };
    }),
  );
  const drawUntil = (goal: number) => eventually(() => keys >= goal, { timeoutMs: 40_000 });
  await drawUntil(100);
  await owner.kill();
  await drawUntil(keys + 100);
  await stop();
  await owner.start();
  await formed(cluster.nodes);

  expect(errors).toEqual([]);
  for (const scope of ['a', 'b']) {
    const got = results.flat().filter((result) => result.scope === scope);
    got.sort((a, b) => Number(a.id) - Number(b.id));
    expect(got.map(({ id }) => id)).toEqual(got.map((_, i) => `${i + 1}`));
    expect(await ledgerOf(other, 'shop.killed', { scope })).toMatchObject(got);
    const { idempotencyKey } = got[0];
    expect(await waysTo(owner, SHOP).Next('shop.killed', { scope, idempotencyKey })).toEqual(['1']);
  }
});

test('a receipt that a slow clock wrote is not forgotten under a fast clock', async () => {
  const zookeeper = cluster.zookeeper.connectString('/clocks');
  await idmintOk(['init', '--zookeeper', zookeeper]);
  // As if no node had run for a long time. A recent trusted time would hide the slow clock.
  const store = await directStore(zookeeper);
  await store.commit([
    put(clockRecord, PATHS.clock, { trustedMs: 0 }, (await store.read(PATHS.clock))?.version),
  ]);
  const { env, setOffset } = steppableClock(-DAY_MS);
  const node = await startNode({ zookeeper, env });
  const call = { scope: 'a', idempotencyKey: 'k' };
  for (const name of ['hourly', 'brief']) {
    await node.create(name, { ...SCOPED, remember: '1h' });
    await waysTo(node).Next(name, call);
  }
  await node.stop();
  setOffset(DAY_MS);
  const { Next } = waysTo(await node.start());
  await Next('hourly', { scope: 'a' });

  // Once the other keyspace has been swept, the node has had the time to sweep this one.
  await node.admin.call('UpdateKeyspace', { spec: { name: 'brief', remember: '1s' } });
  await eventually(async () => expect(await ledgerOf(node, 'brief')).toEqual([]));
  expect(await Next('hourly', call)).toEqual(['1']);
  await node.kill();
});

// This one comes last, because it takes the cluster back in time.
test('a ZooKeeper that has lost writes to a scope freezes the node that made them, until a restore explains the jump', async () => {
  const { zookeeper, connectString, nodes } = cluster;
  const { owner } = await create('shop.lost', GAPLESS);
  const draw = (idempotencyKey: string) =>
    waysTo(owner, SHOP).Next('shop.lost', { scope: 'a', idempotencyKey });
  await draw('kept');
  const copy = zookeeper.copyData();
  await draw('lost');
  await Promise.all(nodes.map((node) => node.stop()));
  await zookeeper.restoreData(copy);
  await zookeeper.start();
  await owner.start();
  await expect(draw('new')).rejects.toThrow(`the last writes of ${owner.name} are gone`);

  await restoreWithoutWaiting(['--zookeeper', connectString, '--margin', '1000']);
  expect(await eventually(() => draw('new'), { timeoutMs: 30_000, intervalMs: 100 })).toEqual(['1002']);
  expect(await linesOf(owner, 'shop.lost')).toEqual(['1 kept', '2..1001 restore', '1002 new']);
});
