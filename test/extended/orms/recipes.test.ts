import { copyFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { applicationDirectory, requestsTo } from '../../client/support';
import { type DatabaseServer, startPostgres } from '../../support/databases';
import { exampleUnder } from '../../support/doc-examples';
import { type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, ROOT, run } from '../../support/process';

jest.setTimeout(180_000);

/** A number would round this, and the IDs after it. */
const FIRST = 2n ** 53n + 1n;
const PYTHON = join(__dirname, '.venv/bin/python');

let postgres: DatabaseServer;
let node: NodeProcess;
let cwd: string;

beforeAll(async () => {
  postgres = await startPostgres();
});
beforeEach(async () => {
  await postgres.ask('DROP TABLE IF EXISTS users');
  node = await startNode();
  await node.create('users', { kind: 'sequence', start: `${FIRST}` });
  cwd = applicationDirectory();
});
afterAll(cleanUp);

async function outputOf(...command: string[]) {
  const env = {
    IDMINT_SERVER: node.address,
    DATABASE_URL: postgres.url,
    PYTHONPATH: join(ROOT, 'examples/python'),
    PATH: `${cwd}/node_modules/.bin:${process.env.PATH}`,
  };
  const { code, stdout, stderr } = await run(command, { cwd, env });
  if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code}: ${stderr}${stdout}`);
  return stdout;
}

const addProgram = (name: string) => copyFileSync(join(__dirname, 'programs', name), join(cwd, name));

/** Compiles the recipe under this heading and the program that uses it, strictly, and runs them. */
async function runTypeScript(heading: string, program: string) {
  for (const name of readdirSync(join(__dirname, 'node_modules')).filter((each) => !each.startsWith('.')))
    symlinkSync(join(__dirname, 'node_modules', name), join(cwd, 'node_modules', name));
  writeFileSync(join(cwd, 'recipe.ts'), exampleUnder('orms.md', heading, 'ts'));
  addProgram(`${program}.ts`);
  const flags =
    '--strict --noUncheckedIndexedAccess --experimentalDecorators --skipLibCheck --module node16 --target es2022';
  const types = ['--types', 'node', '--typeRoots', join(ROOT, 'node_modules/@types')];
  await outputOf(join(ROOT, 'node_modules/.bin/tsc'), ...flags.split(' '), ...types, `${program}.ts`);
  return JSON.parse(await outputOf(process.execPath, `${program}.js`));
}

/** The primary key has refused any duplicate already. */
async function rowsByName() {
  const counts = 'SELECT name, count(*) FROM users GROUP BY name';
  return JSON.parse(
    await postgres.ask(`SELECT json_object_agg(name, count)::text FROM (${counts}) AS counts`),
  );
}

test('Drizzle inserts 2,500 rows and then one, goes on after an insert that is too large, and imports', async () => {
  await postgres.ask('CREATE TABLE users (id bigint PRIMARY KEY, name text NOT NULL)');
  expect(await runTypeScript('Drizzle', 'use-drizzle')).toEqual({
    single: `${FIRST + 2_500n}`,
    refusal: expect.stringContaining('raise minSize (10000)'),
  });
  expect(await rowsByName()).toEqual({ bulk: 2_500, single: 1, 'after too many': 1, import: 30_000 });
});

test('TypeORM numbers entities and plain objects in few calls, and keeps an ID that a row has', async () => {
  expect(await runTypeScript('TypeORM', 'use-typeorm')).toEqual({ single: `${FIRST}` });
  expect(await rowsByName()).toEqual({ renamed: 1, saved: 2_500, plain: 2_500, own: 1 });
  expect(await postgres.ask("SELECT min(id) || ' ' || max(id) FROM users")).toBe(`5 ${FIRST + 5_000n}`);
  expect(await requestsTo(node, 'Stream')).toBeLessThan(10);
});

test('SQLAlchemy numbers rows from threads and from forked children, in few calls', async () => {
  writeFileSync(join(cwd, 'recipe.py'), exampleUnder('orms.md', 'SQLAlchemy', 'python'));
  copyFileSync(join(ROOT, 'examples/service-config.json'), join(cwd, 'service-config.json'));
  addProgram('use_sqlalchemy.py');
  expect(JSON.parse(await outputOf(PYTHON, 'use_sqlalchemy.py'))).toEqual({ single: `${FIRST}` });
  expect(await rowsByName()).toEqual({
    single: 1,
    added: 2_500,
    thread: 10_000,
    child: 5_000,
    parent: 2_500,
  });
  expect(await requestsTo(node, 'Reserve')).toBeLessThan(30);
});

test('the pytest fixture gives each test an ephemeral server', async () => {
  writeFileSync(join(cwd, 'conftest.py'), exampleUnder('testing.md', 'From other languages', 'python'));
  writeFileSync(join(cwd, 'keyspaces.yaml'), '- { name: users, kind: sequence, start: 100 }');
  addProgram('test_fixture.py');
  expect(await outputOf(PYTHON, '-m', 'pytest', 'test_fixture.py')).toContain('2 passed');
});
