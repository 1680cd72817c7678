import { statSync } from 'node:fs';
import { join } from 'node:path';
import { foldRecord, headRecord } from '../../dist/allocation/tables/table-records';
import { MIB } from '../../dist/base/limits';
import { PATHS } from '../../dist/store/paths';
import { requireRecord } from '../../dist/store/records';
import type { Store } from '../../dist/store/store';
import { directStore } from '../support/direct-store';
import { memoryOf, memoryProbe } from '../support/memory';
import { formed, type NodeProcess, ownerOf } from '../support/nodes';
import { cleanUp, run, tempDirectory } from '../support/process';
import { delay } from '../support/wait';
import type { ZooKeeper } from '../support/zookeeper';
import type { Measure, Result } from './contenders';
import { LAST_NUMBER } from './load/scopes';
import { figure, median, seconds, table } from './report';
import { createScopes, GAPLESS, KEYSPACE, SCOPED, scopedCallers, timeCommand } from './scoped-keyspace';
import { onServerCore, pinnedCluster } from './servers';

const MILLION = 1_000_000;
const NODE_HEAP_MIB = 384;
const RECEIPTS = 200_000;
const RECEIPT_SCOPES = 1_000;
const FAILOVERS = 3;
const RUN_SECONDS = 5;
const MAX_RUNS = 240;
/** ZooKeeper keeps this many of its latest transactions in memory, whatever it stores. */
const KEPT_TRANSACTIONS = 500;
/** The JVM's serial collector leaves some garbage in place, except in one full collection of this many. */
const COLLECTIONS = 4;

const whole = (count: number) => Math.round(count).toLocaleString('en');
const mebibytes = (bytes: number) => `${(bytes / MIB).toFixed(1)} MiB`;
const verdict = (value: number, most: number, unit: string) =>
  `${most} ${unit}${value > most ? ', missed' : ''}`;

/** In bytes. Asking for the histogram makes the JVM collect first. */
async function liveHeap({ servers }: ZooKeeper) {
  const totals = [];
  while (totals.length < COLLECTIONS) {
    const { stdout, stderr } = await run(['jcmd', `${servers[0].pid}`, 'GC.class_histogram']);
    const [, bytes] = /^Total +\d+ +(\d+)/m.exec(stdout) ?? [];
    if (!bytes) throw new Error(`jcmd could not measure ZooKeeper: ${stderr}${stdout.slice(0, 500)}`);
    totals.push(Number(bytes));
  }
  return Math.min(...totals);
}

/** The live heap once the last fold has ended, and small writes have replaced ZooKeeper's latest transactions. */
async function restingHeap(zookeeper: ZooKeeper, store: Store) {
  const foldVersion = async () => (await store.read(PATHS.pages(KEYSPACE)))?.version;
  for (;;) {
    const before = await foldVersion();
    const { data = '', version = 0 } = (await store.read('/')) ?? {};
    for (let i = 0; i < KEPT_TRANSACTIONS; i++)
      await store.commit([{ type: 'set', path: '/', data, version: version + i }]);
    const bytes = await liveHeap(zookeeper);
    if ((await foldVersion()) === before) return bytes;
  }
}

/** Times every call until a log entry that was written meanwhile has been folded, so that the runs hold a whole fold. */
async function throughAFold(measure: Measure, store: Store) {
  const readFold = () => requireRecord(store, foldRecord, PATHS.pages(KEYSPACE));
  const before = await readFold();
  const nextEntry = Number((await requireRecord(store, headRecord, PATHS.table(KEYSPACE))).record.value);
  const runs: Result[] = [];
  while (runs.length < MAX_RUNS) {
    runs.push(await measure({ seconds: RUN_SECONDS, timedOneIn: 1 }));
    const { record, version } = await readFold();
    if (record.first > nextEntry)
      return { runs, entries: record.first - before.record.first, writes: version - before.version };
  }
  throw new Error(`no whole fold took place in ${MAX_RUNS * RUN_SECONDS} s`);
}

/** The client retries until it is served, so the longest wait of any call is the time without service. */
async function failoverMs(nodes: NodeProcess[], measure: Measure) {
  const owner = await ownerOf(nodes, KEYSPACE);
  // The first run lets the client find its way back to the owner.
  await measure({ seconds: 2 });
  const [{ max }] = await Promise.all([
    measure({ seconds: 2, timedOneIn: 1 }),
    delay(500).then(() => owner.kill()),
  ]);
  await onServerCore(() => owner.start());
  await formed(nodes);
  return max as number;
}

async function measureSize(scopes: number) {
  const zookeeperMiB = scopes > MILLION ? 1_024 : 256;
  const env = memoryProbe(`--max-old-space-size=${NODE_HEAP_MIB}`);
  const { nodes, zookeeper, connectString } = await pinnedCluster(2, { zookeeperMiB, env });
  const store = await directStore(connectString);
  const row = table(
    `${whole(scopes)} scopes and 100 callers, on a ZooKeeper with a ${zookeeperMiB} MiB heap and two nodes with ${NODE_HEAP_MIB} MiB`,
    ['What', 'Measured', 'Target'],
  );
  const emptyHeap = await restingHeap(zookeeper, store);
  row(['Import from a sorted CSV file', seconds(await createScopes(nodes[0], SCOPED, scopes)), '']);

  const measure = scopedCallers(nodes, SCOPED, scopes);
  await measure({ seconds: 3 });
  const { runs, entries, writes } = await throughAFold(measure, store);
  const longestMs = Math.max(...runs.map(({ max }) => max as number));
  const typical = (key: 'p50' | 'p99') => figure(median(runs.map((result) => result[key] as number)));
  const rate = runs.reduce((sum, { calls }) => sum + calls, 0) / runs.length;
  row([`Calls a second, over ${runs.length * RUN_SECONDS} s`, figure(rate), '']);
  row(['p50 / p99', `${typical('p50')} / ${typical('p99')} ms`, '']);
  row(['Folded meanwhile', `${whole(entries)} log entries, in ${whole(writes)} transactions`, '']);
  row(['Longest wait of any call meanwhile', `${figure(longestMs)} ms`, verdict(longestMs, 50, 'ms')]);

  row(["ZooKeeper's live heap after that load", mebibytes(await liveHeap(zookeeper)), '']);
  const scopeBytes = ((await restingHeap(zookeeper, store)) - emptyHeap) / scopes;
  row(['For each scope, at rest and with the log', `${whole(scopeBytes)} B`, verdict(scopeBytes, 80, 'B')]);
  const { liveMiB, peakMiB } = await memoryOf(await ownerOf(nodes, KEYSPACE));
  row(["The owner's live memory / peak resident", `${whole(liveMiB)} / ${whole(peakMiB)} MiB`, '']);

  const file = join(tempDirectory(), 'backup');
  const backupMs = await timeCommand(nodes[0], 'backup', file);
  row(['Backup', `${seconds(backupMs)}, ${mebibytes(statSync(file).size)}`, '']);

  const timesMs = [];
  while (timesMs.length < FAILOVERS) timesMs.push(await failoverMs(nodes, measure));
  const worstMs = Math.max(...timesMs);
  row([
    `Served again after the owner's kill -9, median / worst of ${FAILOVERS}`,
    `${seconds(median(timesMs))} / ${seconds(worstMs)}`,
    scopes > MILLION ? '' : verdict(worstMs / 1000, 2, 's'),
  ]);
}

async function measureReceipts(atLeast: number) {
  const { nodes, zookeeper, connectString } = await pinnedCluster(1);
  const [{ admin }] = nodes;
  const store = await directStore(connectString);
  const sizes = async () => {
    const heap = await restingHeap(zookeeper, store);
    const { record } = await requireRecord(store, headRecord, PATHS.table(KEYSPACE));
    return [heap, record.summary.receiptBytes];
  };
  await createScopes(nodes[0], GAPLESS, RECEIPT_SCOPES);
  const before = await sizes();
  const measure = scopedCallers(nodes, GAPLESS, RECEIPT_SCOPES);
  let receipts = 0;
  while (receipts < atLeast) {
    await measure({ seconds: 1 });
    const { scopes } = await admin.call('ListScopes', { name: KEYSPACE, pageSize: RECEIPT_SCOPES });
    receipts = scopes.reduce((sum, { count }) => sum + Number(count) - LAST_NUMBER, 0);
  }
  const busyHeap = await liveHeap(zookeeper);
  const each = (await sizes()).map((after, i) => `${whole((after - before[i]) / receipts)} B`);
  table('A receipt with a scope of 16 characters and a key of 36', [
    'Receipts',
    "ZooKeeper's live heap after that load",
    'For each receipt, at rest',
    'Counted against --receipt-room',
  ])([whole(receipts), mebibytes(busyHeap), ...each]);
}

/** A word is a number of scopes, `receipts`, or `receipts=COUNT`. */
export async function measureScopes(words: string[]) {
  for (const word of words.length > 0 ? words : [`${MILLION}`, 'receipts']) {
    const [, scopes, receipts = RECEIPTS] = /^(?:([1-9]\d*)|receipts(?:=([1-9]\d*))?)$/.exec(word) ?? [];
    if (scopes) await measureSize(Number(scopes));
    else if (word === 'receipts' || word === `receipts=${receipts}`) await measureReceipts(Number(receipts));
    else throw new Error(`give a number of scopes, "receipts" or "receipts=COUNT", not "${word}"`);
    await cleanUp();
  }
}
