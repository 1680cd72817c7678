import { PATHS } from '../../../dist/store/paths';
import { scrapeShows, statusCommand } from '../../monitoring/helpers';
import { directStore } from '../../support/direct-store';
import { formed, idmint, type NodeProcess, ownerOf, startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { plainStub } from '../../support/stub';
import { eventually } from '../../support/wait';

let nodes: NodeProcess[];
let store: Awaited<ReturnType<typeof directStore>>;

jest.setTimeout(180_000);
beforeAll(async () => {
  const cluster = await startCluster({ args: ['--session-timeout', '10'] });
  nodes = cluster.nodes;
  store = await directStore(cluster.connectString);
});
afterAll(cleanUp);

/** A member writes its record just after it has joined. If it were killed in between, nobody would miss it. */
const allRecorded = () =>
  eventually(async () => (await store.list(PATHS.attendance)).length === nodes.length);

/** A status has the last known missing members if the store is slow to answer, so this asks again. */
const expectMissing = (node: NodeProcess, names: string[]) =>
  eventually(async () => expect((await node.status()).missingMembers.map(({ name }) => name)).toEqual(names));

test('a member that stops cleanly is not missing', async () => {
  const [a, b, c] = nodes;
  await c.stop();
  await formed([a, b]);
  expect(await a.status()).toMatchObject({ missingMembers: [], problems: [] });
  await c.start();
  await formed(nodes);
});

test('killed members need attention until they return or are dismissed, even after the last one restarts', async () => {
  const [a, b, c] = nodes;
  await allRecorded();
  await Promise.all([b.kill(), c.kill()]);
  await formed([a]);
  await expectMissing(a, ['node-b', 'node-c']);
  const { code, stdout } = await statusCommand(a);
  expect(code).toBe(2);
  expect(stdout).toMatch(/^Members ready +1 of 3$/m);
  expect(stdout).toMatch(/^attention: node-c at \S+ vanished .* idmint dismiss node-c$/m);
  await scrapeShows(a, { idmint_members_missing: 2 });

  await a.stop();
  await a.start();
  await expectMissing(a, ['node-b', 'node-c']);
  await b.start();
  await formed([a, b]);
  await expectMissing(a, ['node-c']);

  const refusalOf = async (name: string) => (await idmint(['dismiss', name, '--server', a.address])).stderr;
  expect(await refusalOf('node-b')).toContain('is still a member');
  expect(await refusalOf('node-x')).toContain('the missing ones are node-c');
  expect(await b.cli('dismiss', 'node-c')).toBe('dismissed node-c');
  await expectMissing(a, []);
  await c.start();
  await formed(nodes);
});

test('a member that was dismissed during a pause is remembered again once it is back', async () => {
  const [a, b, c] = nodes;
  c.pause();
  await formed([a, b]);
  await a.cli('dismiss', 'node-c');
  c.resume();
  await formed(nodes);
  await allRecorded();
  await c.kill();
  await formed([a, b]);
  await expectMissing(a, ['node-c']);
  await c.start();
  await formed(nodes);
});

test("after an owner returns, the stand-in's traffic is not counted on top of the owner's", async () => {
  await nodes[0].create('orders', { kind: 'sequence' });
  const owner = await ownerOf(nodes, 'orders');
  const others = nodes.filter((node) => node !== owner);
  await owner.stop();
  await formed(others);
  await plainStub(others[0].address).next('orders', 100_000);
  const returnMs = Date.now();
  await owner.start();
  await formed(nodes);
  const formedMs = Date.now();
  await plainStub(owner.address).next('orders', 1_000);
  const askedMs = Date.now();
  const { keyspaces, callers } = await others[0].status();
  // A rate is taken over ten seconds at least.
  const rateOver = (ms: number) => 1_000 / Math.max(10, ms / 1000);
  for (const rate of [keyspaces[0].usage?.rate, callers[0].rate]) {
    expect(rate).toBeLessThan(1.2 * rateOver(askedMs - formedMs));
    expect(rate).toBeGreaterThan(0.8 * rateOver(Date.now() - returnMs));
  }
});
