import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { systemClock } from '../../dist/base/environment';
import { EmbeddedStore } from '../../dist/store/embedded/embedded-store';
import type { CreateMode, Operation, Store } from '../../dist/store/store';
import { type ZooKeeperOptions, ZooKeeperStore } from '../../dist/store/zookeeper/zookeeper-store';
import { startProxy } from '../support/proxy';
import { eventually } from '../support/wait';

export const create = (path: string, data = '', mode?: CreateMode): Operation => ({
  type: 'create',
  path,
  data,
  mode,
});
export const set = (path: string, data: string, version: number): Operation => ({
  type: 'set',
  path,
  data,
  version,
});
export const check = (path: string, version?: number): Operation => ({ type: 'check', path, version });
export const remove = (path: string): Operation => ({ type: 'remove', path });

export const failure = (kind: string, message = /./) => ({
  failure: kind,
  message: expect.stringMatching(message),
});

const cleanups: (() => unknown)[] = [];
let roots = 0;

/** Every line that the current test's stores have logged. */
export const logged: string[] = [];
const record = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
const log = { debug: record, info: record, warn: record, error: record };

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  logged.length = 0;
  jest.restoreAllMocks();
});

export function closeAfterTest<T extends { close(): unknown }>(resource: T) {
  cleanups.push(() => resource.close());
  return resource;
}

export function newRoot() {
  return `/test-${++roots}`;
}

export function newDirectory() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'idmint-store-')));
  cleanups.push(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

export async function openEmbedded(directory: string, clock = systemClock) {
  return closeAfterTest(await EmbeddedStore.open(directory, clock));
}

export async function connect(connectString: string, options: Partial<ZooKeeperOptions> = {}) {
  return closeAfterTest(
    await ZooKeeperStore.connect({ connectString, sessionTimeoutMs: 10_000, log, ...options }),
  );
}

/** A root that holds `/mark`, with one store that reaches it through a proxy and one that goes direct. */
export async function connectThroughProxy(port: number, options: Partial<ZooKeeperOptions> = {}) {
  const root = newRoot();
  const direct = await connect(`127.0.0.1:${port}${root}`);
  await direct.createRoot();
  await direct.commit([create('/mark', 'first')]);
  const proxy = await startProxy(port);
  const store = await connect(proxy.address + root, options);
  // Closed before the store, which would otherwise wait out a silent link.
  return { store, direct, root, proxy: closeAfterTest(proxy) };
}

export function sessionAfter(store: Store, session: number) {
  return eventually(() => store.session > session);
}
