import { errorOf } from '../../recovery/commands';
import { startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';

afterAll(cleanUp);

test('recover says how to go on without a node that does not answer, and then whether it is needed', async () => {
  const [up, down] = (await startCluster({ size: 2 })).nodes;
  await down.kill();
  const recover = (servers: string) => errorOf('recover', '--force', '--server', servers);
  expect(await recover(`${up.address},${down.address}`)).toMatch(
    new RegExp(`the node at ${down.address} cannot take part .*leave it out of --server`),
  );
  expect(await recover(up.address)).toContain('node-b (it was not reached)');
});
