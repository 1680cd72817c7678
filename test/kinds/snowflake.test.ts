import { Layout } from '../../dist/formats/layout';
import { type NodeProcess, startCluster, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { type PlainStub, plainStub, refusalOf } from '../support/stub';
import { delay, eventually } from '../support/wait';
import { cliError, cliJson, repeatsIn, stubsOf } from './helpers';

afterAll(cleanUp);

describe('on one node', () => {
  let node: NodeProcess;
  let stub: PlainStub;

  beforeAll(async () => {
    node = await startNode();
    stub = plainStub(node.address);
  });

  test('IDs that come a few milliseconds apart fill id % N evenly, for every N up to 1,024', async () => {
    const ids = [];
    while (ids.length < 1_000) {
      ids.push(...(await stub.next('default')));
      await delay(1);
    }
    const uneven = [];
    for (let shards = 2; shards <= 1_024; shards++) {
      const counts = Array(shards).fill(0);
      for (const id of ids) counts[Number(id % BigInt(shards))]++;
      const mean = ids.length / shards;
      const chiSquared = counts.reduce((sum, count) => sum + (count - mean) ** 2 / mean, 0);
      // Chance passes this less than once in a million runs; with sequences from 0, N = 2 gives 1,000.
      if (chiSquared > shards + 10 * Math.sqrt(2 * shards) + 20) uneven.push(shards);
    }
    expect(uneven).toEqual([]);
  });

  test.each([
    [{ epoch: '2999-01-01' }, 'is in the future'],
    [{ layout: 'time:28,worker:22,sequence:13', tick: '1s', epoch: '2016-05-20' }, 'ran out on 2024-11-20'],
    [{ layout: 'time:42,worker:10,sequence:12' }, 'has 64 bits'],
    [{ layout: 'twitter' }, 'needs --datacenter'],
    [{ layout: 'twitter', datacenter: -1 }, 'datacenter must be'],
  ])('%j is refused at creation', async (spec, cause) => {
    await expect(node.create('refused', { kind: 'snowflake', ...spec })).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining(cause),
    });
    expect(await refusalOf(stub.next('refused'))).toMatchObject({ code: 'NOT_FOUND' });
  });

  test('a time field that ends within weeks is a problem in the status', async () => {
    const endMs = Date.now() + 20 * 86_400_000;
    await node.create('ageing', {
      kind: 'snowflake',
      layout: 'time:40,worker:10,sequence:13',
      epoch: `${endMs - 2 ** 40}`,
    });
    expect((await node.status()).problems.join()).toContain('"ageing"');
    expect(await cliJson(node, 'keyspace', 'show', 'ageing')).toMatchObject({
      runsOut: new Date(endMs).toISOString(),
    });
  });

  test('when the time field ends, IDs stop just short of the sign bit', async () => {
    let attempts = 0;
    // A slow machine may miss the short life of one, and then gets a longer one.
    const [name, ids] = await eventually(async () => {
      const name = `ending-${++attempts}`;
      const epoch = `${Date.now() + 1_000 * attempts - 2 ** 40}`;
      await node.create(name, { kind: 'snowflake', layout: 'time:40,worker:10,sequence:13', epoch });
      return [name, await stub.next(name)] as const;
    });
    const refusal = await eventually(() => refusalOf(stub.next(name, 100).then((more) => ids.push(...more))));
    expect(refusal).toMatchObject({ code: 'OUT_OF_RANGE', reason: 'KEYSPACE_EXHAUSTED' });
    expect(ids.filter((id, i) => id < 2n ** 63n - 2n ** 40n || id <= ids[i - 1])).toEqual([]);
  });

  test('the bounds of a time span pick out the IDs issued in it', async () => {
    const ids = await stub.next('default', 20_000);
    const { time } = await stub.call('Decode', { keyspace: 'default', id: `${ids[10_000]}` });
    const { lowest, highest } = await cliJson(node, 'decode', '--from', time, '--to', time);
    const layout = new Layout({ layout: 'snowflake' });
    expect(ids.filter((id) => id >= BigInt(lowest) && id <= BigInt(highest))).toEqual(
      ids.filter((id) => layout.decode(id, 1_023).time === time),
    );
    await node.create('plain', { kind: 'sequence' });
    expect(await cliError(node, 'decode', '--keyspace', 'plain', '--from', time, '--to', time)).toContain(
      'Snowflake',
    );
  });

  test('keyspaces with one layout never collide with each other', async () => {
    await node.create('twin', { kind: 'snowflake', layout: 'time:41,worker:10,sequence:12' });
    const batches = await Promise.all(
      ['default', 'twin', 'default', 'twin'].map((name) => stub.next(name, 10_000)),
    );
    expect(repeatsIn(batches.flat())).toBe(0);
  });
});

describe('in two clusters', () => {
  let clusters: NodeProcess[][];

  beforeAll(async () => {
    const { zookeeper, nodes } = await startCluster({ size: 2 });
    clusters = [nodes, (await startCluster({ size: 2, zookeeper })).nodes];
  });

  test('only the datacenter keeps their IDs apart, and it does so for fallback IDs too', async () => {
    // One worker ID for two nodes, so that the other falls back; and a tick so long that both clusters use it.
    const layout = 'time:30,datacenter:2,worker:1,sequence:16';
    const spec = { kind: 'snowflake', layout, tick: '60s', epoch: `${Date.now() - 61_000}` };
    await Promise.all(clusters.map(([node], i) => node.create('events', { ...spec, datacenter: i + 1 })));
    const batches = await Promise.all(stubsOf(clusters.flat()).map((stub) => stub.next('events', 30_000)));
    const fallbackWorker = 1;
    const sources = batches.map(([id]) => new Layout(spec).decode(id, fallbackWorker));
    expect(sources.map(({ datacenter, fallback }) => `${datacenter} ${fallback}`).sort()).toEqual([
      '1 false',
      '1 true',
      '2 false',
      '2 true',
    ]);
    expect(repeatsIn(batches.flat())).toBe(0);
    for (const fallback of [false, true]) {
      const ids = batches.filter((_, i) => sources[i].fallback === fallback).flat();
      expect(repeatsIn(ids.map((id) => id & ~(3n << 17n)))).toBeGreaterThan(0);
    }
  });

  test('a worker field of 21 bits leaves no more in the store than one of 10', async () => {
    const [nodes] = clusters;
    await nodes[0].create('wide', {
      kind: 'snowflake',
      layout: 'time:29,worker:21,sequence:13',
      tick: '1s',
      epoch: `${Date.now() - 1e9}`,
    });
    const batches = await Promise.all(stubsOf(nodes).map((stub) => stub.next('wide', 5_000)));
    expect(repeatsIn(batches.flat())).toBe(0);
    expect((await nodes[1].status()).problems.join()).not.toContain('t29w21s13');
    const backup = Buffer.concat((await nodes[0].admin.collect('Backup')).map(({ chunk }) => chunk));
    const marks = Object.keys(JSON.parse(`${backup}`).marks);
    const workersOf = (pool) =>
      marks.filter((path) => path.includes(pool)).map((path) => path.split('/').at(-1));
    expect(workersOf('t29w21s13')).toHaveLength(2);
    expect(workersOf('t29w21s13').sort()).toEqual(workersOf('t41w10s12').sort());
  });
});
