import { newNode } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { refusalOf } from '../../support/stub';
import { eventually } from '../../support/wait';
import { highest, oldWriter, repeatsIn } from './counters';
import {
  addInFlight,
  cluster,
  detach,
  EVERY_CALL,
  keyspaceAt,
  next,
  nodes,
  proxy,
  redis,
  startRedisCluster,
} from './redis-cluster';

jest.setTimeout(180_000);

beforeAll(startRedisCluster);
afterEach(() => proxy.release());
afterAll(cleanUp);

describe('a Redis that loses writes', () => {
  const crash = async () => {
    await redis.kill();
    await redis.start();
  };
  const reasonOf = async (name: string) => (await refusalOf(next(name))).reason;

  test('makes idmint repeat nothing when it comes back older, and is refused until it has caught up', async () => {
    const counter = await keyspaceAt('older', 100n, EVERY_CALL);
    await redis.ask('SAVE');
    const before = await next('older', 50);
    await crash();
    await eventually(async () => (await reasonOf('older')) === 'COUNTER_BEHIND');
    await expect(detach('older')).rejects.toMatchObject({ reason: 'COUNTER_BEHIND' });
    expect(await counter.stored()).toBe(100n);

    const old = oldWriter(counter);
    const after = await eventually(() => next('older', 50));
    await old.stop();
    expect(after[0] > highest(before)).toBe(true);
  });

  test('makes idmint repeat nothing when it comes back empty, and an advance sets it right', async () => {
    const counter = await keyspaceAt('empty', 0n, EVERY_CALL);
    await next('empty', 50);
    await crash();
    await eventually(async () => (await reasonOf('empty')) === 'COUNTER_UNUSABLE');
    await redis.ask('INCR', 'empty');
    expect(await reasonOf('empty')).toBe('COUNTER_BEHIND');
    await nodes[0].admin.call('AdvanceKeyspace', { name: 'empty', past: 1_000 });
    expect(await next('empty')).toEqual([1_001n]);
    expect(await counter.stored()).toBe(1_001n);
  });

  test('cannot give two nodes the same IDs by going back between their adds', async () => {
    await keyspaceAt('twice', 0n, EVERY_CALL);
    const slow = await addInFlight('twice', 10);
    await redis.ask('SET', 'twice', '1');
    const fast = await next('twice', 10);
    proxy.release();
    expect(fast[0]).toBe(2n);
    expect(repeatsIn(fast, await slow.ids)).toEqual([]);
  });
});

test('an add that reaches the mark after a later one is dropped, so that strict order holds', async () => {
  await keyspaceAt('overtaken', 0n, EVERY_CALL);
  const slow = await addInFlight('overtaken', 10);
  const fast = await next('overtaken');
  proxy.release();
  expect(fast).toEqual([12n]);
  expect((await slow.ids)[0] > 12n).toBe(true);
});

test('a node without the database says so, in its log and to callers', async () => {
  await keyspaceAt('elsewhere', 0n, EVERY_CALL);
  const bare = await newNode({ name: 'bare', zookeeper: cluster.connectString });
  await bare.start();
  await eventually(() => bare.log.includes('a keyspace needs a --database that this node lacks'));
  expect(await refusalOf(next('elsewhere', 1, bare))).toMatchObject({
    reason: 'DATABASE_UNKNOWN',
    message: 'the node bare has no database "redis"; start every node with --database redis=URL',
  });
  await bare.stop();
});

test('calls during an outage of ZooKeeper use up nothing of the counter', async () => {
  const counter = await keyspaceAt('thrifty', 0n, EVERY_CALL);
  await next('thrifty');
  await cluster.zookeeper.kill();
  for (let i = 0; i < 3; i++) expect(await refusalOf(next('thrifty'))).toMatchObject({ code: 'UNAVAILABLE' });
  expect(await counter.stored()).toBe(1n);
});
