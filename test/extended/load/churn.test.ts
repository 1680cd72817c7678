import { BatchCursor } from '../../../dist/base/batch';
import { systemClock, systemRandom } from '../../../dist/base/environment';
import { IdNode } from '../../../dist/node/id-node';
import { ZooKeeperStore } from '../../../dist/store/zookeeper/zookeeper-store';
import { clusterPerTest, openStore, partsOf, SEQUENCE, silentLog } from '../../cluster/fixtures';
import { repeatsIn } from '../../cluster/load';
import { onCleanUp } from '../../support/process';
import { eventually } from '../../support/wait';

const RESTARTS = 3_000;
const AT_ONCE = 4;
const KILL_EVERY = 5;

// What is tested is the recycling, and 30,000 syncs would take most of the time.
const startCluster = clusterPerTest({ config: { forceSync: 'no' } });

const unreachable = () => Promise.reject(new Error('pods have no listeners'));
const noPeers = { reachable: () => false, issue: unreachable, sync: unreachable };

/** A whole node but for its listeners, with a ZooKeeper session of its own. */
async function startPod(connectString: string, name: string) {
  const timers = new Set<() => void>();
  let alive = true;
  const after = (delayMs: number, action: () => void) => {
    const cancel = alive ? systemClock.after(delayMs, action) : () => {};
    timers.add(cancel);
    return cancel;
  };
  const env = { clock: { ...systemClock, after }, random: systemRandom, log: silentLog };
  const store = await ZooKeeperStore.connect({ connectString, sessionTimeoutMs: 30_000, log: silentLog });
  const kill = () => {
    alive = false;
    for (const cancel of timers) cancel();
    return store.close();
  };
  const node = await IdNode.create({ env, store, workerIds: 1, peers: () => noPeers });
  await node.start({ name, address: `${name}:7070`, weight: 0.1 });
  return {
    node,
    kill,
    next: async (keyspace: string) =>
      new BatchCursor(await node.minter.issue({ keyspace, count: 1 })).nextId(),
    async stop() {
      await node.leave();
      await node.stop();
      await kill();
    },
  };
}

test('3,000 pods with new names, stopped or killed, all serve, and share or lose no worker ID', async () => {
  const { connectString } = await startCluster(0);
  const veteran = await startPod(connectString, 'veteran');
  onCleanUp(veteran.kill);
  await veteran.node.admin.create({ name: 'orders', ...SEQUENCE });
  const snowflakes = [await veteran.next('default')];
  const orders: bigint[] = [];
  // Those of live pods, and of killed ones, whose horizons lie 17 minutes ahead.
  const taken = new Set([partsOf(snowflakes[0]).worker]);

  let started = 0;
  const redeploy = async () => {
    while (started < RESTARTS) {
      const number = ++started;
      const pod = await startPod(connectString, `pod-${number}`);
      const id = await pod.next('default');
      const { worker } = partsOf(id);
      expect({ number, shared: taken.has(worker), fallback: worker === 1023 }).toEqual({
        number,
        shared: false,
        fallback: false,
      });
      taken.add(worker);
      snowflakes.push(id, await veteran.next('default'));
      orders.push(await pod.next('orders'));
      if (number % KILL_EVERY === 0) {
        await pod.kill();
      } else {
        taken.delete(worker);
        await pod.stop();
      }
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, redeploy));

  expect(orders.length).toBe(RESTARTS);
  expect([...repeatsIn(snowflakes), ...repeatsIn(orders)]).toEqual([]);
  const [pool] = veteran.node.generators.pools();
  await eventually(async () => expect(await pool.countFree()).toBe(1023 - 1 - RESTARTS / KILL_EVERY));
  await eventually(() => expect(veteran.node.membership.processes()).toHaveLength(1));
}, 600_000);

test("killed pods' worker IDs come back once their horizons have passed", async () => {
  const { connectString } = await startCluster(0);
  for (let number = 0; number < 3; number++) {
    const pod = await startPod(connectString, `pod-${number}`);
    if (number === 0)
      await pod.node.admin.create({ name: 'few', kind: 'snowflake', layout: 'time:41,worker:2,sequence:12' });
    await pod.next('few');
    await pod.kill();
  }
  const pods = await Promise.all(['x', 'y', 'z'].map((name) => startPod(connectString, name)));
  for (const { kill } of pods) onCleanUp(kill);
  await eventually(async () => {
    const ids = await Promise.all(pods.map((pod) => pod.next('few')));
    expect(ids.map((id) => partsOf(id, 2n).worker).sort()).toEqual([0, 1, 2]);
  });
});

test('50 pods that start at the same moment all join, with a worker ID each', async () => {
  const { connectString } = await startCluster(0);
  const starts = Array.from({ length: 50 }, (_, i) => startPod(connectString, `pod-${i}`));
  for (const start of await Promise.allSettled(starts))
    if (start.status === 'fulfilled') onCleanUp(start.value.kill);
  const pods = await Promise.all(starts);
  const workers = await Promise.all(pods.map(async (pod) => partsOf(await pod.next('default')).worker));
  expect(new Set(workers.filter((worker) => worker !== 1023)).size).toBe(50);
  await eventually(() => pods.every(({ node }) => node.membership.ring.members.length === 50));
});

test('a pod whose member record was deleted by hand registers again', async () => {
  const { connectString } = await startCluster(0);
  onCleanUp((await startPod(connectString, 'pod')).kill);
  const store = await openStore(connectString);
  const [record] = await store.list('/members');
  await store.commit([{ type: 'remove', path: `/members/${record}` }]);
  await eventually(async () => expect(await store.list('/members')).toHaveLength(1));
});
