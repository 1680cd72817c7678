import { inspect } from 'node:util';
import { createClient } from 'node-zookeeper-client';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';
import {
  check,
  connect,
  connectThroughProxy,
  create,
  failure,
  logged,
  newRoot,
  remove,
  sessionAfter,
  set,
} from './fixtures';

const auth = 'idmint:hunter2';
let zookeeper: ZooKeeper;
beforeAll(async () => {
  zookeeper = await startZooKeeper({ jvmFlags: ['-Dzookeeper.enforceQuota=true'] });
});
afterAll(() => zookeeper.close());

test.each([
  ['a wrong password', 'idmint:hunter3'],
  ['no password', undefined],
])('a store with %s connects, and is denied every record', async (_, otherAuth) => {
  const place = zookeeper.connectString(`${newRoot()}/ids`);
  const owner = await connect(place, { auth });
  await owner.createRoot();
  const [, member] = await owner.commit([create('/a', 'mine'), create('/a/m-', '', 'ephemeral-sequential')]);

  const stranger = await connect(place, { auth: otherAuth });
  stranger.watch('/a', () => {});
  const denied = failure('denied', /^(?!.*hunter).*password are wrong or missing$/);
  for (const path of ['/', '/a', member.path]) {
    await expect(stranger.read(path)).rejects.toMatchObject(denied);
    await expect(stranger.list(path)).rejects.toMatchObject(denied);
  }
  for (const operation of [set('/a', '', 0), check('/a'), create('/b'), remove(member.path)]) {
    await expect(stranger.commit([operation])).rejects.toMatchObject(denied);
  }
  // Its parent is open, so only its children protect the root.
  await expect(stranger.commit([remove('/')])).rejects.toMatchObject(failure('conflict'));
  expect(await owner.read('/a')).toEqual({ data: 'mine', version: 0 });
});

test("the root's parents stay open to other users", async () => {
  const parent = zookeeper.connectString(newRoot());
  await (await connect(`${parent}/ours`, { auth })).createRoot();
  const other = await connect(`${parent}/theirs`, { auth: 'other:secret' });
  await other.createRoot();
  expect(await other.read('/')).toBeDefined();
});

test('the password is sent again after a reconnect, and is never shown', async () => {
  const { store, proxy } = await connectThroughProxy(zookeeper.servers[0].port, { auth });
  await store.commit([create('/private', 'mine')]);
  proxy.cut();
  await sessionAfter(store, 1);
  expect(await store.read('/private')).toMatchObject({ data: 'mine' });
  expect(logged.join()).toMatch(/lost the connection/);
  expect(logged.join() + inspect(store, { depth: null })).not.toMatch(/hunter/);
});

test.each(['hunter2', ':hunter2', 'hunter2:', ''])('the credentials %j are refused unseen', async (auth) => {
  await expect(connect(zookeeper.connectString(), { auth })).rejects.toThrow(
    /^write the ZooKeeper credentials as USER:PASSWORD$/,
  );
});

test("a quota's refusal, which the library does not know, costs a session and not the process", async () => {
  const root = newRoot();
  const store = await connect(zookeeper.connectString(root));
  await store.createRoot();
  const client = createClient(zookeeper.connectString(), { sessionTimeout: 5000, retries: 0 });
  client.connect();
  const quota = `/zookeeper/quota${root}`;
  await new Promise((resolve) =>
    client
      .transaction()
      .create(quota)
      .create(`${quota}/zookeeper_limits`, Buffer.from('count=-1,bytes=-1=;byteHardLimit=10'))
      .create(`${quota}/zookeeper_stats`, Buffer.from('count=0,bytes=0'))
      .commit(resolve),
  );
  client.close();

  const commit = store.commit([create('/a', 'more than ten bytes')]);
  await expect(commit).rejects.toMatchObject(failure('unavailable', /-125/));
  await sessionAfter(store, 1);
  expect(await store.list('/')).toEqual([]);
});
