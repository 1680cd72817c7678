import { scrapeShows, statusCommand } from '../../monitoring/helpers';
import { formed, idmint, type NodeProcess, ownerOf, startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { plainStub } from '../../support/stub';

let nodes: NodeProcess[];

jest.setTimeout(180_000);
beforeAll(async () => {
  ({ nodes } = await startCluster({ args: ['--session-timeout', '6'] }));
});
afterAll(cleanUp);

const missingFor = async (node: NodeProcess) => (await node.status()).missingMembers.map(({ name }) => name);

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
  await Promise.all([b.kill(), c.kill()]);
  await formed([a]);
  const { code, stdout } = await statusCommand(a);
  expect(code).toBe(2);
  expect(stdout).toMatch(/^Members ready +1 of 3$/m);
  expect(stdout).toMatch(/^attention: node-c at \S+ vanished .* idmint dismiss node-c$/m);
  await scrapeShows(a, { idmint_members_missing: 2 });

  await a.stop();
  await a.start();
  expect(await missingFor(a)).toEqual(['node-b', 'node-c']);
  await b.start();
  await formed([a, b]);
  expect(await missingFor(a)).toEqual(['node-c']);

  const refusalOf = async (name: string) => (await idmint(['dismiss', name, '--server', a.address])).stderr;
  expect(await refusalOf('node-b')).toContain('is still a member');
  expect(await refusalOf('node-x')).toContain('the missing ones are node-c');
  expect(await b.cli('dismiss', 'node-c')).toBe('dismissed node-c');
  expect(await missingFor(a)).toEqual([]);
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
  await c.kill();
  await formed([a, b]);
  expect(await missingFor(a)).toEqual(['node-c']);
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
