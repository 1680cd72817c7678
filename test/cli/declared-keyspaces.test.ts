import { readdirSync, writeFileSync } from 'node:fs';
import { clusterRecord, readCluster } from '../../dist/marks/cluster-record';
import { PATHS } from '../../dist/store/paths';
import { put } from '../../dist/store/records';
import { clientOf } from '../client/support';
import { fileWith, httpOutcome, SERVED } from '../server/fixtures';
import { directStore } from '../support/direct-store';
import { newNode, startCluster, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { eventually } from '../support/wait';

afterAll(cleanUp);

const users = (settings = '') => `keyspaces:\n  - { name: users, kind: sequence, ${settings} }\n`;

test('the file is applied at each start, and one that is refused ends the server and changes nothing', async () => {
  const file = fileWith(users('max: 1'));
  const node = await startNode({ args: ['--keyspaces', file] });
  const client = clientOf(node);
  expect(await client.next('users')).toBe(1n);
  await node.stop();

  writeFileSync(file, `${users('max: 9, step: 2')}  - { name: others, kind: uuid }\n`);
  await expect(node.start()).rejects.toThrow(
    new RegExp(`exited with 1:[^]*error: ${file}: keyspace "users".*step`),
  );

  writeFileSync(file, users('max: 2'));
  await node.start();
  expect(await client.next('users')).toBe(2n);
  expect((await node.status()).keyspaceCount).toBe(2);
});

test('the node takes no call and is not ready until the whole file is applied', async () => {
  const specs = Array.from({ length: 3_000 }, (_, i) => ({ name: `users-${i}`, kind: 'sequence' }));
  const node = await newNode({ args: ['--keyspaces', fileWith(JSON.stringify(specs))] });
  const started = node.start();
  const seen = new Set<string>();
  const look = async () => {
    const { ok } = await node.http('/readyz');
    const outcome = await httpOutcome(node, 'users-2999');
    seen.add(ok && outcome !== SERVED ? 'ready too early' : outcome);
    return outcome === SERVED;
  };
  await Promise.all([started, eventually(look, { intervalMs: 1, timeoutMs: 40_000 })]);
  expect([...seen]).toEqual(['STARTING', SERVED]);
});

test('a malformed file is refused before the data directory is touched', async () => {
  const node = await newNode({ args: ['--keyspaces', fileWith(users('strat: 5'))] });
  await expect(node.start()).rejects.toThrow(/exited with 1: error: .*"strat" is not a setting/);
  expect(readdirSync(node.options.dataDir)).toEqual([]);
});

test('nodes that start frozen stay up, and apply their files once the cluster thaws', async () => {
  const { connectString: zookeeper } = await startCluster({ size: 0 });
  const store = await directStore(zookeeper);
  const freeze = async (frozen?: string) => {
    const { clusterId, record, version } = await readCluster(store);
    await store.commit([put(clusterRecord, PATHS.cluster(clusterId), { ...record, frozen }, version)]);
  };
  await freeze('a test froze it');
  const files = [users(), '[{ name: default, kind: uuid }]'].map((text) => fileWith(text));
  const [good, bad] = await Promise.all(
    files.map((file) => startNode({ zookeeper, args: ['--keyspaces', file] })),
  );
  await eventually(() => /could not apply .* yet/.test(good.log));

  await freeze(undefined);
  await eventually(() => good.log.includes('applied the declared keyspaces'));
  await eventually(() => bad.log.includes('the declared keyspaces were refused'));
  expect(await clientOf(bad).next('users')).toBe(1n);
  expect(await Promise.all([good.stop(), bad.stop()])).toEqual([0, 0]);
});
