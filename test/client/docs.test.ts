import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from '@swc/core';
import { type ErrorReason, IdmintError } from '../../dist/client';
import { refusal } from '../../dist/server/http/replies';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp, ROOT, run } from '../support/process';
import { applicationDirectory } from './support';

const BLOCK = /^(?<skip><!-- not run -->\n)?```(?<language>ts|js|sh)\n(?<code>[\s\S]*?)^```/gm;
/** Commands that talk to a running server. */
const COMMAND = /^(?:curl|(?:npx )?idmint(?! (?:serve|init|backup|restore)\b)) /;
const TSC = [
  join(ROOT, 'node_modules/.bin/tsc'),
  '--noEmit',
  '--strict',
  '--module',
  'node16',
  '--target',
  'es2022',
];

afterEach(cleanUp);

const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');

/** The blocks of a page, aimed at `node` in place of the default addresses. */
function examplesOf(page: string, node: NodeProcess) {
  const text = read(page)
    .replace(/\b707[01]\b/g, (port) => `${port === '7070' ? node.port : node.httpPort}`)
    .replaceAll('new IdmintClient()', `new IdmintClient({ servers: '${node.address}' })`);
  return [...text.matchAll(BLOCK)].map(({ groups }) => groups ?? {}).filter(({ skip }) => !skip);
}

test.each(['README.md', 'docs/clients.md'])(
  'the examples of %s run, and their types hold',
  async (page) => {
    const node = await startNode();
    const cwd = applicationDirectory();
    const env = { IDMINT_SERVER: node.address, PATH: `${cwd}/node_modules/.bin:${process.env.PATH}` };
    const succeeds = async (example: string, ...command: string[]) =>
      expect({ example, ...(await run(command, { cwd, env })) }).toMatchObject({ example, code: 0 });
    const typed: string[] = [];
    let commands = 0;

    for (const [i, { language, code }] of examplesOf(page, node).entries()) {
      if (language === 'sh') {
        for (const line of code
          .replaceAll('\\\n', '')
          .split('\n')
          .filter((each) => COMMAND.test(each))) {
          const script = line.replace(/^npx /, '').replace(/^curl /, 'curl --fail ');
          await succeeds(line, 'bash', '-o', 'pipefail', '-c', script);
          commands++;
        }
        continue;
      }
      // Without `servers` it would call whatever runs at the default address.
      if (code.includes('new IdmintClient(')) expect(code).toMatch(`:${node.port}`);
      const program = `${i}.${code.includes('require(') ? 'cjs' : 'mjs'}`;
      const jsc = { parser: { syntax: 'typescript' }, target: 'es2022' } as const;
      writeFileSync(join(cwd, program), transformSync(code, { jsc }).code);
      await succeeds(code, process.execPath, program);
      if (language !== 'ts') continue;
      typed.push(`${i}.mts`);
      writeFileSync(join(cwd, `${i}.mts`), code);
    }

    expect(Math.min(commands, typed.length)).toBeGreaterThan(0);
    const types = ['--skipLibCheck', '--types', 'node', '--typeRoots', join(ROOT, 'node_modules/@types')];
    expect(await run([...TSC, ...types, ...typed], { cwd })).toMatchObject({ code: 0, stdout: '' });
  },
  120_000,
);

test('the table of errors lists every reason, under its code and HTTP status', () => {
  const documented: Record<string, string> = {};
  let heading = '';
  for (const row of read('docs/clients.md')
    .split('## Errors')[1]
    .split('\n')
    .filter((line) => /^\|.*`/.test(line))) {
    const [, code, status, reasons, meaning] = row.replaceAll('`', '').split(/ *\| */);
    if (code) heading = `${code} ${status}`;
    const [, ownStatus] = /Over HTTP the status is (\d+)/.exec(meaning) ?? [];
    for (const reason of reasons.split(', '))
      documented[reason] = ownStatus ? heading.replace(/\d+$/, ownStatus) : heading;
  }
  const real = [...read('src/base/errors.ts').matchAll(/^ {2}([A-Z_]+): '/gm)].map(([, reason]) => {
    const error = new IdmintError(reason as ErrorReason, '');
    return [reason, `${error.code} ${refusal(error).status}`];
  });
  expect(documented).toEqual(Object.fromEntries(real));
});
