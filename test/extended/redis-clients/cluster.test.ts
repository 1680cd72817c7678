import { SEQUENCE, settled } from '../../cluster/fixtures';
import { httpCall, httpOutcome } from '../../server/fixtures';
import { startRedis } from '../../support/databases';
import { ownerOf, startCluster } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { encode, numbers, respClient, times } from '../../support/resp';
import { delay, eventually } from '../../support/wait';

jest.setTimeout(300_000);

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

test('no ID comes twice while deep pipelines run through every node, and each node is killed in turn', async () => {
  const { nodes } = await startCluster({ size: 3, redis: true });
  await nodes[0].create('plain', SEQUENCE);
  await nodes[0].create('strict', { ...SEQUENCE, strict: true });
  await nodes[0].create('chat', SCOPED);
  const keys = ['plain', 'strict', 'chat:1', 'chat:2', 'default'];
  const pipeline = times(100, keys).flat();
  const bytes = encode(...pipeline.map((key) => `${key === 'default' ? 'NEXT' : 'INCR'} ${key}`));
  const drawn = new Map(keys.map((key) => [key, [] as bigint[]]));
  const refusals = new Set<string>();
  let running = true;
  const draw = async (port: number) => {
    while (running) {
      const { socket, receive } = respClient(port);
      while (running && !socket.closed) {
        socket.write(bytes);
        for (const [i, reply] of (await receive(pipeline.length)).entries()) {
          if (`${reply}`.startsWith('-')) refusals.add(reply.split(' ')[0]);
          else drawn.get(pipeline[i]).push(BigInt(reply));
        }
        await delay(100);
      }
    }
  };
  const callers = nodes.flatMap(({ redisPort }) => times(20, redisPort).map(draw));
  const allKeysGoOn = () => {
    const before = keys.map((key) => drawn.get(key).length);
    return eventually(() => keys.every((key, i) => drawn.get(key).length > before[i] + 10_000), {
      timeoutMs: 40_000,
    });
  };
  try {
    for (const node of nodes) {
      await allKeysGoOn();
      await node.kill();
      await allKeysGoOn();
      await node.start();
    }
  } finally {
    running = false;
    await Promise.all(callers);
  }
  for (const [key, ids] of drawn) expect([key, new Set(ids).size]).toEqual([key, ids.length]);
  expect(['-TRYAGAIN', '-LOADING']).toEqual(expect.arrayContaining([...refusals]));
});

test('a node whose store has lost its data draws nothing for Redis clients or Leaf callers until it is recovered', async () => {
  const { nodes, zookeeper } = await startCluster({ size: 1, redis: true, args: ['--leaf-api'] });
  const [node] = nodes;
  await node.create('order:id', SEQUENCE);
  await node.create('chat:v2', SCOPED);
  await node.create('leaf-snowflake', { kind: 'snowflake' });
  const commands = ['INCR order:id', 'INCRBY chat:v2:42 5', 'GET chat:v2:42', 'NEXT default', 'INCR absent'];
  const leaf = (path: string) => httpCall(node, `/api/${path}`);
  const expectFrozen = async () => {
    expect(await respClient(node.redisPort).ask(...commands)).toEqual(
      times(commands.length, expect.stringMatching(/^-TRYAGAIN FROZEN: /)),
    );
    for (const path of ['segment/get/order:id', 'segment/get/absent', 'snowflake/get/any']) {
      const { status, body } = await leaf(path);
      expect([status, JSON.parse(body).reason]).toEqual([500, 'FROZEN']);
    }
  };
  expect(await respClient(node.redisPort).ask(...commands.slice(0, 3))).toEqual([1n, 5n, '5']);
  expect((await leaf('snowflake/get/any')).status).toBe(200);

  await zookeeper.wipe();
  await zookeeper.start();
  await eventually(async () => (await httpOutcome(node, 'default')) === 'FROZEN', { timeoutMs: 40_000 });
  await expectFrozen();
  await node.kill();
  await node.start();
  await expectFrozen();

  await node.cli('recover');
  await eventually(async () => (await node.http('/readyz')).ok);
  expect(await respClient(node.redisPort).ask('INCR chat:v2:42')).toEqual([6n]);
  expect(Number((await leaf('segment/get/order:id')).body)).toBeGreaterThan(1);
});
