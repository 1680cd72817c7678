import pino from 'pino';
import { IdmintClient } from '../../dist/client';
import { ZooKeeperStore } from '../../dist/store/zookeeper/zookeeper-store';
import { formed, type NodeProcess, startCluster } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { delay, eventually } from '../support/wait';
import { ascending, counting, repeatsIn, stubsOf } from './helpers';

let nodes: NodeProcess[];
let connectString: string;

beforeAll(async () => {
  ({ nodes, connectString } = await startCluster({ args: ['--session-timeout', '2'] }));
});
afterAll(cleanUp);

async function writesOf(keyspace) {
  const store = await ZooKeeperStore.connect({
    connectString,
    sessionTimeoutMs: 10_000,
    log: pino({ enabled: false }),
  });
  onCleanUp(() => store.close());
  return (await store.read(`/counters/${keyspace}`)).version;
}

/** Callers on every node and in the client, each of whom knows the highest ID returned before its call began. */
function startCallers(keyspace) {
  const client = new IdmintClient({ servers: nodes.map(({ address }) => address) });
  onCleanUp(() => client.close());
  const sources = [
    ...stubsOf(nodes).map((stub) => async () => (await stub.next(keyspace))[0]),
    () => client.next(keyspace),
  ];
  const seen = { ids: [], outOfOrder: [], errors: [] };
  const answers = sources.map(() => 0);
  let highest = 0n;
  let running = true;
  const call = async (source) => {
    while (running) {
      const floor = highest;
      try {
        const id = await sources[source]();
        if (id <= floor) seen.outOfOrder.push(`${id} after ${floor}`);
        if (id > highest) highest = id;
        seen.ids.push(id);
        answers[source]++;
      } catch (error) {
        seen.errors.push(error.message);
        await delay(20);
      }
    }
  };
  const callers = [...sources.keys()].flatMap((source) => [call(source), call(source), call(source)]);
  return {
    /** Resolves once each source but one has given more answers. */
    progress(except?) {
      const goals = answers.map((count) => count + 30);
      return eventually(() => goals.every((goal, i) => i === except || answers[i] >= goal), {
        timeoutMs: 40_000,
      });
    },
    async stop() {
      running = false;
      await Promise.all(callers);
      return seen;
    },
  };
}

test('without faults there are no gaps, and waiting callers share a write', async () => {
  await nodes[0].create('gapless', { kind: 'sequence', strict: true });
  const callers = startCallers('gapless');
  for (let round = 0; round < 3; round++) await callers.progress();
  const { ids, ...wrong } = await callers.stop();
  expect(wrong).toEqual({ outOfOrder: [], errors: [] });
  expect(ascending(ids)).toEqual(counting(1n, ids.length));
  expect(await writesOf('gapless')).toBeLessThan(ids.length * 0.8);
});

test('a strict code counts in the order of the calls, whichever node is asked', async () => {
  await nodes[0].create('receipts', { kind: 'code', template: 'R-{counter:3}', strict: true, spread: 'all' });
  const stubs = stubsOf(nodes);
  const codes = [];
  for (const stub of [...stubs, ...stubs]) codes.push(...(await stub.texts('receipts')));
  expect(codes).toEqual(['R-001', 'R-002', 'R-003', 'R-004', 'R-005', 'R-006']);
});

test('every call is higher than all that returned before it, while each node in turn is paused', async () => {
  await nodes[0].create('ledger', { kind: 'sequence', strict: true });
  const callers = startCallers('ledger');
  for (const [i, node] of nodes.entries()) {
    await callers.progress();
    node.pause();
    await formed(nodes.filter((other) => other !== node));
    await callers.progress(i);
    node.resume();
    await formed(nodes);
  }
  await callers.progress();
  const { ids, outOfOrder } = await callers.stop();
  expect(outOfOrder).toEqual([]);
  expect(repeatsIn(ids)).toBe(0);
}, 180_000);
