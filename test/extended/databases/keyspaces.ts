import { type NodeProcess, startNode } from '../../support/nodes';
import { plainStub } from '../../support/stub';
import type { OldCounter } from './counters';

let names = 0;
/** For a keyspace, a table or a key. */
export const newName = () => `n${++names}`;

/** A standalone server with these databases, by name. */
export async function nodeWith(urls: Record<string, string>, env?: Record<string, string>) {
  const args = Object.entries(urls).flatMap(([name, url]) => ['--database', `${name}=${url}`]);
  return startNode({ args, env });
}

/** Strict, so that the counter moves by exactly what is issued. */
export async function keyspaceOn(node: NodeProcess, { spec }: Pick<OldCounter, 'spec'>, more: object = {}) {
  const name = newName();
  await node.create(name, { ...spec, strict: true, ...more });
  const stub = plainStub(node.address);
  return {
    name,
    next: async (count = 1) => (await stub.next(name, count)).map(String),
    detach: (options: object = {}) =>
      node.admin.call('DetachKeyspace', { name, watchSeconds: 1, ...options }),
  };
}

export const unusable = (why: RegExp) => ({
  reason: 'COUNTER_UNUSABLE',
  message: expect.stringMatching(why),
});
