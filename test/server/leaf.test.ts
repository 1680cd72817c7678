import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { ADMIN, ADMIN_ENTRY, bearer, httpCall, signIn, tokensFile } from './fixtures';

const LEAF_EPOCH_MS = 1_288_834_974_657;
const CHROME =
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/75.0 Safari/537.36';

let node: NodeProcess;
const segment = (key: string, options = {}) => httpCall(node, `/api/segment/get/${key}`, options);

beforeAll(async () => {
  node = await startNode({ args: ['--leaf-api'] });
});
afterAll(cleanUp);

test('a segment call answers with the bare number', async () => {
  await node.create('order:tag', { kind: 'sequence' });
  expect(await segment('order:tag')).toMatchObject({
    status: 200,
    body: '1',
    headers: { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store' },
  });
  expect((await segment('order%3Atag/?t=123')).body).toBe('2');
  expect((await segment('order:tag', { method: 'HEAD' })).status).toBe(405);
  expect((await segment('order:tag', { method: 'POST' })).body).toBe('3');
  expect(await node.http('/api/segment/get/order:tag').then((response) => response.text())).toBe('4');
});

test("a failure has Leaf's status and message, and idmint's reason", async () => {
  await node.create('one', { kind: 'sequence', max: '1' });
  await node.create('text', { kind: 'uuid' });
  await segment('one');
  for (const [key, id, reason] of [
    ['absent', -2, 'KEYSPACE_NOT_FOUND'],
    ['no%20name', -2, 'INVALID_NAME'],
    ['one', -3, 'KEYSPACE_EXHAUSTED'],
    ['text', -3, 'WRONG_KIND'],
  ]) {
    const { status, body } = await segment(`${key}`);
    const page = {
      status: 500,
      message: `Result{id=${id}, status=EXCEPTION}`,
      path: `/api/segment/get/${key}`,
      reason,
    };
    expect([status, JSON.parse(body)]).toEqual([500, expect.objectContaining(page)]);
  }
  expect((await segment('')).status).toBe(404);
});

test("every Snowflake key draws from one keyspace, and the error's advice gives it Leaf's layout", async () => {
  const snowflake = (key: string) => httpCall(node, `/api/snowflake/get/${key}`);
  const refused = await snowflake('default');
  expect(refused.status).toBe(500);
  const [, advice] = JSON.parse(refused.body).detail.split(': idmint ');
  await node.cli(...advice.replace('FIRST-LAST', '512-1023').split(' '));
  const ids: bigint[] = [];
  for (const key of ['default', 'any%20key', 'default']) ids.push(BigInt((await snowflake(key)).body));
  expect(ids[0] < ids[1] && ids[1] < ids[2]).toBe(true);
  for (const id of ids) {
    expect(Math.abs(Number(id >> 22n) + LEAF_EPOCH_MS - Date.now())).toBeLessThan(60_000);
    expect((id >> 12n) % 1_024n).toBeGreaterThanOrEqual(512n);
  }
});

test('a browser draws nothing, however little it says about the page', async () => {
  await node.create('web', { kind: 'sequence' });
  for (const headers of [
    { 'user-agent': CHROME },
    { 'sec-fetch-site': 'cross-site' },
    { origin: 'http://other.example' },
    { host: 'rebound.example' },
  ])
    expect([headers, (await segment('web', { headers })).status]).toEqual([headers, 403]);
  expect((await segment('web', { headers: { 'user-agent': `${CHROME} Hutool` } })).body).toBe('1');
});

test('the routes need a token where there are tokens, and do not exist without --leaf-api', async () => {
  const [guarded, plain] = await Promise.all([
    startNode({ env: { IDMINT_LEAF_API: 'true' }, args: ['--tokens', tokensFile(ADMIN_ENTRY)] }),
    startNode(),
  ]);
  await signIn(guarded, { token: ADMIN }).create('orders', { kind: 'sequence' });
  expect((await httpCall(guarded, '/api/segment/get/orders')).status).toBe(401);
  expect((await httpCall(guarded, '/api/segment/get/orders', { headers: bearer(ADMIN) })).body).toBe('1');
  expect((await httpCall(plain, '/api/segment/get/default')).status).toBe(404);
});
