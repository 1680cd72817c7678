import { cliJson, fileWith } from '../../kinds/helpers';
import { drawFromEach, mixedSpecs } from '../../support/many-keyspaces';
import { type NodeProcess, startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';

const specs = mixedSpecs(10_000);
let nodes: NodeProcess[];

jest.setTimeout(180_000);
beforeAll(async () => {
  ({ nodes } = await startCluster({ size: 2, args: ['--session-timeout', '10'] }));
  await nodes[0].cli('keyspace', 'apply', fileWith(JSON.stringify(specs)));
});
afterAll(cleanUp);

test('another node lists all 10,000, and counts them in its status', async () => {
  const listed = (await nodes[1].cli('keyspace', 'list'))
    .split('\n')
    .filter((line) => line.startsWith('tenant-'));
  expect(listed).toHaveLength(10_000);
  expect(await cliJson(nodes[1], 'status')).toMatchObject({ keyspaceCount: 10_001, problems: [] });
});

test('all are used, backed up, and go on without a gap after a clean stop', async () => {
  expect((await drawFromEach(nodes[1], specs)).filter(Boolean)).toHaveLength(10_000);
  expect((await nodes[0].status()).problems).toEqual([]);

  const backup = JSON.parse(await nodes[0].cli('backup'));
  expect(backup.keyspaces).toHaveLength(10_001);
  const moved = Object.entries(backup.marks).filter(
    ([path, { value }]) => path.includes('tenant-') && value !== '0',
  );
  expect(moved).toHaveLength(5_000);

  for (const node of nodes) {
    expect(await node.stop()).toBe(0);
    expect(node.log).toContain('"msg":"stopped"');
  }
  await nodes[0].start();
  const sequences = specs.filter(({ kind }) => kind === 'sequence');
  const next = await drawFromEach(nodes[0], sequences);
  expect(new Set(next)).toEqual(new Set(['2']));
});

test('a file that would pass the limit of 20,000 creates none', async () => {
  const more = specs.map(({ name }) => ({ name: `more-${name}`, kind: 'uuid' }));
  await expect(nodes[0].admin.call('ApplyKeyspaces', { specs: more })).rejects.toMatchObject({
    reason: 'LIMIT_REACHED',
  });
  expect((await nodes[0].status()).keyspaceCount).toBe(10_001);
});
