import { readProjectFile } from '../../monitoring/helpers';
import { PASSWORD, startRedis } from '../../support/databases';
import { CLI, type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, run, tempDirectory } from '../../support/process';
import { respClient } from '../../support/resp';

afterEach(cleanUp);

/** Runs the shell example of a page that has this text, after the replacements. Resolves with its lines of output. */
async function runExample(
  node: NodeProcess,
  page: string,
  text: string,
  replacements: Record<string, string> = {},
) {
  const blocks = Array.from(readProjectFile(page).matchAll(/^```sh\n([^`]*)/gm), ([, block]) => block);
  let example = blocks.find((block) => block.includes(text)) as string;
  for (const [from, to] of Object.entries(replacements)) example = example.replaceAll(from, to);
  const env = { NODE: CLI[0], MAIN: CLI[1], IDMINT_SERVER: node.address };
  const script = `idmint() { "$NODE" "$MAIN" "$@"; }\n${example}`;
  const { code, stdout, stderr } = await run(['sh', '-ec', script], { env, cwd: tempDirectory() });
  expect({ code, stderr }).toMatchObject({ code: 0 });
  return { example, lines: stdout.trim().split('\n') };
}

async function startOldRedis() {
  const redis = await startRedis({ durable: false });
  const { ask } = respClient(redis.port);
  await ask(`AUTH ${PASSWORD}`);
  return { redis, ask };
}

test('the example of redis.md prints what it says', async () => {
  const node = await startNode({ redis: true });
  const { example, lines } = await runExample(node, 'docs/redis.md', 'INCR', { 6380: `${node.redisPort}` });
  const promised = Array.from(example.matchAll(/# (.*)/g), ([, ids]) => ids.split(', ')).flat();
  expect(lines.slice(-promised.length)).toEqual(promised);
});

test('the steps for one key move it out of Redis, and close it there', async () => {
  const old = await startOldRedis();
  await old.ask('SET order:id 500');
  const node = await startNode({ redis: true, env: { IDMINT_DATABASE: `cache=${old.redis.url}` } });
  const { ask } = respClient(node.redisPort);
  await runExample(node, 'docs/migrating.md', 'create order:id');
  expect(await ask('INCR order:id')).toEqual([501n]);
  const [oldWriters] = await old.ask('INCR order:id');
  await runExample(node, 'docs/migrating.md', 'detach order:id', { 600: '1' });
  expect(await old.ask('INCR order:id')).toEqual([expect.stringContaining('overflow')]);
  const [last] = await ask('INCRBY order:id 2000000');
  expect(last - 2_000_000n).toBeGreaterThanOrEqual(oldWriters);
});

test('the import of a key for each chat lets each go on with its next number', async () => {
  const old = await startOldRedis();
  await old.ask('INCRBY chat:42:seq 9052', 'INCR chat:Köln:seq', 'SET chat:42:title hello');
  const node = await startNode({ redis: true });
  await runExample(node, 'docs/migrating.md', '--scan', {
    '-h cache.internal': `-p ${old.redis.port} -a ${PASSWORD}`,
  });
  expect(
    await respClient(node.redisPort).ask('INCR chat:42:seq', 'INCR chat:Köln:seq', 'INCR chat:7:seq'),
  ).toEqual([9_053n, 2n, 1n]);
});

test("the keyspace for Leaf's Snowflake IDs reads an ID that has Leaf's layout", async () => {
  const time = '2026-03-04T05:06:07.089Z';
  const id = (BigInt(Date.parse(time) - 1_288_834_974_657) << 22n) | (3n << 12n) | 57n;
  const { lines } = await runExample(await startNode(), 'docs/migrating.md', 'create leaf-snowflake', {
    ID_FROM_LEAF: `${id}`,
  });
  expect(lines.join(' ')).toMatch(RegExp(`time +${time} worker +3 sequence +57`));
});
