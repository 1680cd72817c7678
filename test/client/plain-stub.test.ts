import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { experimental } from '@grpc/grpc-js';
import { type NodeProcess, startCluster, startNode } from '../support/nodes';
import { cleanUp, ROOT } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { keepCalling, requestsTo } from './support';

afterAll(cleanUp);

/** Like DNS, it tells of a change only when it is asked. */
function resolverOf(nodes: NodeProcess[]) {
  return class {
    private timer?: NodeJS.Timeout;
    constructor(
      _: unknown,
      private readonly listener: experimental.ResolverListener,
    ) {}
    static getDefaultAuthority = () => 'localhost';
    updateResolution() {
      const value = nodes.map(({ port }) => ({ addresses: [{ host: '127.0.0.1', port }] }));
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.listener({ ok: true, value }, {}, null, ''), 20);
    }
    destroy() {
      clearTimeout(this.timer);
    }
  };
}

test('a round-robin stub finds a new node, and sees no error as connections age or a node stops', async () => {
  const args = ['--max-connection-age', '1'];
  const { nodes, connectString } = await startCluster({ size: 1, args });
  experimental.registerResolver('cluster', resolverOf(nodes));
  const serviceConfig = readFileSync(join(ROOT, 'examples/service-config.json'), 'utf8');
  const stub = plainStub('cluster:ids', { channel: { 'grpc.service_config': serviceConfig } });
  await stub.next('default');
  const { results, errors, stop } = keepCalling([1, 2, 3].map(() => () => stub.next('default')));

  const added = await startNode({ zookeeper: connectString, args });
  nodes.push(added);
  await eventually(async () => (await requestsTo(added, 'Next')) > 20, { intervalMs: 200 });
  expect(await nodes[0].stop()).toBe(0);
  await stop();
  expect(errors).toEqual([]);
  const ids = results.flat(2);
  expect(new Set(ids).size).toBe(ids.length);
}, 120_000);
