import { ZooKeeperStore } from '../../dist/store/zookeeper/zookeeper-store';
import { onCleanUp } from './process';
import { quietEnv } from './quiet';

/** A test's own way into ZooKeeper, past every node. */
export async function directStore(connectString: string) {
  const store = await ZooKeeperStore.connect({ connectString, sessionTimeoutMs: 10_000, log: quietEnv.log });
  onCleanUp(() => store.close());
  return store;
}
