import { formed, idmintOk, type NodeProcess, ownerOf, startNode } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { slowLinkTo } from '../support/slow-link';
import { plainStub } from '../support/stub';
import { startZooKeeper } from '../support/zookeeper';
import { clientOf } from './support';

const STRICT_CODE = { kind: 'code', template: '{counter:9}-{shard:6}', strict: true };
const times = <T>(count: number, make: (i: number) => T) => Array.from({ length: count }, (_, i) => make(i));
const countersOf = (codes: string[]) => codes.map((code) => Number.parseInt(code, 10)).sort((a, b) => a - b);

let nodes: NodeProcess[];
let link: Awaited<ReturnType<typeof slowLinkTo>>;

beforeAll(async () => {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  link = await slowLinkTo(zookeeper.servers[0].port);
  await idmintOk(['init', '--zookeeper', link.address]);
  const args = ['--session-timeout', '30'];
  nodes = await Promise.all(
    ['a', 'b', 'c'].map((name) => startNode({ name, zookeeper: link.address, args })),
  );
  await formed(nodes);
});
afterEach(() => {
  link.delayBy(0);
});
afterAll(cleanUp);

test('a store that takes 1.1 s costs no call and no strict number, straight to the owner or forwarded', async () => {
  await nodes[0].create('tickets', STRICT_CODE);
  const owner = await ownerOf(nodes, 'tickets');
  const other = nodes.find((node) => node !== owner);
  const client = clientOf(owner, { timeoutMs: 50_000 });
  const stubs = times(3, () => plainStub(other.address, { timeoutMs: 50_000 }));
  await Promise.all([client.next(), stubs[0].call('Discover', { keyspace: 'tickets' })]);
  link.delayBy(1_100);
  // More than the node lets wait for one keyspace, so that some hear BUSY and come back.
  const direct = times(15_000, (shardKey) => client.nextText('tickets', { shardKey }));
  const forwarded = times(1_500, (i) =>
    stubs[i % 3]
      .texts('tickets', 1, i)
      .catch((error) => (error.metadata.get('idmint-reason')[0] === 'BUSY' ? [] : Promise.reject(error))),
  );
  const codes = (await Promise.all([...direct, ...forwarded])).flat();
  link.delayBy(0);
  codes.push(await client.nextText('tickets', { shardKey: 0 }));
  expect(countersOf(codes).findIndex((counter, i) => counter !== i + 1)).toBe(-1);
});

test('with such a store, calls for many codes each share writes too, and so end within the default timeout', async () => {
  await nodes[0].create('bulk', STRICT_CODE);
  const client = clientOf(await ownerOf(nodes, 'bulk'));
  await client.nextText('bulk', { shardKey: 0 });
  link.delayBy(1_100);
  await Promise.all(times(1_500, (shardKey) => client.nextManyText('bulk', 500, { shardKey })));
  link.delayBy(0);
  expect(countersOf([await client.nextText('bulk', { shardKey: 0 })])).toEqual([750_002]);
});

test('calls that wait for the store hold up no other call of their client, small or large', async () => {
  const names = times(3_000, (i) => `first-use-${i}`);
  const specs = names.map((name) => ({ name, ...STRICT_CODE, spread: 'all' }));
  await nodes[0].admin.call('ApplyKeyspaces', { specs: [...specs, { name: 'uuids', kind: 'uuid' }] });
  await Promise.all(nodes.map(({ address }) => plainStub(address).texts('uuids')));
  const client = clientOf(nodes[0], { timeoutMs: 50_000 });
  await client.nextText('uuids');
  link.delayBy(1_500);
  let served = 0;
  const waiting = names.map((name) => client.nextManyText(name, 60, { shardKey: 1 }).then(() => served++));
  await Promise.all([client.next('default'), client.nextManyText('uuids', 5_000)]);
  expect(served).toBe(0);
  link.delayBy(0);
  await Promise.all(waiting);
});
