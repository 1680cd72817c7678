import { cleanUp, onCleanUp } from '../../support/process';
import { startZooKeeper } from '../../support/zookeeper';

afterAll(cleanUp);

test('the servers that the tests start are of the version that was downloaded', async () => {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const [, version] = /^Zookeeper version: ([\d.]+)/.exec(await zookeeper.servers[0].command('srvr')) ?? [];
  expect(version).toMatch(/^3\.9\./);
  expect(version).toBe(process.env.ZOOKEEPER_VERSION);
});
