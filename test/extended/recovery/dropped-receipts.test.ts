import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { logName, logNumbers, readFile } from '../../../dist/marks/journal/files';
import { Recovery } from '../../../dist/recovery/recover';
import { openDisk } from '../../../dist/store/disk';
import { scrapeShows } from '../../monitoring/helpers';
import { nextIn, rebuild, usedCluster } from '../../recovery/used-cluster';
import { linesOf } from '../../scopes/fixtures';
import { directStore } from '../../support/direct-store';
import { idmintOk, type NodeProcess } from '../../support/nodes';
import { cleanUp, tempDirectory } from '../../support/process';
import { quietEnv } from '../../support/quiet';

jest.setTimeout(120_000);
afterEach(cleanUp);

const journalOf = ({ options }: NodeProcess) => join(options.dataDir, 'journal');
const untilFrozen = (node: NodeProcess) => scrapeShows(node, { idmint_frozen: 1, idmint_store_connected: 1 });

/** The store has two receipts that nobody got. A recovery has dropped them, and another key has the first number. */
async function putBackDroppedReceipts(afterRecovery?: (node: NodeProcess) => Promise<unknown>) {
  const { zookeeper, connectString, nodes, wipe, goBackTo } = await usedCluster({ size: 1 });
  const [node] = nodes;
  const journalBefore = tempDirectory();
  node.pause();
  cpSync(journalOf(node), journalBefore, { recursive: true });
  node.resume();
  for (const key of ['unanswered-1', 'unanswered-2']) await nextIn(node, 'bills', 'acme', key);
  await node.kill();
  // As if the node had been killed before ZooKeeper's confirmation reached it.
  rmSync(journalOf(node), { recursive: true });
  cpSync(journalBefore, journalOf(node), { recursive: true });
  const copy = zookeeper.copyData();
  await wipe();
  await node.start();
  await rebuild(nodes);
  expect(await nextIn(node, 'bills', 'acme', 'answered')).toBe('1');
  await afterRecovery?.(node);
  await goBackTo(copy);
  await untilFrozen(node);
  return { node, connectString };
}

/** Runs a recovery up to its freeze of the store. */
async function interruptRecovery(node: NodeProcess, connectString: string) {
  const disk = openDisk(journalOf(node));
  const store = await directStore(connectString);
  const [nodeId] = await store.list('/nodes');
  const answers = [{ nodeId, name: node.name, frozen: 'it has lost writes' }];
  const source = {
    survey: async () => answers.pop() ?? Promise.reject(new Error('interrupted')),
    async *readJournal() {
      for (const name of disk.list().keys()) if (name.endsWith('.copy')) yield* readFile(disk, name);
      for (const number of logNumbers(disk)) yield* readFile(disk, logName(number));
    },
  };
  const request = { addresses: [node.address], force: true, report: () => {} };
  const recovery = new Recovery({ env: quietEnv, store }, (await node.status()).clusterId, source, request);
  await expect(recovery.run()).rejects.toThrow(/interrupted/);
}

test.each([
  ['at once', async () => {}],
  ['after an interruption', interruptRecovery],
])(
  'receipts that one recovery has dropped stay dropped when an older store is recovered %s',
  async (_, interrupt) => {
    const { node, connectString } = await putBackDroppedReceipts();
    await interrupt(node, connectString);
    await rebuild([node]);
    expect(await nextIn(node, 'bills', 'acme', 'unanswered-1')).toBe('2');
    expect(await linesOf(node, 'bills')).toEqual(['1 answered', '2 unanswered-1']);
  },
);

test('they stay dropped when a later backup is restored into that store', async () => {
  const backup = join(tempDirectory(), 'backup.json');
  const { node, connectString } = await putBackDroppedReceipts((node) => node.cli('backup', backup));
  await node.stop();
  await idmintOk(['restore', backup, '--zookeeper', connectString, '--margin', '0']);
  await node.start();
  expect(await nextIn(node, 'bills', 'acme', 'unanswered-1')).toBe('2');
  expect(await linesOf(node, 'bills')).toEqual(['1 answered', '2 unanswered-1']);
});
