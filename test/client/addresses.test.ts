import { type NodeProcess, newNode, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { eventually } from '../support/wait';
import { clientOf, failureOf, proxyTo, requestsTo, upTo } from './support';

const FOREIGN_START = '1000000000';

let ours: NodeProcess;
let foreign: NodeProcess;
let advertised: Awaited<ReturnType<typeof proxyTo>>;

beforeAll(async () => {
  ours = await newNode();
  advertised = await proxyTo(ours.port);
  ours.options.args = ['--advertise', advertised.address];
  [foreign] = await Promise.all([startNode(), ours.start()]);
  await foreign.create('orders', { kind: 'sequence', start: FOREIGN_START });
  await ours.create('orders', { kind: 'sequence', max: '1000000' });
});
afterEach(() => {
  advertised.targetPort = ours.port;
  advertised.cut();
  advertised.release();
});
afterAll(cleanUp);

/** Calls until the client has tried the advertised address, and beyond. The IDs must be ours, without a gap. */
async function expectServedThroughGivenAddress() {
  const client = clientOf(ours);
  const tried = advertised.accepted;
  const ids: bigint[] = [];
  await eventually(async () => ids.push(await client.next('orders')) > 20 && advertised.accepted > tried);
  for (let i = 0; i < 20; i++) ids.push(await client.next('orders'));
  expect(ids[0]).toBeLessThan(BigInt(FOREIGN_START));
  expect(ids).toEqual(upTo(ids.length - 1, 0).map((i) => ids[0] + i));
  client.close();
}

test.each(['refuse', 'hold'] as const)(
  'calls use the given address if the advertised one does %s',
  async (fault) => {
    advertised[fault]();
    await expectServedThroughGivenAddress();
  },
);

test('an advertised address that leads to another cluster is not used', async () => {
  advertised.targetPort = foreign.port;
  await expectServedThroughGivenAddress();
});

test('a given address that comes to lead to another cluster gives errors, and none of its IDs', async () => {
  advertised.refuse();
  const balancer = await proxyTo(ours.port);
  const client = clientOf(balancer);
  const first = await client.next('orders');
  balancer.targetPort = foreign.port;
  balancer.cut();
  for (const call of [
    () => client.next('orders', { timeoutMs: 300 }),
    () => client.decode('orders', FOREIGN_START, { timeoutMs: 300 }),
  ]) {
    await eventually(async () =>
      expect(await failureOf(call())).toMatchObject({ cause: { reason: 'WRONG_CLUSTER' } }),
    );
  }
  balancer.targetPort = ours.port;
  expect(await client.next('orders')).toBe(first + 1n);
  expect(await clientOf(foreign).next('orders')).toBe(BigInt(FOREIGN_START));
});

test('of two given clusters only the first to answer is ever used', async () => {
  advertised.refuse();
  const toOurs = await proxyTo(ours.port);
  const client = clientOf([toOurs, foreign]);
  const before = await requestsTo(foreign, 'Discover');
  expect(await client.next('orders')).toBeLessThan(BigInt(FOREIGN_START));
  toOurs.refuse();
  expect(await failureOf(client.next('orders', { timeoutMs: 500 }))).toMatchObject({
    code: 'DEADLINE_EXCEEDED',
  });
  expect(await requestsTo(foreign, 'Discover')).toBe(before);
});

test('a connection that goes silent is replaced', async () => {
  advertised.refuse();
  const balancer = await proxyTo(ours.port);
  const client = clientOf(balancer);
  const first = await client.next('orders');
  balancer.blackHole();
  const call = client.next('orders', { timeoutMs: 30_000 });
  await eventually(() => balancer.accepted > 1);
  balancer.release();
  expect(await call).toBeGreaterThan(first);
});

test('an answer that is cut in half is asked for again', async () => {
  const client = clientOf(advertised);
  await client.buffer('orders').then((buffer) => buffer.close());
  const { accepted } = advertised;
  advertised.cutMidReply();
  expect(await client.nextMany('orders', 10)).toHaveLength(10);
  await eventually(async () => (await client.next('orders')) > 0n && advertised.accepted > accepted);
});
