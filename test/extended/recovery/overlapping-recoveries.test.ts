import { join } from 'node:path';
import { clusterRecord, readCluster } from '../../../dist/marks/cluster-record';
import { logName, logNumbers, readFile } from '../../../dist/marks/journal/files';
import type { JournalSource } from '../../../dist/recovery/evidence';
import { Recovery } from '../../../dist/recovery/recover';
import { openDisk } from '../../../dist/store/disk';
import { PATHS } from '../../../dist/store/paths';
import { put } from '../../../dist/store/records';
import type { Store } from '../../../dist/store/store';
import { directStore } from '../../support/direct-store';
import { type NodeProcess, startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { quietEnv } from '../../support/quiet';

// A node goes on with a recovery whose command was killed. These tests let that one end at chosen points of the next.

let store: Store;
let node: NodeProcess;

beforeAll(async () => {
  const cluster = await startCluster({ size: 1 });
  [node] = cluster.nodes;
  await node.stop();
  store = await directStore(cluster.connectString);
});
afterAll(cleanUp);

async function setFrozen(frozen: string | undefined) {
  const { clusterId, record, version } = await readCluster(store);
  await store.commit([put(clusterRecord, PATHS.cluster(clusterId), { ...record, frozen }, version)]);
}

async function thaw() {
  if ((await readCluster(store)).record.frozen) await setFrozen(undefined);
}

/** A node's answer, from the store as it is now. */
async function survey() {
  return { nodeId: 'another', name: 'node-b', frozen: (await readCluster(store)).record.frozen };
}

async function* readJournal() {
  const disk = openDisk(join(node.options.dataDir, 'journal'));
  for (const number of logNumbers(disk)) yield* readFile(disk, logName(number));
}

/** The store's own node is missing from it. */
async function recover(source: Partial<JournalSource>) {
  await setFrozen('idmint recover is under way');
  const { clusterId } = await readCluster(store);
  const request = { addresses: [node.address], report: () => {} };
  return new Recovery({ env: quietEnv, store }, clusterId, { survey, readJournal, ...source }, request).run();
}

test('a recovery that nothing overtakes advises a margin for a missing node', async () => {
  await expect(recover({})).rejects.toThrow(/add --margin/);
});

test('a recovery has nothing to do if the store thaws just after the nodes have answered', async () => {
  const source = { survey: () => survey().finally(thaw) };
  expect(await recover(source)).toMatchObject({ rebuilt: false });
});

test('a recovery advises no margin if the store thaws while it reads the journals', async () => {
  const source = {
    async *readJournal() {
      await thaw();
      yield* readJournal();
    },
  };
  expect(await recover(source)).toMatchObject({ rebuilt: false });
});
