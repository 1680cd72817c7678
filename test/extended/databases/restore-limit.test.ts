import { backUp, errorOf, restoreWithoutWaiting } from '../../recovery/commands';
import { startPostgres } from '../../support/databases';
import { startNode } from '../../support/nodes';
import { cleanUp, tempDirectory } from '../../support/process';
import { plainStub } from '../../support/stub';
import { singleRow } from './counters';
import { keyspaceOn, newName, nodeWith } from './keyspaces';

afterAll(cleanUp);

test('a general margin does not push a counter past the end of its INT column', async () => {
  const postgres = await startPostgres();
  const node = await nodeWith({ pg: postgres.url });
  const { name, next } = await keyspaceOn(node, await singleRow(postgres, 'pg', newName(), 100n, 'integer'));
  expect(await next()).toEqual(['101']);
  const dataDir = tempDirectory();
  const into = [await backUp(node), '--data-dir', dataDir, '--margin', '5000000000'];

  expect(await errorOf('restore', ...into)).toMatch(`would use up keyspace "${name}"`);
  await restoreWithoutWaiting([...into, '--margin', `${name}=0`]);
  const restored = await startNode({ dataDir, args: node.options.args });
  expect(await plainStub(restored.address).next(name)).toEqual([102n]);
});
