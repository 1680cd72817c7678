import type { Store } from '../../dist/store/store';
import { eventually } from '../support/wait';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';
import {
  check,
  connect,
  create,
  failure,
  newDirectory,
  newRoot,
  openEmbedded,
  remove,
  set,
} from './fixtures';

let zookeeper: ZooKeeper;
beforeAll(async () => {
  zookeeper = await startZooKeeper();
});
afterAll(() => zookeeper.close());

describe.each([
  { name: 'ZooKeeper', newPlace: () => zookeeper.connectString(`${newRoot()}/nested/root`), open: connect },
  { name: 'embedded', newPlace: newDirectory, open: openEmbedded },
])('the $name store', ({ newPlace, open }) => {
  let place: string;
  let store: Store;
  beforeEach(async () => {
    place = newPlace();
    store = await open(place);
    await store.createRoot();
  });

  test('has no root until it is made', async () => {
    const fresh = await open(newPlace());
    expect(fresh.session).toBe(1);
    expect(await fresh.read('/')).toBeUndefined();
    await expect(fresh.commit([create('/a')])).rejects.toMatchObject(failure('missing'));
    await Promise.all([fresh.createRoot(), fresh.createRoot()]);
    expect(await fresh.read('/')).toEqual({ data: '', version: 0 });
  });

  test('keeps what is under a root that is made again', async () => {
    await store.commit([create('/a')]);
    await store.createRoot();
    expect(await store.list('/')).toEqual(['a']);
  });

  test.each(['', 'plain', 'naïve 订单 🎲\n\0'])('reads back %j', async (data) => {
    await store.commit([create('/a', data)]);
    expect(await store.read('/a')).toEqual({ data, version: 0 });
  });

  test('finds no data and no children at a missing path', async () => {
    expect(await store.read('/no/such')).toBeUndefined();
    expect(await store.list('/no/such')).toEqual([]);
  });

  test('lists children, but not grandchildren or removed ones', async () => {
    await store.commit([create('/a'), create('/a/b'), create('/a/b/c'), create('/a/d'), create('/a/e')]);
    await store.commit([remove('/a/d')]);
    expect((await store.list('/a')).sort()).toEqual(['b', 'e']);
  });

  test('gives one outcome per operation, and each sees those before it', async () => {
    const outcomes = await store.commit([
      create('/a'),
      set('/a', 'x', 0),
      check('/a', 1),
      create('/a/b'),
      remove('/a/b'),
      remove('/a'),
    ]);
    expect(outcomes).toStrictEqual([
      { path: '/a', version: 0 },
      { path: '/a', version: 1, modifiedMs: expect.any(Number) },
      { path: '/a' },
      { path: '/a/b', version: 0 },
      { path: '/a/b' },
      { path: '/a' },
    ]);
    expect(Math.abs(Number(outcomes[1].modifiedMs) - Date.now())).toBeLessThan(5000);
    expect(await store.list('/')).toEqual([]);
    expect(await store.commit([])).toEqual([]);
  });

  test.each([
    ['a set at a stale version 0', set('/a', 'y', 0), 'conflict'],
    ['a check at a stale version 0', check('/a', 0), 'conflict'],
    ['a set at version -1', set('/a', 'y', -1), 'conflict'],
    ['a check at version -1', check('/a', -1), 'conflict'],
    ['a set at version -2', set('/a', 'y', -2), 'conflict'],
    ['a set at a version that is not a number', set('/a/b', 'y', Number.NaN), 'conflict'],
    ['a second create', create('/a'), 'conflict'],
    ['removing a parent', remove('/a'), 'conflict'],
    ['a create without a parent', create('/x/y'), 'missing'],
    ['a set of a missing record', set('/x', '', 0), 'missing'],
    ['a check of a missing record', check('/x'), 'missing'],
    ['removing a missing record', remove('/x'), 'missing'],
  ])('refuses %s, and writes none of that commit', async (_, operation, kind) => {
    await store.commit([create('/a'), set('/a', 'x', 0), create('/a/b')]);
    const commit = store.commit([create('/before'), operation, create('/after')]);
    await expect(commit).rejects.toMatchObject(failure(kind));
    expect(await store.list('/')).toEqual(['a']);
    expect(await store.read('/a')).toEqual({ data: 'x', version: 1 });
    expect(store.session).toBe(1);
  });

  test('names the first operation that failed, by its position', async () => {
    await store.commit([create('/a'), create('/b')]);
    const failed = store.commit([check('/a', 0), set('/a', 'new', 0), set('/b', 'new', 5), remove('/c')]);
    await expect(failed).rejects.toMatchObject({ failure: 'conflict', index: 2 });
    await expect(store.commit([check('/a', 1), create('/c')])).rejects.toMatchObject({ index: 0 });
  });

  test('refuses to remove a record that gained a child in the same commit', async () => {
    const commit = store.commit([create('/a'), create('/a/b'), remove('/a')]);
    await expect(commit).rejects.toMatchObject(failure('conflict'));
  });

  test.each(['', 'a', '/a/', '/a//b', '/../a', '/a/.'])('refuses the path %j', async (path) => {
    await expect(store.read(path)).rejects.toMatchObject({ reason: 'INVALID_REQUEST' });
    await expect(store.commit([create(path)])).rejects.toMatchObject({ reason: 'INVALID_REQUEST' });
    expect(store.session).toBe(1);
  });

  test('lets only the first of many writers at one version win', async () => {
    await store.commit([create('/a')]);
    const writes = Array.from({ length: 20 }, (_, writer) => store.commit([set('/a', `${writer}`, 0)]));
    const results = await Promise.allSettled(writes);
    expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
    expect(await store.read('/a')).toEqual({ data: '0', version: 1 });
  });

  test('never gives a sequential number twice, across removals and restarts', async () => {
    const [first, second] = await store.commit([
      create('/n-1-', '', 'sequential'),
      create('/n', '', 'ephemeral-sequential'),
    ]);
    expect(first).toEqual({ path: '/n-1-0000000000', version: 0, sequence: 0 });
    expect(second).toEqual({ path: '/n0000000001', version: 0, sequence: 1 });
    await store.commit([remove(first.path)]);
    await store.close();
    const reopened = await open(place);
    expect(await reopened.commit([create('/n', '', 'sequential')])).toMatchObject([{ sequence: 2 }]);
  });

  test('loses ephemeral records at close, and keeps the others', async () => {
    const [member] = await store.commit([create('/m-', 'me', 'ephemeral-sequential'), create('/a')]);
    await store.commit([set('/a', 'kept', 0), set(member.path, 'still me', 0)]);
    expect(await store.read(member.path)).toEqual({ data: 'still me', version: 1 });
    await expect(store.commit([create(`${member.path}/child`)])).rejects.toMatchObject(failure('conflict'));
    await store.close();
    const reopened = await open(place);
    expect(await reopened.list('/')).toEqual(['a']);
    expect(await reopened.read('/a')).toEqual({ data: 'kept', version: 1 });
  });

  test('tells a watcher of each change to a record or its children', async () => {
    const listener = jest.fn();
    store.watch('/a', listener);
    const changes = [create('/a'), set('/a', '', 0), set('/a', '', 1), create('/a/b'), remove('/a/b')];
    for (const change of [...changes, remove('/a'), create('/a')]) {
      await store.read('/a');
      listener.mockClear();
      await store.commit([change]);
      await eventually(() => expect(listener).toHaveBeenCalled());
    }
  });

  test('finishes a commit made before close, and refuses everything after', async () => {
    const sessions: number[] = [];
    store.onSessionChange(() => sessions.push(store.session));
    const commit = store.commit([create('/a')]);
    await Promise.all([store.close(), store.close()]);
    expect(await commit).toHaveLength(1);
    expect(sessions).toEqual([0]);
    for (const call of [() => store.read('/'), () => store.list('/'), () => store.commit([check('/')])]) {
      await expect(call()).rejects.toMatchObject(failure('unavailable', /closed/));
    }
  });
});
