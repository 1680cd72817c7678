import { clusterPerTest, ONE_WORKER, openStore, partsOf } from '../cluster/fixtures';
import { startNode } from '../support/nodes';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';

const startCluster = clusterPerTest();

test('nodes beyond the pool serve 100 callers from the fallback counter, tidy up, and leave it by themselves', async () => {
  const { nodes, connectString } = await startCluster(1);
  const [holder] = nodes;
  await holder.create('scarce', ONE_WORKER);
  const [held] = await plainStub(holder.address).next('scarce');
  expect(partsOf(held, 1n).worker).toBe(0);
  const extras = await Promise.all([1, 2].map(() => startNode({ zookeeper: connectString })));
  const stubs = extras.map(({ address }) => plainStub(address));

  const store = await openStore(connectString);
  const below = async (path: string) => (await store.list(path)).map((child) => `${path}/${child}`);
  const windows = async () => {
    const marks = (await Promise.all((await below('/pools')).map(below))).flat();
    return (await Promise.all(marks.map(below))).flat();
  };

  const startMs = Date.now();
  const ids: bigint[] = [];
  const ranges: { first: bigint; count: number }[] = [];
  const seen = new Set<string>();
  for (let round = 0; round < 500 && seen.size < 4; round++) {
    const calls = Array.from({ length: 100 }, (_, i) =>
      stubs[i % 2].next('scarce', i % 10 === round % 10 ? 900 : 1),
    );
    ids.push(...(await Promise.all(calls)).flat());
    for (const window of await windows()) seen.add(window);
    // Each of these is worth an eighth of a window.
    const reserved = await stubs[round % 2].call('Reserve', { keyspace: 'scarce', count: 500_000 });
    ranges.push(...reserved.ranges.map(({ first, count }) => ({ first: BigInt(first), count })));
  }
  expect(seen.size).toBeGreaterThanOrEqual(4);
  const all = [...ranges, ...ids.map((first) => ({ first, count: 1 }))].sort((a, b) =>
    Number(a.first - b.first),
  );
  const overlaps = all.filter(({ first }, i) => i > 0 && first < all[i - 1].first + BigInt(all[i - 1].count));
  expect(overlaps.slice(0, 3).map(({ first }) => `${first}`)).toEqual([]);
  const endMs = Date.now();
  const strays = all
    .map(({ first }) => partsOf(first, 1n))
    .filter(({ worker, timeMs }) => worker !== 1 || timeMs < startMs - 1_000 || timeMs > endMs + 2_000);
  expect(strays.slice(0, 3)).toEqual([]);
  const isFallback = async (id: bigint) =>
    (await stubs[0].call('Decode', { keyspace: 'scarce', id: `${id}` })).fallback;
  expect([await isFallback(ids[0]), await isFallback(held)]).toEqual([true, false]);
  await eventually(async () => expect(await Promise.all((await windows()).map(below))).toEqual([[]]));

  await holder.stop();
  await eventually(async () => {
    const latest = await Promise.all(stubs.map((stub) => stub.next('scarce')));
    expect(latest.map(([id]) => partsOf(id, 1n).worker).sort()).toEqual([0, 1]);
  });
});
