import { GAPLESS, SCOPED } from '../scopes/fixtures';
import { type ClusterOptions, idmint, type NodeProcess, startCluster } from '../support/nodes';
import { plainStub } from '../support/stub';
import { createAll, Ledger } from './ledger';

/** A cluster on a ZooKeeper of its own, with a keyspace of every kind, from which every node has issued. */
export async function usedCluster(options: ClusterOptions = { size: 2 }) {
  const { zookeeper, connectString, nodes } = await startCluster(options);
  const ledger = new Ledger();
  await createAll(nodes[0]);
  await nodes[0].create('chats', SCOPED);
  await nodes[0].create('bills', GAPLESS);
  await ledger.draw(nodes);
  return {
    zookeeper,
    connectString,
    nodes,
    ledger,
    at: ['--zookeeper', connectString],
    async goBackTo(copy: string[]) {
      await zookeeper.restoreData(copy);
      await zookeeper.start();
    },
    async wipe() {
      await zookeeper.wipe();
      await zookeeper.start();
    },
  };
}

export const serversOf = (nodes: NodeProcess[]) => ['--server', nodes.map(({ address }) => address).join()];

export const recover = (nodes: NodeProcess[], ...flags: string[]) =>
  idmint(['recover', ...serversOf(nodes), ...flags]);

/** `recover`, which must rebuild the store. Resolves with what it printed. */
export async function rebuild(nodes: NodeProcess[], ...flags: string[]) {
  const { code, stdout, stderr } = await recover(nodes, ...flags);
  expect({ code, stderr, stdout }).toEqual({
    code: 0,
    stderr: '',
    stdout: expect.stringMatching(/^rebuilt /m),
  });
  return stdout;
}

/** One number of a scope, as text. */
export async function nextIn(node: NodeProcess, keyspace: string, scope: string, idempotencyKey?: string) {
  const stub = plainStub(node.address);
  return (await stub.call('Next', { keyspace, scope, idempotencyKey }).finally(() => stub.raw.close()))
    .ids[0];
}
