import { once } from 'node:events';
import { Agent } from 'node:http';
import { connect } from 'node:net';
import { AdminClient } from '../../../dist/client/admin-client';
import { clientOf } from '../../client/support';
import { httpCall, outcomeOf, SERVED } from '../../server/fixtures';
import { DEPLOYED_HEAP, memoryOf, memoryProbe } from '../../support/memory';
import { formed, type NodeProcess, ownerOf, startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { plainStub } from '../../support/stub';
import { eventually } from '../../support/wait';
import type { ZooKeeper } from '../../support/zookeeper';

const TEMPLATE = `ORDER-{shard:4}-{counter:12}-${'x'.repeat(20)}`;
/** The manifests allow 768 MiB. */
const MOST_RESIDENT_MIB = 600;
const times = <T>(count: number, make: (i: number) => T) => Array.from({ length: count }, (_, i) => make(i));

let nodes: NodeProcess[];
let zookeeper: ZooKeeper;
beforeAll(async () => {
  ({ nodes, zookeeper } = await startCluster({ env: memoryProbe(DEPLOYED_HEAP) }));
});
afterAll(cleanUp);

async function newKeyspace(name: string, strict = false) {
  await nodes[0].create(name, { kind: 'code', template: TEMPLATE, strict });
  const owner = await ownerOf(nodes, name);
  return { owner, other: nodes.find((node) => node !== owner) };
}

/** Every node still serves, and none has come near its memory limit. */
async function expectAllWell() {
  for (const node of nodes) {
    expect(await plainStub(node.address).next('default')).toHaveLength(1);
    expect((await memoryOf(node)).peakMiB).toBeLessThan(MOST_RESIDENT_MIB);
  }
}

test('30 clients that each make 1,000 calls for 500 strict codes at once are all served, with no gap', async () => {
  const { owner } = await newKeyspace('many-clients', true);
  let served = 0;
  const load = Promise.all(
    times(30, () => clientOf(owner, { timeoutMs: 150_000 })).flatMap((client) =>
      times(1_000, (shardKey) =>
        client.nextManyText('many-clients', 500, { shardKey }).then(({ length }) => (served += length)),
      ),
    ),
  );
  const bystander = plainStub(owner.address, { timeoutMs: 150_000 });
  while (served === 0) await Promise.race([load, bystander.next('default')]);
  // Another connection takes its turn among the 30, not behind all their calls.
  expect(await bystander.texts('many-clients', 500, 1)).toHaveLength(500);
  expect(served).toBeLessThan(7_500_000);
  await load;
  expect(await bystander.texts('many-clients', 1, 1)).toEqual([expect.stringContaining('-000015000501-')]);
  await expectAllWell();
}, 180_000);

test.each(['owner', 'other'])(
  '100 streams of 800 such requests on one connection to the %s are served in turn',
  async (role) => {
    const keyspace = `many-streams-${role}`;
    const node = (await newKeyspace(keyspace))[role];
    const stub = plainStub(node.address);
    const streams = times(100, () => stub.stream().on('error', () => {}));
    for (const stream of streams)
      for (let i = 0; i < 800; i++) stream.write({ keyspace, count: 500, shardKey: i });
    // Nothing is read until the node has all that it will take.
    await Promise.all(streams.map((stream) => once(stream, 'readable')));
    await expectAllWell();
    const outcomes = new Set();
    for (const stream of streams) {
      let left = 20;
      for await (const { textIds, refusal } of stream.iterator({ destroyOnReturn: false })) {
        outcomes.add(refusal?.reason ?? textIds.length);
        if (--left === 0) break;
      }
      stream.cancel();
    }
    expect([...outcomes]).toEqual([500]);
    await expectAllWell();
  },
  120_000,
);

test('thousands of unary and HTTP calls for 500 codes at once are served or told to come back', async () => {
  const { other } = await newKeyspace('many-calls');
  const agent = new Agent({ keepAlive: true });
  const path = '/v1/keyspaces/many-calls/ids?count=500&shard_key=1';
  const outcomes = await Promise.all([
    ...times(5, () => plainStub(other.address, { timeoutMs: 100_000 })).flatMap((stub) =>
      times(1_000, (i) => outcomeOf(stub.texts('many-calls', 500, i))),
    ),
    ...times(
      300,
      async () =>
        JSON.parse((await httpCall(other, path, { method: 'POST', agent })).body).error?.reason ?? SERVED,
    ),
  ]);
  agent.destroy();
  expect(outcomes.filter((outcome) => outcome !== SERVED && outcome !== 'BUSY')).toEqual([]);
  expect(outcomes).toContain(SERVED);
  await expectAllWell();
}, 120_000);

test('a connection with more streams than may wait to be read has the rest ended with BUSY', async () => {
  await nodes[0].create('strict', { kind: 'sequence', strict: true, spread: 'all' });
  const stub = plainStub(nodes[0].address);
  await stub.next('strict');
  // Four such requests fill a stream, and none is answered while the store is silent.
  const request = { keyspace: 'strict', count: 100_000, form: 'FORM_COMPACT' };
  zookeeper.pause();
  const outcomes = await Promise.all(
    times(140, () => {
      const stream = stub.stream();
      for (let i = 0; i < 5; i++) stream.write(request);
      return outcomeOf(stream.end().toArray());
    }),
  );
  zookeeper.resume();
  expect(outcomes.filter((outcome) => outcome === SERVED)).toHaveLength(128);
  expect(outcomes.filter((outcome) => outcome === 'BUSY')).toHaveLength(12);
  // The pause cost the nodes their sessions, and the next test writes to the store.
  await formed(nodes);
  await expectAllWell();
});

test('hundreds of backups, lists and statuses of 5,000 keyspaces at once are served in turn', async () => {
  const [node] = nodes;
  await node.admin.call('ApplyKeyspaces', {
    specs: times(5_000, (i) => ({ name: `tenant-${i}`, kind: 'uuid' })),
  });
  const impatient = new AdminClient({ servers: node.address }, 4_000);
  const calls = times(100, () => [
    impatient.collect('Backup'),
    impatient.collect('ListKeyspaces'),
    impatient.call('GetStatus', {}),
  ]);
  expect(await Promise.all(calls.flat().map(outcomeOf))).toContain(SERVED);
  await expectAllWell();
});

test('connections that pipeline more HTTP requests than there is room for are closed', async () => {
  const { owner } = await newKeyspace('pipelined');
  const request =
    'POST /v1/keyspaces/pipelined/ids?count=500&shard_key=1 HTTP/1.1\r\nHost: localhost\r\n\r\n';
  const sockets = times(200, () =>
    connect(owner.httpPort, '127.0.0.1')
      .on('error', () => {})
      .resume(),
  );
  for (const socket of sockets) socket.write(request.repeat(1_000));
  await eventually(() => sockets.filter(({ closed }) => closed).length >= 180, { timeoutMs: 40_000 });
  for (const socket of sockets) socket.destroy();
  await expectAllWell();
  expect(await plainStub(owner.address).texts('pipelined', 50_000, 1)).toHaveLength(50_000);
});
