import { join } from 'node:path';
import { clientOf, keepCalling } from '../../client/support';
import { repeatsIn } from '../../kinds/helpers';
import { CLI, formed, type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, tempDirectory } from '../../support/process';
import { eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { createKeyspaces, NAMES, RELEASES } from './releases';

jest.setTimeout(300_000);

afterEach(cleanUp);

describe.each(RELEASES)('a program for $version', (release) => {
  test("gets every kind of answer from today's server through that release's client", async () => {
    const node = await startNode();
    await createKeyspaces(release.cli, node);
    await node.create('sharded', { kind: 'code', template: 'S{shard:2}-{counter:4}', shards: 16 });
    const client = release.clientOf([node]);
    expect(await client.next('plain')).toBe(1000n);
    expect(await client.nextMany('plain', 2)).toEqual([1002n, 1004n]);
    expect(await client.nextNumber('plain')).toBe(1006);
    expect(await client.reserve('plain', 3)).toEqual([{ first: 1008n, count: 3, step: 2n }]);
    expect((await client.buffer('plain')).take()).toBe(1014n);
    expect(await client.nextText('sharded', { shardKey: 35 })).toBe('S03-0001');
    for (const name of NAMES) {
      const ids = await client.nextManyText(name, 5_000);
      expect(new Set(ids).size).toBe(5_000);
      expect(await client.decode(name, ids[0])).toEqual(await clientOf(node).decode(name, ids[0]));
    }
    await expect(client.next('absent')).rejects.toMatchObject({
      code: 'NOT_FOUND',
      reason: 'KEYSPACE_NOT_FOUND',
    });
    await expect(client.next('uuids')).rejects.toMatchObject({ reason: 'WRONG_KIND' });
  });

  test("administers today's server with that release's commands", async () => {
    const node = await startNode();
    const cli = (...args: string[]) => release.cli(...args, '--server', node.address);
    await cli('keyspace', 'create', 'users', '--kind', 'sequence', '--max', '2000000000');
    await cli('keyspace', 'update', 'users', '--max', '4000000000');
    await cli('keyspace', 'advance', 'users', '--past', '3000000000');
    expect(await cli('next', 'users')).toBe('3000000001');
    expect(JSON.parse(await cli('keyspace', 'show', 'users', '--json'))).toMatchObject({ left: '999999999' });
    await cli('keyspace', 'retire', 'users');
    expect(await cli('keyspace', 'list')).toMatch(/users +sequence, retired/);
    expect(await cli('status')).toContain('all is well');
    expect(await cli('backup', join(tempDirectory(), 'backup.json'))).toMatch(/^wrote /);
  });

  test('loses no call and gets no ID twice while its cluster is upgraded node by node', async () => {
    const zookeeper = await startZooKeeper();
    onCleanUp(() => zookeeper.close());
    const connectString = zookeeper.connectString('/upgraded');
    await release.cli('init', '--zookeeper', connectString);
    const nodes: NodeProcess[] = await Promise.all(
      ['a', 'b', 'c'].map((name) => startNode({ name, zookeeper: connectString, command: release.command })),
    );
    await formed(nodes);
    await createKeyspaces(release.cli, nodes[0]);

    const client = release.clientOf(nodes);
    // HTTP callers reach any node, so that old and new nodes forward to each other.
    let inRotation = nodes;
    let turn = 0;
    const underWay = new Set<Promise<unknown>>();
    const overHttp = (name: string) => {
      const node = inRotation[turn++ % inRotation.length];
      const call = node
        .http(`/v1/keyspaces/${name}/ids?count=3`, { method: 'POST', headers: { connection: 'close' } })
        .then((response) => response.json())
        .then(({ ids, error }) => ids ?? Promise.reject(new Error(`${node.name}: ${error.message}`)))
        .finally(() => underWay.delete(call));
      underWay.add(call);
      return call;
    };
    const { results, errors, stop } = keepCalling(
      NAMES.flatMap((name) => [() => client.nextManyText(name, 3), () => overHttp(name)]),
    );
    const allServed = () => {
      const goals = results.map(({ length }) => length + 20);
      return eventually(() => errors.length > 0 || results.every(({ length }, i) => length >= goals[i]), {
        timeoutMs: 30_000,
      });
    };

    await allServed();
    for (const node of nodes) {
      inRotation = nodes.filter((other) => other !== node);
      await Promise.allSettled(underWay);
      expect(await node.stop()).toBe(0);
      await allServed();
      node.options.command = CLI;
      await node.start();
      await formed(nodes);
      inRotation = nodes;
      await allServed();
    }
    await stop();

    expect(errors).toEqual([]);
    for (const [i, name] of NAMES.entries()) {
      const ids = [results[2 * i], results[2 * i + 1], await clientOf(nodes).nextManyText(name, 100)].flat(2);
      expect({ name, repeats: repeatsIn(ids) }).toEqual({ name, repeats: 0 });
    }
    for (const answers of results.slice(2 * NAMES.indexOf('strict')).slice(0, 2)) {
      const ids = answers.flat().map(Number);
      expect(ids).toEqual(ids.toSorted((a, b) => a - b));
    }
  });
});
