import { clusterPerTest, healthOf, partsOf } from '../cluster/fixtures';
import { plainStub } from '../support/stub';

const startCluster = clusterPerTest();

test('a retired keyspace frees its worker IDs at once, and decoding it claims none again', async () => {
  const { nodes } = await startCluster(3);
  const stubs = nodes.map(({ address }) => plainStub(address));
  const before = (await Promise.all(stubs.map((stub) => stub.next('default', 100)))).flat();
  await nodes[0].cli('keyspace', 'retire', 'default');
  for (const stub of stubs) await stub.call('Decode', { keyspace: 'default', id: `${before[0]}` });
  for (const node of nodes) expect((await healthOf(node)).pools).toEqual([]);

  await nodes[0].create('narrow', { kind: 'snowflake', workers: '0-2' });
  const after = (await Promise.all(stubs.map((stub) => stub.next('narrow', 100)))).flat();
  expect(Math.max(...after.map((id) => partsOf(id).worker))).toBeLessThanOrEqual(2);
  expect(new Set([...before, ...after]).size).toBe(600);
});

test('worker IDs that another keyspace shares stay in use when one of the two is retired', async () => {
  const { nodes } = await startCluster(1);
  await nodes[0].create('twin', { kind: 'snowflake' });
  const stub = plainStub(nodes[0].address);
  const [before] = await stub.next('twin');
  await nodes[0].cli('keyspace', 'retire', 'default');
  const [after] = await stub.next('twin');
  expect(partsOf(after).worker).toBe(partsOf(before).worker);
});
