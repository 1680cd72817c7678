import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';

let node: NodeProcess;

beforeAll(async () => {
  node = await startNode();
  await node.create('big', { kind: 'sequence', start: '9223372036854775701' });
  await node.create('orders', { kind: 'sequence', max: '5' });
  await node.create('sharded', { kind: 'code', template: 'A/{shard:2}-{counter:6}', shards: 16 });
  await node.create('old', { kind: 'uuid' });
  await node.admin.call('RetireKeyspace', { name: 'old' });
});
afterAll(cleanUp);

/** Whatever the answer is, nothing may keep it. */
async function call(method: string, path: string, init?: RequestInit) {
  const response = await node.http(`/v1/keyspaces/${path}`, { method, ...init });
  expect(response.headers.get('cache-control')).toBe('no-store');
  return response;
}

const issue = async (path: string) => ((await (await call('POST', path)).json()) as { ids: string[] }).ids;

test('IDs are strings with every digit, from the same count as gRPC', async () => {
  const response = await call('POST', 'big/ids?count=2');
  expect(response.headers.get('content-type')).toBe('application/json');
  expect(await response.text()).toBe('{"ids":["9223372036854775701","9223372036854775702"]}\n');
  expect(await plainStub(node.address).next('big')).toEqual([9223372036854775703n]);
  expect(await issue('big/ids')).toEqual(['9223372036854775704']);
  expect(await (await call('GET', 'big/ids/9223372036854775704')).json()).toEqual({
    kind: 'sequence',
    index: '3',
  });
});

test('one call gives up to 100,000', async () => {
  expect(new Set(await issue('default/ids?count=100000')).size).toBe(100_000);
});

test.each([
  ['&format=text', {}],
  ['', { accept: 'text/plain' }],
])('plain text comes one ID a line with %j and %j', async (query, headers) => {
  const response = await call('POST', `default/ids?count=3${query}`, { headers });
  expect(response.headers.get('content-type')).toMatch(/^text\/plain/);
  expect(await response.text()).toMatch(/^(\d+\n){3}$/);
});

test('a code is issued by shard key, and decoded as JSON or text', async () => {
  expect(await issue('sharded/ids?shard_key=35')).toEqual(['A/03-000001']);
  const path = `sharded/ids/${encodeURIComponent('A/03-000001')}`;
  expect(await (await call('GET', path)).json()).toEqual({ kind: 'code', shard: 3, counter: '1' });
  expect(await (await call('GET', `${path}?format=text`)).text()).toMatch(/^shard: 3$/m);
});

test.each([
  ['POST', 'orders/ids?count=0', 400, 'INVALID_COUNT'],
  ['POST', 'orders/ids?count=1e2', 400, 'INVALID_COUNT'],
  ['POST', 'orders/ids?count=100001', 400, 'INVALID_COUNT'],
  ['POST', 'orders/ids?cuont=2', 400, 'INVALID_REQUEST'],
  ['POST', 'orders/ids?count=1&count=2', 400, 'INVALID_REQUEST'],
  ['POST', 'orders/ids?format=xml', 400, 'INVALID_REQUEST'],
  ['POST', 'orders/ids?shard_key=1', 400, 'INVALID_REQUEST'],
  ['POST', '%zz/ids', 400, 'INVALID_REQUEST'],
  ['POST', 'a%20b/ids', 400, 'INVALID_NAME'],
  ['GET', 'default/ids/abc', 400, 'INVALID_ID'],
  ['POST', 'nowhere/ids?format=text', 404, 'KEYSPACE_NOT_FOUND'],
  ['GET', 'orders/ids', 405, 'INVALID_REQUEST'],
  ['POST', 'orders/ids?count=6', 409, 'KEYSPACE_EXHAUSTED'],
  ['POST', 'old/ids', 409, 'KEYSPACE_RETIRED'],
  ['PUT', 'orders', 404, 'INVALID_REQUEST'],
  ['DELETE', 'orders', 404, 'INVALID_REQUEST'],
  ['POST', 'orders/advance?past=3', 404, 'INVALID_REQUEST'],
])('%s %s is refused with %i and the reason %s', async (method, path, status, reason) => {
  const response = await call(method, path);
  expect(response.status).toBe(status);
  expect(await response.json()).toEqual({
    error: { code: expect.any(String), reason, message: expect.any(String) },
  });
});

test('a count in the body is refused rather than ignored, and no refusal has used up an ID', async () => {
  expect((await call('POST', 'orders/ids', { body: '{"count":2}' })).status).toBe(400);
  expect((await call('HEAD', 'orders/ids')).status).toBe(405);
  expect(await issue('orders/ids')).toEqual(['1']);
});
