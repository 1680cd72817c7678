import { steppableClock } from '../support/fake-time';
import { formed, type NodeProcess, startNode } from '../support/nodes';
import { plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import { clusterPerTest, ONE_WORKER, partsOf, SEQUENCE, startBehindProxy } from './fixtures';
import { descentsIn, Load } from './load';

const DAY_MS = 86_400_000;
const YEARS_MS = 5 * 365 * DAY_MS;
const FALLBACK_WORKER = 1023;

const startCluster = clusterPerTest();

/** Takes an ID, checks that it bears the true time, and gives its worker ID. */
async function workerOfTimelyId(node: NodeProcess) {
  const startMs = Date.now();
  const [id] = await plainStub(node.address).next('default');
  expect(partsOf(id).timeMs).toBeGreaterThan(startMs - 4_000);
  expect(partsOf(id).timeMs).toBeLessThan(Date.now() + 2_000);
  return partsOf(id).worker;
}

test.each(['in a cluster', 'standalone'])(
  'a node that is killed and starts with its clock 2 s back repeats nothing, %s',
  async (mode) => {
    const clock = steppableClock();
    const zookeeper = mode === 'standalone' ? undefined : (await startCluster(0)).connectString;
    const node = await startNode({ zookeeper, env: clock.env });
    await node.create('scarce', ONE_WORKER);
    await node.create('orders', SEQUENCE);
    const load = new Load([node], ['default', 'scarce', 'orders'], 500);
    await load.served([node]);
    await node.kill();
    const before = load.ids('scarce');

    clock.setOffset(-2_000);
    await node.start();
    await load.served([node]);
    await load.stop();
    expect(load.duplicates()).toEqual([]);
    // Distinct IDs could be luck. These show that no tick of a worker ID was entered again.
    const lastMs = partsOf(before[before.length - 1], 1n).timeMs;
    const after = load.ids('scarce').slice(before.length);
    expect(
      after.map((id) => partsOf(id, 1n)).find(({ worker, timeMs }) => worker === 0 && timeMs < lastMs),
    ).toBeUndefined();
    expect(descentsIn(load.ids('orders'))).toEqual([]);
  },
);

test('steps of the clock under load, back or years ahead, cost no error, wait, order or true time', async () => {
  const clock = steppableClock();
  const { node, proxy } = await startBehindProxy(await startCluster(0), { env: clock.env });
  const load = new Load([node], ['default']);
  const worker = await workerOfTimelyId(node);
  // A node that waited for its clock would never get through the step of a day.
  for (const offsetMs of [-300, -DAY_MS, YEARS_MS, 0]) {
    clock.setOffset(offsetMs);
    await load.served([node]);
    // A new session compares clocks at once, not at the next renewal.
    const { accepted } = proxy;
    proxy.cut();
    await eventually(() => proxy.accepted > accepted);
    await formed([node]);
    await load.served([node]);
    expect(await workerOfTimelyId(node)).toBe(worker);
  }
  await load.stop();
  expect(load.failures()).toEqual([]);
  expect(descentsIn(load.ids('default'))).toEqual([]);
});

test.each([
  ['fast', YEARS_MS],
  ['slow', -YEARS_MS],
])(
  'a node that starts years %s issues true times, and claims a worker ID once corrected',
  async (_, offsetMs) => {
    const clock = steppableClock(offsetMs);
    const node = await startNode({ zookeeper: (await startCluster(0)).connectString, env: clock.env });
    expect(await workerOfTimelyId(node)).toBe(FALLBACK_WORKER);
    expect((await node.status()).problems).toContainEqual(expect.stringContaining('clock'));

    clock.setOffset(0);
    await eventually(async () => (await workerOfTimelyId(node)) !== FALLBACK_WORKER, { intervalMs: 100 });
    await node.kill();
    await node.start();
    expect(await workerOfTimelyId(node)).not.toBe(FALLBACK_WORKER);
  },
);

test('a standalone server that ran years fast starts again, and issues true times', async () => {
  const clock = steppableClock(YEARS_MS);
  const node = await startNode({ env: clock.env });
  await plainStub(node.address).next('default');
  await node.stop();
  clock.setOffset(0);
  await node.start();
  expect(await workerOfTimelyId(node)).not.toBe(FALLBACK_WORKER);
});

test('a time field that runs out is refused if past, warned of if near, and never gives a negative ID', async () => {
  const clock = steppableClock();
  const node = await startNode({ env: clock.env });
  const endingAt = (endMs: number) => ({
    kind: 'snowflake',
    layout: 'time:40,worker:11,sequence:12',
    epoch: `${endMs - 2 ** 40}`,
  });
  await expect(node.create('over', endingAt(Date.now()))).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });

  const endMs = Date.now() + 20 * DAY_MS;
  await node.create('ending', endingAt(endMs));
  expect((await node.status()).problems).toEqual([expect.stringMatching(/"ending" runs out/)]);
  const ids = await plainStub(node.address).next('ending');

  await node.stop();
  clock.setOffset(endMs - Date.now() - 1_500);
  await node.start();
  const stub = plainStub(node.address);
  const takeToTheEnd = async () => {
    for (let i = 0; i < 100_000; i++) ids.push(...(await stub.next('ending', 10)));
  };
  expect(await refusalOf(takeToTheEnd())).toMatchObject({ code: 'OUT_OF_RANGE' });
  expect(descentsIn([0n, ...ids])).toEqual([]);
  expect(await stub.next('default')).toHaveLength(1);
});

test.each([
  ['slow', -3 * DAY_MS],
  ['fast', 3 * DAY_MS],
])(
  'a standalone server that starts three days %s follows its clock once that is corrected',
  async (_, offsetMs) => {
    const clock = steppableClock(offsetMs);
    const node = await startNode({ env: clock.env });
    await node.create('invoices', { kind: 'code', template: '{time:yyyy-MM-dd}/{counter:6}' });
    await node.create('orders', { kind: 'code', template: '{time:yyyy-MM-dd HHmmss}/{infix:1}{serial:6}' });
    const stub = plainStub(node.address);
    await node.create('uuids', { kind: 'uuid' });
    const codes: string[] = [];
    const expectDatesOf = async (errorMs: number) => {
      const drawn = [...(await stub.texts('invoices')), ...(await stub.texts('orders'))];
      codes.push(...drawn);
      const date = new Date(Date.now() + errorMs).toISOString().slice(0, 10);
      const { time } = await stub.call('Decode', { keyspace: 'uuids', id: (await stub.texts('uuids'))[0] });
      expect([...drawn, time].map((text) => text.slice(0, 10))).toEqual([date, date, date]);
    };
    await eventually(() => expectDatesOf(offsetMs));
    const load = new Load([node], ['default']);

    clock.setOffset(0);
    await eventually(() => expectDatesOf(0));
    expect(await eventually(() => workerOfTimelyId(node))).not.toBe(FALLBACK_WORKER);
    expect((await node.status()).problems).toEqual([]);
    // Back to the days that it has used before.
    clock.setOffset(offsetMs);
    await eventually(() => expectDatesOf(offsetMs));
    await load.stop();
    expect([load.failures(), load.duplicates()]).toEqual([[], []]);
    expect(new Set(codes).size).toBe(codes.length);
  },
);
