import type { Store } from '../../dist/store/store';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';
import { check, connect, create, failure, remove, set } from './fixtures';
import { patchCounter } from './transaction-log';

const MAX = 2 ** 31 - 1;
let zookeeper: ZooKeeper;

beforeAll(async () => {
  // The tree's digest would give the patches away.
  zookeeper = await startZooKeeper({ jvmFlags: ['-Dzookeeper.digest.enabled=false'] });
});
afterAll(() => zookeeper.close());

async function restartWith(store: Store, counter: 'version' | 'childrenMade', value: number, marker: string) {
  await store.close();
  await zookeeper.kill();
  patchCounter(zookeeper.servers[0].dataDirectory, marker, counter, value);
  await zookeeper.start();
  return connect(zookeeper.connectString());
}

async function storeWithVersion(path: string, version: number) {
  const store = await connect(zookeeper.connectString());
  await store.createRoot();
  await store.commit([create(path)]);
  await store.commit([set(path, `marker of ${path}`, 0)]);
  return restartWith(store, 'version', version, `marker of ${path}`);
}

test('a version that wraps to a negative number is still an exact condition', async () => {
  const store = await storeWithVersion('/wraps', MAX);
  expect(await store.commit([set('/wraps', 'a', MAX)])).toMatchObject([{ version: -MAX - 1 }]);
  await expect(store.commit([set('/wraps', 'b', MAX)])).rejects.toMatchObject(failure('conflict'));
  expect(await store.commit([set('/wraps', 'c', -MAX - 1)])).toMatchObject([{ version: -MAX }]);
});

test('a record steps from version -2 over -1, with one winner and one outcome per operation', async () => {
  const store = await storeWithVersion('/steps', -2);
  const winner = store.commit([check('/'), set('/steps', 'won', -2), create('/steps/child')]);
  await expect(store.commit([set('/steps', 'lost', -2)])).rejects.toMatchObject(failure('conflict'));
  const outcomes = await winner;
  expect(outcomes.map(({ path }) => path)).toEqual(['/', '/steps', '/steps/child']);
  expect(outcomes[1].version).toBeGreaterThanOrEqual(0);
  expect(await store.read('/steps')).toEqual({ data: 'won', version: outcomes[1].version });
});

test('the step over -1 does not shift the position of the operation that failed', async () => {
  const store = await storeWithVersion('/shifts', -2);
  const failed = store.commit([set('/shifts', 'new', -2), set('/absent', 'new', 0), create('/other')]);
  await expect(failed).rejects.toMatchObject({ failure: 'missing', index: 1 });
});

test('of two writers to a record that another tool left at version -1, only one wins', async () => {
  const store = await storeWithVersion('/left', -1);
  const winner = store.commit([set('/left', 'won', -1)]);
  await expect(store.commit([set('/left', 'lost', -1)])).rejects.toMatchObject(failure('conflict'));
  expect(await winner).toEqual([{ path: '/left', version: 0, modifiedMs: expect.any(Number) }]);
  expect(await store.read('/left')).toEqual({ data: 'won', version: 0 });
});

test('a suffix that is stuck at its limit, or negative, gives no sequence number', async () => {
  const before = await connect(zookeeper.connectString());
  await before.createRoot();
  await before.commit([create('/counter')]);
  await before.commit([create('/counter/first', 'marker of the counter')]);
  const store = await restartWith(before, 'childrenMade', MAX - 1, 'marker of the counter');
  const next = create('/counter/n-', '', 'sequential');

  expect(await store.commit([next])).toMatchObject([{ sequence: MAX - 1 }]);
  for (let round = 0; round < 2; round++) {
    expect(await store.commit([next])).toEqual([{ path: `/counter/n-${MAX}`, version: 0 }]);
    await store.commit([remove(`/counter/n-${MAX}`)]);
  }
  expect(await store.commit([next, next])).toEqual([
    { path: `/counter/n-${MAX}`, version: 0 },
    { path: `/counter/n-${-MAX - 1}`, version: 0 },
  ]);
});
