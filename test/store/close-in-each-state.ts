// A program of its own, because only a process that exits shows that nothing was left behind.
import { ZooKeeperStore } from '../../dist/store/zookeeper/zookeeper-store';
import { startProxy, type TcpProxy } from '../support/proxy';
import { eventually } from '../support/wait';

const ignore = () => {};
const log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

const states: Record<string, (store: ZooKeeperStore, proxy: TcpProxy) => unknown> = {
  connected: ignore,
  'on a silent link': (_, proxy) => proxy.blackHole(),
  'backing off': (_, proxy) => {
    proxy.refuse();
    return eventually(() => proxy.accepted > 2);
  },
  'in a handshake': (_, proxy) => {
    proxy.hold();
    proxy.cut();
    return eventually(() => proxy.accepted > 1);
  },
  'in the listener for a lost session': (store, proxy) =>
    new Promise((resolve) => {
      store.onSessionChange(() => resolve(store.close()));
      proxy.cut();
    }),
  'in the listener for a new session': (store, proxy) =>
    new Promise((resolve) => {
      store.onSessionChange(() => store.session > 0 && resolve(store.close()));
      proxy.cut();
    }),
};

async function closeIn(reachState: (typeof states)[string]) {
  const proxy = await startProxy(Number(process.argv[2]));
  const store = await ZooKeeperStore.connect({ connectString: proxy.address, sessionTimeoutMs: 60_000, log });
  await reachState(store, proxy);
  await store.close();
  await eventually(() => proxy.connections === 0, { timeoutMs: 5000 }).catch(ignore);
  const { connections } = proxy;
  await proxy.close();
  return { session: store.session, connections };
}

void Promise.all(Object.values(states).map(closeIn)).then((results) => {
  const timers = process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  const [sessions, connections] = [
    results.map((each) => each.session),
    results.map((each) => each.connections),
  ];
  console.log(`sessions ${sessions}; connections ${connections}; timers ${timers}`);
});
