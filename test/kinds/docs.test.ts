import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { steppableClock } from '../support/fake-time';
import { CLI, type NodeProcess, QUICK_START, startNode } from '../support/nodes';
import { cleanUp, ROOT, run } from '../support/process';
import { plainStub } from '../support/stub';
import { fileWith } from './helpers';

jest.setTimeout(120_000);
afterAll(cleanUp);

const pageOf = (name) => readFileSync(join(ROOT, 'docs', name), 'utf8');

/** Runs lines of shell that must all succeed, and resolves with their output. */
async function shell(node: NodeProcess, lines: string[]) {
  const script = ['idmint() { "$NODE" "$MAIN" "$@"; }', ...lines].join('\n');
  const env = { ...QUICK_START, NODE: CLI[0], MAIN: CLI[1], IDMINT_SERVER: node.address };
  const { stdout, ...ending } = await run(['sh', '-ec', script], { env, timeoutMs: 110_000 });
  expect(ending).toEqual({ code: 0, stderr: '' });
  return stdout;
}

test.concurrent.each([
  ['keyspaces.md', ['created receipts']],
  ['codes.md', []],
  ['scopes.md', []],
])('the examples of %s run, and print what it says', async (name, applied) => {
  const blocks = (language) =>
    [...pageOf(name).matchAll(RegExp(`^\`\`\`${language}\n([^\`]*)`, 'gm'))].map(([, text]) => text);
  const applies = blocks('yaml').map((text) => `idmint keyspace apply '${fileWith(text)}'`);
  const stdout = await shell(await startNode(), [...blocks('sh'), ...applies]);

  const comments = blocks('sh').flatMap((block) => [...block.matchAll(/# (.*)/g)]);
  expect(comments).not.toEqual([]);
  // Whole lines and in order, because `create` prints an ID too, and `current` repeats one.
  const promised = comments.flatMap(([, ids]) => ids.split(', '));
  expect(stdout.split('\n').filter((line) => promised.includes(line))).toEqual(promised);
  for (const text of [...blocks('text'), ...applied]) expect(stdout).toContain(text);
});

test.concurrent('each recipe is accepted, and issues what its row shows', async () => {
  const [, section] = /^## Recipes\n(.*?)^## /ms.exec(pageOf('keyspaces.md')) ?? [];
  const [, day] = /first IDs on (.*?)\./.exec(section) ?? [];
  const noon = new Date(`${day} 12:00 UTC`);
  const rows = (section.match(/^\| .*/gm) ?? []).slice(1).map((row, i) => {
    const [, example, flags] = /\| `(.*)` \| `(.*)` \|$/.exec(row) ?? [];
    return { keyspace: `recipe-${i}`, example, flags };
  });
  expect(rows).not.toEqual([]);
  const node = await startNode({ env: steppableClock(noon.getTime() - Date.now()).env });
  await shell(
    node,
    rows.map(({ keyspace, flags }) => `idmint keyspace create ${keyspace} ${flags}`),
  );

  const stub = plainStub(node.address);
  for (const { keyspace, example, flags } of rows) {
    const { ids, textIds } = await stub.call('Next', {
      keyspace,
      scope: flags.includes('--scoped') ? 'PROJ' : undefined,
      idempotencyKey: flags.includes('--gapless') ? 'first' : undefined,
      shardKey: flags.includes('{shard') ? 3 : undefined,
    });
    const [id] = [...ids, ...textIds];
    if (!/--kind (snowflake|uuid)|--scramble/.test(flags)) {
      expect({ flags, id }).toEqual({ flags, id: example });
      continue;
    }
    // These differ from run to run, so the example must be one that the keyspace could have issued that day.
    const shapeOf = async (text: string) => {
      const { time } = await stub.call('Decode', { keyspace, id: text });
      return { flags, length: text.length, day: time?.slice(0, 10) };
    };
    expect(await shapeOf(example)).toEqual(await shapeOf(id));
  }
});
