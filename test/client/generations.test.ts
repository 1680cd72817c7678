import { once } from 'node:events';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { clusterRecord, readCluster } from '../../dist/marks/cluster-record';
import { IdService } from '../../dist/protocol/id-service';
import { PATHS } from '../../dist/store/paths';
import { put } from '../../dist/store/records';
import { backUp, restoreWithoutWaiting } from '../recovery/commands';
import { directStore } from '../support/direct-store';
import { type NodeProcess, newNode, startCluster, startNode } from '../support/nodes';
import { freePort } from '../support/ports';
import { cleanUp, onCleanUp } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import { clientOf, failureOf, proxyTo } from './support';

afterAll(cleanUp);

async function generationOf(node: NodeProcess) {
  const call = plainStub(node.address).raw.Discover({ keyspace: 'default' }, () => {});
  const [headers] = await once(call, 'metadata');
  return Number(headers.get('idmint-generation')[0]);
}

describe('after a move by backup and restore, with the old server still running', () => {
  const MARGIN = 1_000_000n;
  let old: NodeProcess;
  let moved: NodeProcess;
  const fromMoved = (id: bigint) => id > MARGIN;

  // The advertised addresses lead nowhere, so that the tests decide which server a client reaches.
  beforeAll(async () => {
    const nowhere = await proxyTo(await freePort());
    nowhere.refuse();
    const args = ['--advertise', nowhere.address];
    [old, moved] = await Promise.all([startNode({ args }), newNode({ args })]);
    await old.create('orders', { kind: 'sequence' });
    await restoreWithoutWaiting([
      await backUp(old),
      '--data-dir',
      moved.options.dataDir,
      '--margin',
      `${MARGIN}`,
    ]);
    await moved.start();
  });

  test('a client that has used the new server takes nothing from the old one, and goes on with the new', async () => {
    const toMoved = await proxyTo(moved.port);
    const client = clientOf([toMoved, old]);
    const first = await client.next('orders');
    expect(fromMoved(first)).toBe(true);
    toMoved.refuse();
    for (const call of [client.next, client.current]) {
      await eventually(async () =>
        expect(await failureOf(call.call(client, 'orders', { timeoutMs: 150 }))).toMatchObject({
          cause: { code: 'UNAVAILABLE', reason: 'WRONG_CLUSTER' },
        }),
      );
    }
    toMoved.release();
    expect(await client.next('orders')).toBe(first + 1n);
  });

  test('an answer that the old server owed on an open stream is refused, and asked for again', async () => {
    const [advertised, toMoved] = await Promise.all([proxyTo(old.port), proxyTo(moved.port)]);
    const client = clientOf([advertised, toMoved]);
    await client.next('orders');
    const { router } = client as never as { router: { seeds: { ping(): Promise<unknown> }[] } };
    advertised.hold();
    const owed = client.next('orders');
    // The client meets the new server while the old one has a call, as it does when it probes a member.
    await router.seeds[1].ping();
    advertised.release();
    expect(fromMoved(await owed)).toBe(true);
  });

  test('a buffer drops the IDs of the old server once its client has met the new one', async () => {
    const balancer = await proxyTo(old.port);
    const client = clientOf(balancer);
    const buffer = await client.buffer('orders');
    expect(fromMoved(buffer.take())).toBe(false);
    balancer.targetPort = moved.port;
    balancer.cut();
    await client.next('orders');
    expect(fromMoved(await buffer.next())).toBe(true);
  });

  test('a plain stub reads the generation from the headers, and can insist on it', async () => {
    const generation = await generationOf(moved);
    expect(generation).toBeGreaterThan(await generationOf(old));
    const next = (node: NodeProcess, text: string) =>
      plainStub(node.address, { headers: { 'idmint-generation': text } }).next('orders');
    expect(await next(moved, `${generation}`)).toHaveLength(1);
    expect(await refusalOf(next(old, `${generation}`))).toMatchObject({ reason: 'WRONG_CLUSTER' });
    expect(await refusalOf(next(moved, 'newest'))).toMatchObject({ reason: 'INVALID_REQUEST' });
  });

  test('a node that tells no generation is still used', async () => {
    const silent = new Server();
    onCleanUp(() => silent.forceShutdown());
    const { topology } = await plainStub(moved.address).call('Discover', { keyspace: 'orders' });
    silent.addService(IdService.service, {
      Exchange: (stream) => stream.on('data', () => stream.write({ topology })),
      Current: (_, reply) => reply(null, { id: '7' }),
    });
    const port = await new Promise<number>((resolve) =>
      silent.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
    );
    const balancer = await proxyTo(moved.port);
    const client = clientOf(balancer);
    await client.next('orders');
    balancer.targetPort = port;
    balancer.cut();
    expect(await client.current('orders')).toBe('7');
  });
});

test('when the generation of a running node rises, a busy client goes on with no error and learns of it', async () => {
  const { nodes, connectString } = await startCluster({ size: 1 });
  const [node] = nodes;
  await node.create('orders', { kind: 'sequence', max: '1000000' });
  const client = clientOf(node);
  const buffer = await client.buffer('default', { maxAgeMs: 600_000 });
  const discard = jest.spyOn(buffer, 'discard');
  // This looks the route up now, so that no later look-up tells the generation in the stream's place.
  const ids = [BigInt(await client.nextNumber('orders'))];

  const store = await directStore(connectString);
  const { clusterId, record, version } = await readCluster(store);
  await store.commit([put(clusterRecord, PATHS.cluster(clusterId), { ...record, generation: 2 }, version)]);
  // The client's stream stays open meanwhile, because it never waits long for a call.
  await eventually(async () => ids.push(await client.next('orders')) && (await generationOf(node)) === 2);
  ids.push(await client.next('orders'));

  expect(discard).toHaveBeenCalledTimes(1);
  expect(new Set(ids).size).toBe(ids.length);
});
