import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { exampleUnder } from '../../support/doc-examples';
import { startNode } from '../../support/nodes';
import { cleanUp, ROOT, run, tempDirectory } from '../../support/process';

const TIMEOUT_MS = 600_000;
jest.setTimeout(TIMEOUT_MS);

const CONSUMER = `
import { IdmintAdmin, IdmintClient, IdmintError, type Keyspace, type Range } from 'idmint';
import { startTestServer, type TestServer } from 'idmint/testing';

async function main(servers: string): Promise<void> {
  const client = new IdmintClient({ servers });
  const id: bigint = await client.next('default');
  const ranges: Range[] = await client.reserve('default', 1);
  const reason = await client.next('absent').catch((error) => error instanceof IdmintError && error.reason);
  await client.close();
  const server: TestServer = await startTestServer({ keyspaces: [{ name: 'a', kind: 'sequence', start: 5n }] });
  const keyspace: Keyspace = await new IdmintAdmin({ servers: server.address }).getKeyspace('a');
  await server.close();
  console.log(typeof id, ranges.length, reason, keyspace.spec.start);
}
main(process.argv[2] ?? '');
`;

async function succeed(cwd: string, ...command: string[]) {
  const { code, stdout, stderr } = await run(command, { cwd, timeoutMs: TIMEOUT_MS });
  if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code}: ${stderr}${stdout}`);
  return stdout.trim();
}

const install = (cwd: string, ...args: string[]) =>
  succeed(cwd, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', '--loglevel=error', ...args);

const sources: Record<string, string> = {};

beforeAll(async () => {
  // A repository of the files as they are now, with nothing built, so that the checkout is left alone.
  const repository = tempDirectory();
  const files = await succeed(ROOT, 'git', 'ls-files', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\n').filter((name) => existsSync(join(ROOT, name))))
    cpSync(join(ROOT, file), join(repository, file));
  const git = [
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@localhost',
    '-c',
    'commit.gpgsign=false',
  ];
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'All']])
    await succeed(repository, ...git, ...args);
  sources['a git URL'] = `git+file://${repository}`;

  sources['a tarball'] = join(repository, await succeed(repository, 'npm', 'pack', '--silent'));
});
afterAll(cleanUp);

async function expectToServe(command: string) {
  const node = await startNode({ command: [command] });
  expect(await succeed(tempDirectory(), command, 'next', '--server', node.address)).toMatch(/^\d+$/);
  return node;
}

describe.each(['a tarball', 'a git URL'])('installed from %s', (source) => {
  test('globally, the command serves and prints an ID', async () => {
    const prefix = tempDirectory();
    const flags = source === 'a git URL' ? ['--install-links'] : [];
    await install(prefix, '--global', '--prefix', prefix, ...flags, sources[source]);
    expect(await (await expectToServe(join(prefix, 'bin/idmint'))).stop()).toBe(0);
  });

  test('in a project, the command works, and so does the import from ESM and CommonJS under strict tsc', async () => {
    const project = tempDirectory();
    writeFileSync(join(project, 'package.json'), '{ "private": true }');
    await install(project, sources[source], '@types/node@20');
    const node = await expectToServe(join(project, 'node_modules/.bin/idmint'));

    const files = ['esm.mts', 'commonjs.cts'];
    for (const file of files) writeFileSync(join(project, file), CONSUMER);
    const flags = '--strict --exactOptionalPropertyTypes --module node16 --target es2022 --types node';
    await succeed(project, join(ROOT, 'node_modules/.bin/tsc'), ...flags.split(' '), ...files);
    for (const file of ['esm.mjs', 'commonjs.cjs'])
      expect(await succeed(project, process.execPath, file, node.address)).toBe(
        'bigint 1 KEYSPACE_NOT_FOUND 5',
      );
  });
});

describe('in a project with test runners', () => {
  const EXAMPLE = exampleUnder('testing.md', "In the test's own process", 'js');
  const asCommonJs = (source: string) =>
    source.replace(/^import (.*) from (.*);/gm, 'const $1 = require($2);');
  // Both runners allow a test only five seconds by default, which a busy machine can exceed.
  const JEST = ['node_modules/jest/bin/jest.js', '--detectOpenHandles', '--testTimeout=60000'];
  const VITEST = ['node_modules/vitest/vitest.mjs', 'run', '--testTimeout=60000'];
  let project: string;

  beforeAll(async () => {
    project = tempDirectory();
    writeFileSync(join(project, 'package.json'), '{ "private": true }');
    await install(project, sources['a tarball'], 'jest@30.5.2', 'vitest@4.1.12');
  });

  const forJest = EXAMPLE.replace('node:test', '@jest/globals');
  // Vitest itself cannot be required, so its CommonJS tests use its global functions.
  const withGlobals = EXAMPLE.replace(/^.*node:test.*$/m, '');
  test.each([
    ['node.test.mjs', EXAMPLE, ['--test', '--test-reporter=tap'], '# pass 1'],
    ['node.test.cjs', asCommonJs(EXAMPLE), ['--test', '--test-reporter=tap'], '# pass 1'],
    ['jest.test.mjs', forJest, ['--experimental-vm-modules', ...JEST], '1 passed'],
    ['jest.test.cjs', asCommonJs(withGlobals), JEST, '1 passed'],
    ['vitest.test.mjs', EXAMPLE.replace('node:test', 'vitest'), VITEST, '1 passed'],
    ['vitest.test.cjs', asCommonJs(withGlobals), [...VITEST, '--globals'], '1 passed'],
  ])("the manual's example passes as %s, and leaves nothing open", async (file, source, runner, passed) => {
    writeFileSync(join(project, file), source);
    const { code, stdout, stderr } = await run([process.execPath, ...runner, `./${file}`], {
      cwd: project,
      env: { NO_COLOR: '1' },
    });
    expect({ code, output: stdout + stderr }).toEqual({ code: 0, output: expect.stringContaining(passed) });
    expect(stdout + stderr).not.toMatch(/open handle|did not exit|timed out|torn down/i);
  });

  test('the OpenAPI file is in the package', async () => {
    const program = "fs.readFileSync(require.resolve('idmint/proto/openapi.yaml'), 'utf8')";
    expect(await succeed(project, process.execPath, '-p', program)).toMatch(/^openapi: 3/);
  });
});

test('a global install from a git URL that npm would leave as a dead link stops, and names the flag', async () => {
  const prefix = tempDirectory();
  await expect(install(prefix, '--global', '--prefix', prefix, sources['a git URL'])).rejects.toThrow(
    'add --install-links',
  );
});
