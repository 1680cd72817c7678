import type { NodeProcess } from '../support/nodes';
import { cleanUp } from '../support/process';
import { startGuardedNode, TOKENS } from './guarded-node';

let node: NodeProcess;

beforeAll(async () => {
  node = await startGuardedNode();
});
afterAll(cleanUp);

const pageFor = (token?: string, path = '/') =>
  node.http(path, { headers: token ? { authorization: `Bearer ${token}` } : {} });

test.each([
  ['no token', 401, undefined],
  ['an unknown token', 401, 'a-token-that-nobody-has'],
  ['a token that only issues', 403, TOKENS.application],
  ['an admin of some keyspaces', 403, TOKENS.team],
  ['an admin', 200, TOKENS.operator],
])('the page answers %s with %i', async (_, status, token) => {
  const response = await pageFor(token);
  expect([response.status, (await response.text()).includes(node.name)]).toEqual([status, status === 200]);
});

test('probes and metrics need no token', async () => {
  for (const path of ['/healthz', '/readyz', '/metrics']) expect((await node.http(path)).status).toBe(200);
});

test('the page takes only GET', async () => {
  const response = await node.http('/', { method: 'POST' });
  expect([response.status, response.headers.get('allow')]).toEqual([405, 'GET']);
});

test('markup in the decode box comes back escaped', async () => {
  const text = encodeURIComponent(`"'><marquee>`);
  const response = await pageFor(TOKENS.operator, `/?id=${text}&keyspace=${text}`);
  const page = await response.text();
  expect(page).toContain('value="&#34;&#39;&#62;&#60;marquee&#62;"');
  expect(page).not.toContain('<marquee');
  expect(response.headers.get('content-security-policy')).toMatch(/^default-src 'none'/);
});
