import type { Environment } from '../base/environment';
import { initCluster } from '../node/init-cluster';
import { MemoryStore } from '../store/embedded/memory-store';
import type { NodeStores } from './stores';

/** `idmint status` and the status page show it. */
export const EPHEMERAL_NAME = 'ephemeral-for-tests-only';

/** A new cluster of one, in memory. It repeats the IDs of every earlier one. */
export async function openEphemeralStores(env: Environment): Promise<NodeStores> {
  const store = new MemoryStore(env.clock);
  await initCluster(env, store);
  return { store, close: () => store.close() };
}
