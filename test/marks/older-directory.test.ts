import { join } from 'node:path';
import { openDataDirectory } from '../../dist/cli/stores';
import { clusterRecord, readCluster } from '../../dist/marks/cluster-record';
import { Journal } from '../../dist/marks/journal/journal';
import { Witness } from '../../dist/marks/witness';
import { initCluster } from '../../dist/node/init-cluster';
import { openDisk } from '../../dist/store/disk';
import { PATHS } from '../../dist/store/paths';
import { put } from '../../dist/store/records';
import { directStore } from '../support/direct-store';
import { cleanUp, onCleanUp, tempDirectory } from '../support/process';
import { quietEnv } from '../support/quiet';
import { startZooKeeper } from '../support/zookeeper';

/** More than a kill can keep out of a journal. */
const WRITES = 50;

afterEach(cleanUp);

/** A node whose first process has made many writes, and has journalled them or not. */
async function afterManyWrites({ journalled }: { journalled: boolean }) {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const connect = () => directStore(zookeeper.connectString());
  const store = await connect();
  await initCluster(quietEnv, store);
  const dataDir = tempDirectory();
  const local = await openDataDirectory(quietEnv, dataDir, 'member');
  const journal = await Journal.open(quietEnv, { store: local, disk: openDisk(join(dataDir, 'journal')) });
  onCleanUp(() => journal.close().then(() => local.close()));

  /** What a new process does before it reserves. */
  const enrol = async () => {
    const parts = { journal, name: () => 'node-a', greet: async () => [], audit: async () => undefined };
    const store = await connect();
    const { tally } = await new Witness({ ...parts, store }).examine(await readCluster(store));
    expect(tally).toBeDefined();
    return tally;
  };
  const tally = await enrol();
  for (let i = 0; i < WRITES; i++) tally.confirm((await store.commit([tally.operation()]))[0].version);
  if (journalled) journal.append([{ type: 'position', ...tally.position }]);
  return { zookeeper, connect, journal, enrol };
}

test('a journal that is behind the store counts as an older copy', async () => {
  const { journal, enrol } = await afterManyWrites({ journalled: false });
  await enrol();
  expect(journal.state.gap).toBe('its data directory is an older copy');
});

test('a journal stays whole when a recovered store has only an earlier enrolment of its node', async () => {
  const { zookeeper, connect, journal, enrol } = await afterManyWrites({ journalled: true });
  const copy = zookeeper.copyData();
  await enrol();
  await zookeeper.restoreData(copy);
  await zookeeper.start();
  // A recovery raises the generation, and leaves the records of the nodes as they are.
  const store = await connect();
  const { clusterId, record, version } = await readCluster(store);
  const thawed = { ...record, generation: record.generation + 1 };
  await store.commit([put(clusterRecord, PATHS.cluster(clusterId), thawed, version)]);
  await enrol();
  expect(journal.state.gap).toBeUndefined();
});
