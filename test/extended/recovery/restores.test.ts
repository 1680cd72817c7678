import { IdmintClient } from '../../../dist/client';
import { backUp, errorOf, restoreWithoutWaiting } from '../../recovery/commands';
import { COUNTED, Ledger, MARGIN } from '../../recovery/ledger';
import { usedCluster } from '../../recovery/used-cluster';
import { idmintOk, startCluster, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp } from '../../support/process';
import { plainStub } from '../../support/stub';

jest.setTimeout(180_000);
afterAll(cleanUp);

/** A cluster that has gone on issuing after a backup and a copy of ZooKeeper's data were made. */
async function busyCluster() {
  const cluster = await usedCluster();
  const { zookeeper, nodes, ledger } = cluster;
  const file = await backUp(nodes[0]);
  const copy = zookeeper.copyData();
  for (const count of [50_000, 100_000]) await ledger.draw(nodes, ['everywhere'], count);
  await ledger.draw(nodes, COUNTED, 2_000);
  return { ...cluster, file, copy };
}

test.concurrent('a wiped ZooKeeper stops running and restarted nodes until a backup is restored', async () => {
  const { nodes, ledger, file, wipe, at } = await busyCluster();
  const [running, restarted] = nodes;
  const client = new IdmintClient({ servers: running.address, timeoutMs: 30_000 });
  onCleanUp(() => client.close());
  const before = await client.next('ledger');
  await restarted.kill();
  await wipe();

  await ledger.expectFrozen([running], /the store holds none; .*idmint recover/);
  expect(await errorOf('restore', ...at, '--margin', MARGIN)).toMatch(/needs a backup FILE/);

  expect(await idmintOk(['restore', file, ...at, '--margin', MARGIN])).toMatch(/12 keyspaces.* 8 counters/);
  await restarted.start();
  await ledger.drawWhenServing(nodes);
  expect(await client.next('ledger')).toBeGreaterThan(before);
});

test.concurrent('a cluster made anew after a wipe gets no IDs from the old nodes until it has their backup', async () => {
  const { nodes, ledger, file, wipe, at } = await busyCluster();
  const [running, restarted] = nodes;
  await restarted.stop();
  await wipe();
  const { clusterId } = JSON.parse(await idmintOk(['init', ...at, '--json']));
  const stranger = new RegExp(`the store holds the cluster ${clusterId}`);

  await ledger.expectFrozen([running, await restarted.start()], stranger);

  await idmintOk(['restore', file, ...at, '--margin', MARGIN]);
  await ledger.drawWhenServing(nodes);
});

test.concurrent('an older copy under running nodes freezes even a node that remembers nothing, and restore thaws all', async () => {
  const { nodes, ledger, connectString, copy, goBackTo, at } = await busyCluster();
  const lost = /lost confirmed writes \(the last writes of node-. are gone\); .*idmint recover/;
  await goBackTo(copy);

  await ledger.expectFrozen(nodes, lost);
  const all = [...nodes, await startNode({ zookeeper: connectString })];
  await ledger.expectFrozen(all, lost);
  expect((await all[2].status()).problems.join()).toMatch(lost);
  expect(await errorOf('backup', '--server', nodes[0].address, '--timeout', '2')).toMatch(lost);

  await idmintOk(['restore', ...at, '--margin', MARGIN]);
  await ledger.drawWhenServing(all);
});

test.concurrent('restarted nodes notice an older copy, a margin that is too small, and a copy from before a restore', async () => {
  const { zookeeper, nodes, ledger, copy, goBackTo, at } = await busyCluster();
  const whileStopped = async (action: () => Promise<void>) => {
    await Promise.all(nodes.map((node) => node.stop()));
    await action();
    await Promise.all(nodes.map((node) => node.start()));
  };

  await whileStopped(() => goBackTo(copy));
  await ledger.expectFrozen(nodes, /the last writes of node-. are gone/);

  await restoreWithoutWaiting([...at, '--margin', '10']);
  await ledger.expectFrozen(nodes, /margin of the last restore was at least \d+ too small for \/counters\//);

  await restoreWithoutWaiting([...at, '--margin', MARGIN]);
  await ledger.drawWhenServing(nodes, COUNTED);
  const restored = zookeeper.copyData();

  await restoreWithoutWaiting([...at, '--margin', '0']);
  await ledger.drawWhenServing(nodes, COUNTED);
  await goBackTo(restored);
  await ledger.expectFrozen(nodes, /it is from before the last recovery or restore/);
});

test.concurrent('after a restore no timestamp is as early as any that a fast clock may have issued', async () => {
  const { connectString, nodes } = await startCluster({ size: 1 });
  await nodes[0].stop();
  const beforeMs = Date.now();
  await restoreWithoutWaiting(['--zookeeper', connectString, '--margin', '0']);
  const stub = plainStub((await nodes[0].start()).address);
  const ledger = new Ledger();
  await ledger.drawWhenServing(nodes, ['default']);
  const { time } = await stub.call('Decode', { keyspace: 'default', id: ledger.issued.get('default')?.[0] });
  expect(Date.parse(time)).toBeGreaterThan(beforeMs + 12_000);
});
