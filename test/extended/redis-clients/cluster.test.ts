import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SEQUENCE, settled } from '../../cluster/fixtures';
import { outcomeOf, SERVED } from '../../server/fixtures';
import { startRedis } from '../../support/databases';
import {
  CLI,
  formed,
  idmintOk,
  type NodeProcess,
  ownerOf,
  startCluster,
  startNode,
} from '../../support/nodes';
import { cleanUp, onCleanUp, tempDirectory } from '../../support/process';
import { numbers, respClient, times } from '../../support/resp';
import { eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { RELEASES, type Release } from '../released/releases';

const SCOPED = { ...SEQUENCE, scoped: true };

afterEach(cleanUp);

/** Runs of numbers, as callers of INCRBY take them for their own. */
class Claims {
  private readonly runs: [first: bigint, last: bigint][] = [];

  /** Sends a pipeline of INCRBY, and resolves with how many were answered. */
  async draw(client: ReturnType<typeof respClient>, key: string, counts: number[]) {
    const replies = await client.ask(...counts.map((count) => `INCRBY ${key} ${count}`));
    const before = this.runs.length;
    for (const [i, last] of replies.entries()) {
      if (typeof last === 'bigint') this.runs.push([last - BigInt(counts[i] - 1), last]);
      else expect(last).toMatch(/^-TRYAGAIN /);
    }
    return this.runs.length - before;
  }

  expectNoOverlap() {
    const sorted = this.runs.toSorted(([a], [b]) => Number(a - b));
    expect(sorted.filter(([first], i) => i > 0 && first <= sorted[i - 1][1])).toEqual([]);
  }
}

test('a pipeline keeps its order through a node that forwards, from the moment that the keyspace exists', async () => {
  const { nodes } = await startCluster({ size: 2, redis: true });
  await settled();
  for (const [name, spec, key] of [
    ['order:id', SEQUENCE, 'order:id'],
    ['order:strict', { ...SEQUENCE, strict: true }, 'order:strict'],
    ['chat:v2', SCOPED, 'chat:v2:42:seq'],
  ] as const) {
    await nodes[0].create(name, spec);
    expect(await respClient(nodes[1].redisPort).ask(`GET ${key}`)).toEqual([null]);
    const owner = await ownerOf(nodes, name);
    const { ask } = respClient(nodes[1 - nodes.indexOf(owner)].redisPort);
    const round = [`INCR ${key}`, `INCR ${key}`, `INCRBY ${key} 998`, `GET ${key}`];
    const expected = numbers(0, 30).flatMap((i) => [
      i * 1000n + 1n,
      i * 1000n + 2n,
      (i + 1n) * 1000n,
      `${(i + 1n) * 1000n}`,
    ]);
    expect(await ask(...times(30, round).flat())).toEqual(expected);
  }
});

test('of two keyspaces that clash and are created at once on different nodes, exactly one is made', async () => {
  const { nodes } = await startCluster({ size: 2 });
  for (let i = 0; i < 30; i++) {
    const [a, b] = i % 2 === 0 ? nodes : nodes.toReversed();
    const outcomes = await Promise.all(
      [a.create(`chat${i}`, SCOPED), b.create(`chat${i}:42`, SEQUENCE)].map(outcomeOf),
    );
    expect(outcomes.sort()).toEqual(['INVALID_DEFINITION', SERVED]);
  }
});

test('runs never overlap while several owners reserve in turn and one of them is killed', async () => {
  const { nodes } = await startCluster({ size: 3, redis: true });
  await nodes[0].create('spread', { ...SEQUENCE, spread: '2', max: '50000000' });
  await settled();
  const owner = await ownerOf(nodes, 'spread');
  const clients = nodes.map(({ redisPort }) => respClient(redisPort));
  const claims = new Claims();
  const drawEverywhere = async (each: typeof clients) => {
    const answered = await Promise.all(
      each.map((client) => claims.draw(client, 'spread', [700, 1, 3, 1, 20_001, 50])),
    );
    return answered.every((count) => count === 6);
  };
  for (let i = 0; i < 100; i++) expect(await drawEverywhere(clients)).toBe(true);
  await Promise.all([drawEverywhere(clients), owner.kill()]);
  const survivors = clients.filter((_, i) => nodes[i] !== owner);
  for (let i = 0; i < 100; i++) await eventually(() => drawEverywhere(survivors));
  claims.expectNoOverlap();
});

test.each([[false], [true]])(
  'runs never overlap those of old writers on a shared Redis key (strict: %s)',
  async (strict) => {
    const redis = await startRedis({ durable: false });
    const old = respClient(redis.port);
    await old.ask(`AUTH ${new URL(redis.url).password}`, 'SET order:id 500');
    const { nodes } = await startCluster({
      size: 2,
      redis: true,
      args: ['--database', `cache=${redis.url}`],
    });
    await nodes[0].create('order:id', { ...SEQUENCE, counter: 'cache/order:id', strict, max: '100000000' });
    const clients = [old, ...nodes.map(({ redisPort }) => respClient(redisPort))];
    const claims = new Claims();
    await Promise.all(
      clients.map(async (client) => {
        for (let i = 0; i < 150; i++)
          expect(await claims.draw(client, 'order:id', [1, 333, 2, 1, 4_001])).toBe(5);
      }),
    );
    claims.expectNoOverlap();
  },
);

test('names with colons pass through a backup, and a key that a restore made ambiguous is refused', async () => {
  const [source, target] = await Promise.all([startNode({ redis: true }), startNode({ redis: true })]);
  await source.create('order:id', { ...SEQUENCE, strict: true });
  await source.create('chat:v2', SCOPED);
  await target.create('chat:v2:7', SEQUENCE);
  await respClient(source.redisPort).ask('INCRBY order:id 40', 'INCRBY chat:v2:42 9');
  const file = join(tempDirectory(), 'backup');
  writeFileSync(file, `${await source.cli('backup')}\n`);
  await target.stop();
  await idmintOk(['restore', file, '--data-dir', target.options.dataDir, '--margin', '100']);
  await target.start();
  expect(
    await respClient(target.redisPort).ask('INCR order:id', 'INCR chat:v2:42', 'INCR chat:v2:7'),
  ).toEqual([141n, 110n, expect.stringMatching(/fits both keyspace "chat:v2" and keyspace "chat:v2:7"/)]);
});

test('beside 0.1.0 nodes the protocol works, and a name with a colon waits for the upgrade', async () => {
  const first = RELEASES.find(({ version }) => version === '0.1.0') as Release;
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const connectString = zookeeper.connectString('/older');
  await first.cli('init', '--zookeeper', connectString);
  const older = await startNode({ name: 'a', zookeeper: connectString, command: first.command });
  const newer = await startNode({ name: 'b', zookeeper: connectString, redis: true });
  const nodes: NodeProcess[] = [newer, older];
  await formed(nodes);
  const { ask } = respClient(newer.redisPort);
  const owners = new Set<NodeProcess>();
  for (let i = 0; owners.size < 2; i++) {
    await older.create(`orders${i}`, { ...SEQUENCE, strict: true });
    owners.add(await ownerOf(nodes, `orders${i}`));
    expect(await ask(`INCR orders${i}`, `INCRBY orders${i} 10`, `GET orders${i}`)).toEqual([1n, 11n, '11']);
  }
  expect(await outcomeOf(newer.create('order:id', SEQUENCE))).toBe('NOT_UPGRADED');

  await older.stop();
  older.options.command = CLI;
  await formed([newer, await older.start()]);
  await newer.cli('upgrade');
  await older.create('order:id', SEQUENCE);
  expect(await ask('INCR order:id')).toEqual([1n]);
});
