import { readFileSync } from 'node:fs';
import { readCluster } from '../../dist/marks/cluster-record';
import { markRecord } from '../../dist/marks/mark-record';
import { type Backup, parseBackup } from '../../dist/recovery/backup';
import { restore } from '../../dist/recovery/restore';
import { PATHS } from '../../dist/store/paths';
import { readRecord } from '../../dist/store/records';
import type { Store } from '../../dist/store/store';
import { connect, newRoot } from '../store/fixtures';
import { startNode } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { quietEnv as env } from '../support/quiet';
import { plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';
import { backUp, errorOf, restoreWithoutWaiting } from './commands';

/** More than one transaction holds. */
const NAMES = Array.from({ length: 120 }, (_, i) => `tenant-${1000 + i}`);
const LAST = NAMES[NAMES.length - 1];

let zookeeper: ZooKeeper;
let file: string;
let backup: Backup;

beforeAll(async () => {
  zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const server = await startNode();
  await server.admin.call('ApplyKeyspaces', {
    specs: NAMES.map((name) => ({ name, kind: 'sequence', strict: true })),
  });
  await plainStub(server.address).next(LAST, 500);
  file = await backUp(server);
  backup = parseBackup(readFileSync(file, 'utf8'));
  await server.stop();
});
afterAll(cleanUp);

const restoreWith = (store: Store, backup: Backup | undefined, general: bigint, own = new Map()) =>
  restore(env, store, { backup, margins: { general, own }, confirmOld: true });

/** Restores until a commit is picked, which fails as if the process had ended. Tells whether it got through. */
async function restoreUntil(connectString: string, picks: (paths: string[]) => boolean) {
  const store = await connect(connectString);
  const commit = store.commit.bind(store);
  store.commit = (operations) =>
    picks(operations.map(({ path }) => path)) ? Promise.reject(new Error('cut off')) : commit(operations);
  return restoreWith(store, backup, 10n).then(
    () => true,
    (error) => (error.message === 'cut off' ? false : Promise.reject(error)),
  );
}

const countOf = async (store: Store) =>
  (await readRecord(store, markRecord, PATHS.counter(LAST)))?.record.value;

test('a restore cut off before any one of its writes leaves nothing to serve from, and can be run again', async () => {
  let writes = 0;
  for (; ; writes++) {
    const connectString = zookeeper.connectString(newRoot());
    let left = writes;
    if (await restoreUntil(connectString, () => left-- <= 0)) break;
    const store = await connect(connectString);
    const cluster = await readCluster(store);
    if (cluster) expect(cluster.record.frozen).toMatch(/restore is under way/);

    await restoreWith(store, backup, 10n);
    expect((await readCluster(store))?.record.frozen).toBeUndefined();
    expect(await store.list(PATHS.keyspaces)).toHaveLength(NAMES.length + 1);
    expect([510n, 520n]).toContain(await countOf(store));
  }
  expect(writes).toBeGreaterThan(5);
});

test('a node on a half-restored store says so, and only the backup completes it', async () => {
  const connectString = zookeeper.connectString(newRoot());
  await restoreUntil(connectString, (paths) => paths.includes(PATHS.counter(LAST)));
  const stub = plainStub((await startNode({ zookeeper: connectString })).address);
  const flags = ['--zookeeper', connectString, '--margin', '10'];

  expect((await refusalOf(stub.next(LAST))).message).toMatch(
    /interrupted, run it again with its backup FILE/,
  );
  expect(await errorOf('restore', ...flags)).toMatch(/with that FILE again/);
  await restoreWithoutWaiting([file, ...flags]);
  expect(await eventually(() => stub.next(LAST))).toEqual([511n]);
});

test('a counter that is gone from the store is not started afresh by a general margin', async () => {
  const store = await connect(zookeeper.connectString(newRoot()));
  await restoreWith(store, backup, 0n);
  await store.commit([{ type: 'remove', path: PATHS.counter(LAST) }]);

  await expect(restoreWith(store, undefined, 10n)).rejects.toThrow(`counter of keyspace "${LAST}" is gone`);
  await restoreWith(store, undefined, 10n, new Map([[LAST, 9_000n]]));
  expect(await countOf(store)).toBe(9_000n);
});

test.each([
  [{ detaching: '70' }, {}, {}],
  [{}, { detaching: '70' }, {}],
  [{ detaching: '100' }, { detaching: '70' }, {}],
  [{ detaching: '70' }, { detaching: '100' }, {}],
  [{ detached: true }, { detaching: '70' }, { detached: true }],
  [{ detaching: '70' }, { detached: true }, { detached: true }],
])(
  'an interrupted detach with %j in the store and %j in the backup is restored as %j',
  async (stored, saved, merged) => {
    const settings = {
      name: 'old',
      kind: 'sequence',
      spread: '1',
      start: '1',
      step: '1',
      max: '999',
      strict: false,
      scramble: false,
      counter: 'db/key',
      stores: 'last-used',
    };
    const file = {
      format: 1,
      clusterId: 'c',
      takenAt: new Date(0),
      marks: { '/counters/old': { value: '5' } },
    };
    const store = await connect(zookeeper.connectString(newRoot()));
    for (const state of [stored, saved])
      await restoreWith(
        store,
        parseBackup(JSON.stringify({ ...file, keyspaces: [{ settings, ...state }] })),
        0n,
        new Map([['old', 0n]]),
      );
    expect(JSON.parse((await store.read('/keyspaces/old')).data)).toEqual({ format: 1, settings, ...merged });
  },
);
