import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startNode } from '../../support/nodes';
import { cleanUp, ROOT, run, tempDirectory } from '../../support/process';

const TIMEOUT_MS = 600_000;
jest.setTimeout(TIMEOUT_MS);

const CONSUMER = `
import { IdmintClient, IdmintError, type Range } from 'idmint';

async function main(servers: string): Promise<void> {
  const client = new IdmintClient({ servers });
  const id: bigint = await client.next('default');
  const ranges: Range[] = await client.reserve('default', 1);
  const reason = await client.next('absent').catch((error) => error instanceof IdmintError && error.reason);
  await client.close();
  console.log(typeof id, ranges.length, reason);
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
        'bigint 1 KEYSPACE_NOT_FOUND',
      );
  });
});

test('a global install from a git URL that npm would leave as a dead link stops, and names the flag', async () => {
  const prefix = tempDirectory();
  await expect(install(prefix, '--global', '--prefix', prefix, sources['a git URL'])).rejects.toThrow(
    'add --install-links',
  );
});
