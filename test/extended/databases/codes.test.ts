import { backUp, restoreWithoutWaiting } from '../../recovery/commands';
import { startRedis } from '../../support/databases';
import { type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, tempDirectory } from '../../support/process';
import { plainStub } from '../../support/stub';
import { drawOnce, redisKey } from './counters';
import { nodeWith } from './keyspaces';

jest.setTimeout(180_000);

afterAll(cleanUp);

const next = (node: NodeProcess, count = 1) => plainStub(node.address).texts('orders', count);

async function restoredFrom(backup: string, args: string[] = []) {
  const dataDir = tempDirectory();
  await restoreWithoutWaiting([backup, '--data-dir', dataDir, '--margin', '0']);
  return startNode({ dataDir, args });
}

test.each([
  ['below', 500n, 1_000],
  ['above', 5_000n, 5_001],
])(
  'a code shares a counter that is %s its start with another writer, through a backup and a detach',
  async (_, stored, first) => {
    const redis = await startRedis();
    const counter = await redisKey(redis, 'orders', stored);
    const code = (offset: number) => `O-${`${first + offset}`.padStart(6, '0')}`;
    const node = await nodeWith({ redis: redis.url });
    const flags = '--kind code --template O-{counter:6} --counter redis/orders --start 1000 --strict';
    // After a delete, the keyspace's mark has another path than its name.
    await node.create('orders', { kind: 'sequence' });
    await node.cli('keyspace', 'delete', 'orders');
    await node.cli('keyspace', 'create', 'orders', ...flags.split(' '));
    await expect(node.cli('keyspace', 'delete', 'orders')).rejects.toThrow(/counter in a database/);

    expect(await next(node, 2)).toEqual([code(0), code(1)]);
    expect(await drawOnce(counter)).toEqual([`${first + 2}`]);
    expect(await next(node)).toEqual([code(3)]);
    expect(await drawOnce(counter)).toEqual([`${first + 4}`]);

    // The restored server shares the counter again, which has moved on since the backup.
    const attached = await backUp(node);
    expect(await next(node)).toEqual([code(5)]);
    await node.stop();
    const second = await restoredFrom(attached, ['--database', `redis=${redis.url}`]);
    expect(await next(second)).toEqual([code(6)]);
    expect(await drawOnce(counter)).toEqual([`${first + 7}`]);

    await second.cli('keyspace', 'detach', 'orders', '--watch', '1');
    await expect(drawOnce(counter)).rejects.toThrow(/overflow/);
    expect(await next(second)).toEqual([code(8)]);

    const detached = await backUp(second);
    await second.stop();
    expect(await next(await restoredFrom(detached))).toEqual([code(9)]);
  },
);
