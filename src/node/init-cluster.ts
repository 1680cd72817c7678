import type { Environment } from '../base/environment';
import { DEFAULT_KEYSPACE } from '../base/limits';
import { creationOf } from '../cluster/catalogue-records';
import { layOut, newCluster, readStoreTime } from '../cluster/setup';
import { DEFINITION_RULES, define } from '../kinds/definitions';
import type { Store } from '../store/store';

/** Makes a cluster with the keyspace "default", and resolves with its ID. */
export async function initCluster(env: Environment, store: Store): Promise<string> {
  const clusterId = env.random.hex(8);
  const keyspace = define({ name: DEFAULT_KEYSPACE, kind: 'snowflake' }, env.clock.wallMs(), env.random);
  await layOut(store, clusterId, newCluster(env.random), creationOf(DEFINITION_RULES, keyspace));
  // Records a first trusted time, in case the first node's clock is wrong.
  await readStoreTime(env, store);
  return clusterId;
}
