import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLI, startNode } from '../support/nodes';
import { cleanUp, ROOT, run } from '../support/process';
import { fileWith } from './helpers';

afterAll(cleanUp);

const page = readFileSync(join(ROOT, 'docs/keyspaces.md'), 'utf8');
const blocks = (language) =>
  [...page.matchAll(RegExp(`^\`\`\`${language}\n([^\`]*)`, 'gm'))].map(([, text]) => text);

test('the examples of the keyspaces page run, and print what it says', async () => {
  const node = await startNode();
  const script = [
    'idmint() { "$NODE" "$MAIN" "$@"; }',
    ...blocks('sh'),
    `idmint keyspace apply '${fileWith(blocks('yaml')[0])}'`,
  ].join('\n');
  const env = { NODE: CLI[0], MAIN: CLI[1], IDMINT_SERVER: node.address };
  const { stdout, ...ending } = await run(['sh', '-ec', script], { env, timeoutMs: 110_000 });
  expect(ending).toEqual({ code: 0, stderr: '' });
  const promised = Array.from(
    blocks('sh')
      .join('')
      .matchAll(/# (.*)/g),
    ([, ids]) => ids.replaceAll(', ', '\n'),
  );
  for (const text of [...promised, ...blocks('text'), 'created receipts']) expect(stdout).toContain(text);
}, 120_000);
