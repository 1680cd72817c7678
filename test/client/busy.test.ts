import { type NodeProcess, newNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { eventually } from '../support/wait';
import { clientOf, proxyTo } from './support';

let node: NodeProcess;
let proxy: Awaited<ReturnType<typeof proxyTo>>;

beforeEach(async () => {
  node = await newNode();
  proxy = await proxyTo(node.port);
  node.options.args = ['--advertise', proxy.address];
  await node.start();
});
afterEach(cleanUp);

/** 100 callers, each calling again at once. */
function hammer(keyspace: string) {
  const client = clientOf(proxy);
  const ids: bigint[] = [];
  let running = true;
  const callers = Promise.all(
    Array.from({ length: 100 }, async () => {
      while (running) ids.push(await client.next(keyspace));
    }),
  );
  return {
    ids,
    async stopAfter(count: number) {
      const target = ids.length + count;
      await Promise.race([callers, eventually(() => ids.length >= target, { timeoutMs: 40_000 })]);
      running = false;
      await callers;
    },
  };
}

test('sustained load takes a second connection, and losing both costs no error and repeats nothing', async () => {
  await node.create('plain', { kind: 'sequence' });
  const load = hammer('plain');
  await eventually(() => proxy.connections === 2 && load.ids.length > 30_000, { timeoutMs: 40_000 });
  proxy.cut();
  await load.stopAfter(30_000);
  expect(new Set(load.ids).size).toBe(load.ids.length);
});

test('the callers of a strict keyspace stay on one connection, and get their IDs in order', async () => {
  await node.create('ordered', { kind: 'sequence', strict: true });
  const load = hammer('ordered');
  await load.stopAfter(20_000);
  expect(proxy.connections).toBe(1);
  expect(load.ids.findIndex((id, i) => i > 0 && id <= load.ids[i - 1])).toBe(-1);
});
