import { REDIS_6, startRedis } from '../../support/databases';
import { cleanUp, onCleanUp } from '../../support/process';
import { startProxy } from '../../support/proxy';
import { refusalOf } from '../../support/stub';
import { redisKey } from './counters';
import { keyspaceOn, nodeWith, unusable } from './keyspaces';

jest.setTimeout(180_000);

afterEach(cleanUp);

async function behindProxy(program?: string) {
  const [old, promoted] = await Promise.all([startRedis({ program }), startRedis({ program })]);
  const proxy = await startProxy(old.port);
  onCleanUp(() => proxy.close());
  const node = await nodeWith({ redis: old.urlAt(proxy.port) });
  const keyspace = await keyspaceOn(node, await redisKey(old, 'orders', 0n));
  await keyspace.next(5);
  await redisKey(promoted, 'orders', 5n);
  return { old, promoted, proxy, keyspace };
}

describe.each([
  ['Redis 6', REDIS_6],
  ['a later Redis', 'redis-server'],
])('with %s', (_, program) => {
  test.each([
    ['has the counter', ['PING'], 'DATABASE_UNAVAILABLE'],
    ['has an older counter', ['SET', 'orders', '2'], 'COUNTER_BEHIND'],
    ['has no counter', ['DEL', 'orders'], 'COUNTER_UNUSABLE'],
  ])('a node leaves a demoted server that %s', async (_, command, reason) => {
    const { old, promoted, proxy, keyspace } = await behindProxy(program);
    await old.ask(...command);
    // Without the password it copies nothing from there.
    await old.ask('REPLICAOF', '127.0.0.1', `${promoted.port}`);
    proxy.targetPort = promoted.port;
    expect(await refusalOf(keyspace.next())).toMatchObject({ reason });
    expect(await keyspace.next()).toEqual(['6']);
  });

  test('a server that is out of memory is worth a retry', async () => {
    const { old, keyspace } = await behindProxy(program);
    await old.ask('CONFIG', 'SET', 'maxmemory', '1');
    expect(await refusalOf(keyspace.next())).toMatchObject({ reason: 'DATABASE_UNAVAILABLE' });
  });
});

test.each([
  ['-1', '6'],
  ['5', '5'],
  ['5', 'six'],
  ['9223372036854775807', '9223372036854775808'],
])('an answer that the counter went from %s to %s gives no ID', async (...numbers) => {
  const { proxy, keyspace } = await behindProxy();
  proxy.rewriteReply((answerToRead) => {
    proxy.rewriteReply(() => Buffer.from(`*2\r\n${numbers.map((each) => `+${each}\r\n`).join('')}`));
    return answerToRead;
  });
  expect(await refusalOf(keyspace.next())).toMatchObject(unusable(/cannot be used/));
  expect(await keyspace.next()).toEqual(['7']);
});
