import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { applicationDirectory, clientOf } from '../../client/support';
import { type DatabaseServer, startPostgres } from '../../support/databases';
import { type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, ROOT, type RunOptions, run } from '../../support/process';

jest.setTimeout(180_000);

// The page's commands run once, in order. The other tests go on with the files and the table that they leave.

const PAGE = readFileSync(join(ROOT, 'docs/invoices.md'), 'utf8');
const BLOCKS = Array.from(PAGE.matchAll(/^```(\w+)\n([\s\S]*?)^```/gm), ([, language, code]) => ({
  language,
  code,
}));
const blocksIn = (wanted) => BLOCKS.filter(({ language }) => language === wanted).map(({ code }) => code);
const COMMANDS = blocksIn('sh')
  .flatMap((code) => code.split('\n'))
  .filter((line) => line !== '' && !/^(#|npm install)/.test(line));

const printed = new Map();
let node: NodeProcess;
let postgres: DatabaseServer;
let options: RunOptions;

const inAnyYear = (text) => text.trim().replace(/INV-\d{4}-/g, 'INV-');

async function succeed(...command) {
  const { code, stdout, stderr } = await run(command, options);
  expect({ command, code, stderr }).toEqual({ command, code: 0, stderr: '' });
  return inAnyYear(stdout);
}

const shell = (line) =>
  succeed('bash', '-c', line.replace(':7071', `:${node.httpPort}`).replace(/^curl /, 'curl -sS --fail '));

/** Runs code in a process of its own, with the page's functions. Resolves with the value of `code`. */
async function application(code) {
  const program = `import { close, issueInvoice, saveDraft } from './invoices.mjs';
    console.log(JSON.stringify(await ${code}));
    await close();`;
  return JSON.parse(await succeed(process.execPath, '--input-type=module', '-e', program));
}

/** The number, draft and problem of each row that the page's query finds for a tenant. */
async function problemsOf(tenant) {
  const rows = (await shell(COMMANDS.find((line) => line.includes('reconcile.sql')))).split('\n');
  return rows
    .map((row) => row.split('|').map((cell) => cell.trim()))
    .filter(([first]) => first === tenant)
    .map((cells) => cells.slice(1));
}

beforeAll(async () => {
  [node, postgres] = await Promise.all([startNode(), startPostgres()]);
  const cwd = applicationDirectory();
  symlinkSync(join(ROOT, 'node_modules/pg'), join(cwd, 'node_modules/pg'));
  for (const { code } of BLOCKS) {
    const [, name] = /^(?:--|\/\/) (\w+\.\w+)\n/.exec(code) ?? [];
    if (name) writeFileSync(join(cwd, name), code);
  }
  const postgresBin = await postgres.ask("SELECT setting FROM pg_config WHERE name = 'BINDIR'");
  const env = {
    IDMINT_SERVER: node.address,
    DATABASE_URL: postgres.url,
    PATH: `${cwd}/node_modules/.bin:${postgresBin}:${process.env.PATH}`,
    PSQLRC: '/dev/null',
  };
  options = { cwd, env };
  for (const line of COMMANDS) printed.set(line, await shell(line));
});
afterAll(cleanUp);

test('the commands and the program print what their comments say', async () => {
  const commented = COMMANDS.filter((line) => line.includes(' # '));
  expect(commented.length).toBeGreaterThan(3);
  for (const line of commented) expect(printed.get(line)).toBe(inAnyYear(line.split(' # ')[1]));
  expect(printed.get('node main.mjs')).toBe(inAnyYear(/\/\/ (INV-.*)/.exec(PAGE)[1]));
  expect(inAnyYear(await postgres.ask("SELECT number FROM invoices WHERE tenant = 'initech'"))).toBe(
    'INV-000001',
  );
});

test("the ledger's JSON lines are those on the page", () => {
  const parse = (text) => text.split('\n').map((line) => JSON.parse(line));
  const time = expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z$/);
  expect(parse(printed.get('idmint ledger invoices --json'))).toEqual(
    parse(inAnyYear(blocksIn('json')[0])).map((line) => ({ ...line, time })),
  );
});

test('drafts that are each issued three times at once get the numbers 1 to n', async () => {
  const answers = await application(`Promise.all(Array.from({ length: 20 }, async () => {
    const id = await saveDraft('hooli', 100);
    return Promise.all([id, id, id.toUpperCase()].map(issueInvoice));
  }))`);
  const series = Array.from({ length: 20 }, (_, i) => `INV-${`${i + 1}`.padStart(6, '0')}`);
  expect(answers.sort()).toEqual(series.map((number) => [number, number, number]));
  expect(await problemsOf('hooli')).toEqual([]);
});

test('the query finds a number that was drawn and not stored, and issuing again stores it', async () => {
  // These characters would break a careless import of JSON lines.
  const tenant = 'Müller, "A\\B"';
  const id = await application(`saveDraft(${JSON.stringify(tenant)}, 100)`);
  await postgres.ask('ALTER TABLE invoices ADD CONSTRAINT broken CHECK (number IS NULL) NOT VALID');
  expect(await application(`issueInvoice('${id}').catch((error) => error.constraint)`)).toBe('broken');
  await postgres.ask('ALTER TABLE invoices DROP CONSTRAINT broken');
  expect(await application(`saveDraft(${JSON.stringify(tenant)}, 200).then(issueInvoice)`)).toBe(
    'INV-000002',
  );

  expect(await problemsOf(tenant)).toEqual([['INV-000001', id, 'not stored']]);
  expect(await application(`issueInvoice('${id}')`)).toBe('INV-000001');
  expect(await problemsOf(tenant)).toEqual([]);
});

test('the query tells a deleted draft from a changed number, and passes over jumps and open drafts', async () => {
  await node.admin.call('AdvanceScopes', { name: 'invoices', targets: [{ scope: 'wayne', past: '10' }] });
  const [deleted, changed] = await application(
    `Promise.all([1, 2, 3].map((total) => saveDraft('wayne', total)))`,
  );
  await application(`issueInvoice('${deleted}').then(() => issueInvoice('${changed}'))`);
  await postgres.ask(`DELETE FROM invoices WHERE id = '${deleted}'`);
  await postgres.ask(`UPDATE invoices SET number = 'other' WHERE id = '${changed}'`);
  expect(await problemsOf('wayne')).toEqual([
    ['INV-000011', deleted, 'no draft'],
    ['INV-000012', changed, 'another number'],
  ]);
});

test("each refusal in the page's table has that status and reason over HTTP", async () => {
  await node.create('small', { kind: 'sequence', gapless: true, receiptRoom: 1 });
  const client = clientOf(node);
  const draw = (_, i) => client.next('small', { idempotencyKey: `${i}`.padEnd(255, '.') });
  await client.next('small', { idempotencyKey: 'known' });
  await Promise.allSettled(Array.from({ length: 2_000 }, draw));
  const ask = async (key, count = 1) => {
    const headers = key ? { 'Idempotency-Key': key } : {};
    const response = await node.http(`/v1/keyspaces/small/ids?count=${count}`, { method: 'POST', headers });
    const { error: { code = 'OK', reason } = {} } = await response.json();
    return `| ${response.status} | \`${code}\` | ${reason ? `\`${reason}\` ` : ''}|`;
  };
  const answers = await Promise.all([ask('known'), ask(), ask('known', 2), ask('new')]);
  expect(answers).toEqual(PAGE.match(/\| \d{3} \| .*/g));
});
