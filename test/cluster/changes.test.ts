import { type NodeProcess, startCluster } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';

let nodes: NodeProcess[];
beforeAll(async () => {
  ({ nodes } = await startCluster({ size: 2 }));
});
afterAll(cleanUp);

const specsOf = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, i) => ({ name: `${prefix}-${i}`, kind: 'sequence' }));

test('two nodes that create different keyspaces at once both succeed, and find no damage', async () => {
  for (let round = 0; round < 20; round++)
    await Promise.all(nodes.map((node) => node.create(`${node.name}-${round}`, { kind: 'sequence' })));
  const applied = await Promise.all(
    nodes.map((node, i) => node.admin.call('ApplyKeyspaces', { specs: specsOf(`own${i}`, 1_000) })),
  );
  expect(applied.map(({ created }) => created.length)).toEqual([1_000, 1_000]);
  expect(await plainStub(nodes[0].address).next('own1-999')).toEqual([1n]);
  for (const node of nodes) expect(node.log).not.toContain('damaged');
});

test('of two nodes that apply the same file at once, only one reports each keyspace as created', async () => {
  const specs = specsOf('same', 1_000);
  const applied = await Promise.all(nodes.map((node) => node.admin.call('ApplyKeyspaces', { specs })));
  expect(applied.flatMap(({ created }) => created).sort()).toEqual(specs.map(({ name }) => name).sort());
  for (const { created, unchanged } of applied) expect(created.length + unchanged.length).toBe(1_000);
});
