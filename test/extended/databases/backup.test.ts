import { fileWith } from '../../kinds/helpers';
import { restoreWithoutWaiting } from '../../lost-state/commands';
import { type DatabaseServer, startRedis } from '../../support/databases';
import { idmint, type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, tempDirectory } from '../../support/process';

const MAXIMUM = '9223372036854775807';

let redis: DatabaseServer;
let node: NodeProcess;

beforeAll(async () => {
  redis = await startRedis();
  await redis.ask('SET', 'orders', '500');
  node = await startNode({ args: ['--database', `old=${redis.url}`] });
  await node.create('orders', { kind: 'sequence', counter: 'old/orders' });
});
afterAll(cleanUp);

async function backUpAt(value, from = node) {
  await redis.ask('SET', 'orders', value);
  const { stdout, stderr } = await idmint(['backup', '--server', from.address]);
  const saved = JSON.parse(stdout);
  return { saved, mark: saved.marks['/counters/orders'], stderr };
}

test("a backup holds a counter's position", async () => {
  expect(await backUpAt('500')).toMatchObject({ mark: { value: '500' }, stderr: '' });
});

test.each(['not a number', MAXIMUM])(
  'a counter at %j has no position, and the backup says so',
  async (value) => {
    expect(await backUpAt(value)).toMatchObject({
      mark: { value: '0', lagging: true },
      stderr: expect.stringMatching(/^warning: .*database counter of keyspace "orders"\n$/),
    });
  },
);

test('a counter that an unfinished detach has closed is saved at the value it had before', async () => {
  const { saved } = await backUpAt('500');
  saved.keyspaces.find(({ settings }) => settings.name === 'orders').detaching = '700';
  const dataDir = tempDirectory();
  await restoreWithoutWaiting([fileWith(JSON.stringify(saved)), '--data-dir', dataDir, '--margin', '0']);
  const interrupted = await startNode({ dataDir, args: node.options.args });
  expect(await backUpAt(MAXIMUM, interrupted)).toMatchObject({ mark: { value: '700' }, stderr: '' });
});
