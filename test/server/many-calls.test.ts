import { once } from 'node:events';
import { status } from '@grpc/grpc-js';
import { clientOf, metric, requestsTo } from '../client/support';
import { type NodeProcess, startCluster } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';

const TENANTS = Array.from({ length: 300 }, (_, i) => `tenant-${i}`);
const RANGES = 1;

let nodes: NodeProcess[];
beforeAll(async () => {
  ({ nodes } = await startCluster());
  const specs = [
    ...TENANTS.map((name) => ({ name, kind: 'sequence', strict: true })),
    { name: 'plain', kind: 'sequence' },
    { name: 'untouched', kind: 'sequence' },
    { name: 'large', kind: 'sequence', start: '9223372036854775000' },
    { name: 'tiny', kind: 'sequence', max: '3' },
    { name: 'orders', kind: 'code', template: 'A-{shard:2}-{counter:4}' },
  ];
  await nodes[0].admin.call('ApplyKeyspaces', { specs });
});
afterAll(cleanUp);

const batch = async (node: NodeProcess, calls: object[]) =>
  (await plainStub(node.address).call('Batch', { calls })).answers;

async function storeWrites() {
  const name = 'idmint_store_operation_duration_seconds_count{operation="commit"}';
  return (await Promise.all(nodes.map((node) => metric(node, name)))).reduce((a, b) => a + b);
}

describe('Batch', () => {
  test('gives each call its own answer or refusal, in order', async () => {
    const answers = await batch(nodes[0], [
      { keyspace: 'absent' },
      { keyspace: 'plain', count: 2 },
      { keyspace: 'tiny', count: 4 },
      { keyspace: 'tiny', count: 3 },
      { keyspace: 'orders', shardKey: 7 },
      { keyspace: 'orders' },
      { keyspace: 'plain', count: -1 },
      { keyspace: 'large' },
    ]);
    const refused = (code: status, reason: string) => ({ ids: [], textIds: [], refusal: { code, reason } });
    expect(answers).toMatchObject([
      refused(status.NOT_FOUND, 'KEYSPACE_NOT_FOUND'),
      { ids: ['1', '2'], refusal: null },
      refused(status.OUT_OF_RANGE, 'KEYSPACE_EXHAUSTED'),
      { ids: ['1', '2', '3'] },
      { ids: [], textIds: ['A-07-0001'] },
      refused(status.INVALID_ARGUMENT, 'INVALID_REQUEST'),
      refused(status.INVALID_ARGUMENT, 'INVALID_COUNT'),
      { ids: ['9223372036854775000'] },
    ]);
    expect(await requestsTo(nodes[0], 'Batch')).toBe(8);
    expect(await metric(nodes[0], 'idmint_request_errors_total{method="Batch"')).toBe(4);
  });

  test('takes an empty request, and one that is at both limits', async () => {
    expect(await batch(nodes[1], [])).toEqual([]);
    const answers = await batch(nodes[1], Array(1_000).fill({ keyspace: 'default', count: 100 }));
    expect(new Set(answers.flatMap(({ ids }) => ids)).size).toBe(100_000);
  });

  test.each([
    [1_001, 1],
    [2, 50_001],
  ])('refuses %i calls for %i IDs each as a whole, and issues nothing', async (calls, count) => {
    const stub = plainStub(nodes[0].address);
    const [before] = await stub.next('untouched');
    expect(await refusalOf(batch(nodes[0], Array(calls).fill({ keyspace: 'untouched', count })))).toEqual({
      code: 'INVALID_ARGUMENT',
      reason: 'INVALID_COUNT',
      message: expect.stringContaining('1000 calls and 100000 IDs'),
    });
    expect(await stub.next('untouched')).toEqual([before + 1n]);
  });
});

test('calls for 300 strict keyspaces share a few writes, through any node, and each keyspace counts on', async () => {
  const client = clientOf(nodes);
  const throughClient = async () => (await Promise.all(TENANTS.map((name) => client.next(name)))).map(Number);
  const throughStub = (node: NodeProcess) => async () => {
    const answers = await batch(
      node,
      TENANTS.map((keyspace) => ({ keyspace })),
    );
    return answers.map(({ ids }) => Number(ids[0]));
  };
  expect(await throughClient()).toEqual(TENANTS.map(() => 1));
  for (const [i, round] of [throughClient, ...nodes.map(throughStub)].entries()) {
    const before = await storeWrites();
    expect(await round()).toEqual(TENANTS.map(() => i + 2));
    expect((await storeWrites()) - before).toBeLessThan(TENANTS.length / 10);
  }
});

describe('Exchange', () => {
  const open = () => plainStub(nodes[0].address).raw.Exchange();
  const two = { keyspaces: 'default\ndefault', counts: [1, 1], forms: Buffer.of(RANGES, RANGES) };

  test.each([
    ['too few names', { keyspaces: 'default' }, 'columns of different lengths'],
    ['too many shard keys', { shardKeys: '1\n2\n3' }, 'columns of different lengths'],
    ['too few forms', { forms: Buffer.of(RANGES) }, 'without a known form'],
    ['an unknown form', { forms: Buffer.of(RANGES, 9) }, 'without a known form'],
    ['too many calls', { counts: Array(1_001).fill(1) }, 'more than 1000 calls'],
  ])('ends at a message with %s', async (_, change, cause) => {
    const stream = open();
    stream.resume().write({ ...two, ...change });
    const [error] = await once(stream, 'error');
    expect(error).toMatchObject({ code: status.INVALID_ARGUMENT, details: expect.stringContaining(cause) });
  });

  test.each([
    [{ scopes: '\nacme' }, 'INVALID_SCOPE', 'has no scopes'],
    [{ idempotencyKeys: '\norder-1' }, 'INVALID_IDEMPOTENCY_KEY', 'remembers no idempotency keys'],
  ])('refuses only the call that has %j', async (column, reason, cause) => {
    const stream = open();
    stream.end({ ...two, ...column });
    const messages = await stream.toArray();
    expect(messages.flatMap(({ refusedCalls }) => refusedCalls)).toEqual([1]);
    expect(messages.flatMap(({ refusals }) => refusals)).toMatchObject([
      { reason, message: expect.stringContaining(cause) },
    ]);
    expect(Buffer.concat(messages.map(({ ranges }) => Buffer.from(ranges)))).toHaveLength(24);
  });
});
