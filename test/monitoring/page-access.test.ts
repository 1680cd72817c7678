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

test('a program is refused in JSON, a browser with a page, and a refresh with no password box', async () => {
  const refusalFor = async (headers: Record<string, string>) => {
    const response = await node.http('/', { headers });
    return ['content-type', 'www-authenticate'].map((name) => response.headers.get(name)?.split(/[; ]/)[0]);
  };
  expect(await refusalFor({})).toEqual(['application/json', 'Basic']);
  expect(await refusalFor({ accept: 'text/html' })).toEqual(['text/html', 'Basic']);
  expect(await refusalFor({ 'idmint-refresh': '1' })).toEqual(['application/json', 'Bearer']);
});

test('the right monitor alone decodes nothing, with a keyspace or without', async () => {
  for (const query of ['id=123456789012345', 'id=123456789012345&keyspace=default']) {
    expect(await (await pageFor(TOKENS.operator, `/?${query}`)).text()).toContain('id="decoded"');
    expect(await (await pageFor(TOKENS.monitor, `/?${query}`)).text()).not.toContain('id="decoded"');
  }
});

test('probes and metrics need no token', async () => {
  for (const path of ['/healthz', '/readyz', '/metrics']) expect((await node.http(path)).status).toBe(200);
});

test('the page takes only GET', async () => {
  const response = await node.http('/', { method: 'POST' });
  expect([response.status, response.headers.get('allow')]).toEqual([405, 'GET']);
});

test('markup in the decode box and the search comes back escaped', async () => {
  const text = encodeURIComponent(`"'><marquee>`);
  const response = await pageFor(
    TOKENS.operator,
    `/?id=${text}&keyspace=${text}&search=${text}&page=${text}`,
  );
  const page = await response.text();
  expect(page).toContain('value="&#34;&#39;&#62;&#60;marquee&#62;"');
  expect(page).not.toContain('<marquee');
  expect(response.headers.get('content-security-policy')).toMatch(/^default-src 'none'/);
});
