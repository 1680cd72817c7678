import { systemClock, systemRandom } from '../../../src/base/environment';
import { Attendance, MAX_MISSING, MISSING_FOR_MS } from '../../../src/cluster/attendance';
import { MemoryStore } from '../../../src/store/embedded/memory-store';
import { PATHS } from '../../../src/store/paths';
import { putEmpty } from '../../../src/store/records';

const ignore = () => {};
const env = { clock: systemClock, random: systemRandom, log: { debug: ignore, warn: ignore } };

/** Members that share one store and one list of who is live. Nothing runs until a test asks for it. */
async function newCluster() {
  const store = new MemoryStore(systemClock);
  store.watch = ignore;
  await store.createRoot();
  await store.commit([putEmpty(PATHS.clusters), putEmpty(PATHS.cluster('c'))]);
  const world = { nowMs: 0, frozen: undefined as string | undefined };
  const ring = { members: [] as { name: string; reads?: number }[] };
  const kill = (name: string) => {
    ring.members = ring.members.filter((member) => member.name !== name);
  };
  async function join(name: string) {
    const self = { name, address: `${name}:7070`, reads: 2 };
    ring.members.push(self);
    const attendance = new Attendance({
      env,
      store,
      time: { safeMs: () => world.nowMs },
      fence: { currentPermit: () => !world.frozen, cluster: { clusterId: 'c' }, refuseIfFrozen: ignore },
      membership: {
        self,
        ring,
        onChange: ignore,
        isSelf: (member) => member === self,
        refreshing: { run: ignore },
      },
    } as never);
    const missing = () =>
      attendance.checking.run().then(() => attendance.missing().map((member) => member.name));
    await missing();
    return { attendance, missing };
  }
  return { store, world, ring, join, kill, records: async () => (await store.list(PATHS.attendance)).length };
}

test('a missing member is forgotten a day after it vanished, however long it had run', async () => {
  const { world, join, kill, records } = await newCluster();
  const a = await join('a');
  await join('b');
  world.nowMs += 5 * MISSING_FOR_MS;
  kill('b');
  expect(await a.missing()).toEqual(['b']);
  world.nowMs += MISSING_FOR_MS - 1;
  expect(await a.missing()).toEqual(['b']);
  world.nowMs += 1;
  expect([await a.missing(), await records()]).toEqual([[], 1]);
});

test('a member that returns and vanishes again is missing since the second time', async () => {
  const { world, join, kill } = await newCluster();
  const a = await join('a');
  for (const nowMs of [1_000, 9_000]) {
    await join('b');
    world.nowMs = nowMs;
    kill('b');
    await a.missing();
  }
  expect(a.attendance.missing()).toEqual([{ name: 'b', address: 'b:7070', missingSinceMs: 9_000 }]);
});

test('nodes that crash under ever new names leave a bounded number of records, the newest', async () => {
  const { world, join, kill, records } = await newCluster();
  const a = await join('a');
  for (let i = 0; i < MAX_MISSING + 3; i++) {
    world.nowMs++;
    await join(`pod/${i}`);
    kill(`pod/${i}`);
  }
  world.nowMs++;
  const missing = await a.missing();
  expect([missing.length, await records()]).toEqual([MAX_MISSING, MAX_MISSING + 1]);
  expect([missing.includes('pod/2'), missing.includes('pod/3')]).toEqual([false, true]);
});

test('a member that returns as 0.1.0 and then stops is not missing', async () => {
  const { ring, join, kill } = await newCluster();
  const a = await join('a');
  await join('b');
  kill('b');
  ring.members.push({ name: 'b' });
  await a.missing();
  kill('b');
  expect(await a.missing()).toEqual([]);
});

test("nothing is written by a frozen node, or to another cluster's store", async () => {
  const { store, world, join } = await newCluster();
  world.frozen = 'the store has lost writes';
  await join('a');
  world.frozen = undefined;
  await store.commit([{ type: 'remove', path: PATHS.cluster('c') }]);
  await expect(join('b')).rejects.toMatchObject({ failure: 'missing' });
  expect(await store.read(PATHS.attendance)).toBeUndefined();
});
