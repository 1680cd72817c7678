import { MAX_ID } from '../../../dist/base/limits';
import { startRedis } from '../../support/databases';
import { idmint, startNode } from '../../support/nodes';
import { cleanUp } from '../../support/process';

afterAll(cleanUp);

test("a backup holds a counter's position, or warns that it could not read it", async () => {
  const redis = await startRedis();
  const node = await startNode({ args: ['--database', `old=${redis.url}`] });
  const backUp = async () => {
    const { code, stdout, stderr } = await idmint(['backup', '--server', node.address]);
    return { code, mark: JSON.parse(stdout).marks['/counters/orders'], stderr };
  };
  await redis.ask('SET', 'orders', '500');
  await node.create('orders', { kind: 'sequence', counter: 'old/orders' });
  expect(await backUp()).toEqual({ code: 0, mark: { value: '500', limit: `${MAX_ID}` }, stderr: '' });

  await redis.ask('DEL', 'orders');
  expect(await backUp()).toEqual({
    code: 0,
    mark: { value: '0', lagging: true },
    stderr: expect.stringMatching(/^warning: .*database counter of keyspace "orders"\n$/),
  });
});
