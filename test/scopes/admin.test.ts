import { once } from 'node:events';
import { clientOf, metric } from '../client/support';
import { errorOf } from '../recovery/commands';
import { fileWith, outcomeOf } from '../server/fixtures';
import { CLI, idmintOk, type NodeProcess, startNode } from '../support/nodes';
import { cleanUp, spawnTethered } from '../support/process';
import { eventually } from '../support/wait';
import { GAPLESS, ledgerOf, linesOf, names, SCOPED, scopesOf, TICKETS, waysTo } from './fixtures';

let node: NodeProcess;
let draw: ReturnType<typeof waysTo>['client'];

beforeAll(async () => {
  node = await startNode();
  draw = waysTo(node).client;
});
afterAll(cleanUp);

const advance = (name: string, scope: string, past: string) =>
  node.admin.call('AdvanceScopes', { name, targets: [{ scope, past }] });
const update = (name: string, spec: object) => node.admin.call('UpdateKeyspace', { spec: { name, ...spec } });
const specOf = async (name: string) => (await node.admin.call('GetKeyspace', { name })).keyspace?.spec;
const jsonLines = (text: string) => text.split('\n').map((line) => JSON.parse(line));

describe('advance', () => {
  test('moves one scope forward, and never back', async () => {
    await node.create('moved', { ...SCOPED, start: '10', step: '5' });
    await node.cli('keyspace', 'advance', 'moved', '--scope', 'a', '--past', '101');
    await advance('moved', 'a', '20');
    expect([await draw('moved', { scope: 'a' }), await draw('moved', { scope: 'b' })]).toEqual([
      ['105'],
      ['10'],
    ]);
    expect(await outcomeOf(node.admin.call('AdvanceKeyspace', { name: 'moved', past: '500' }))).toBe(
      'INVALID_SCOPE',
    );
  });

  test('reads a CSV of more scopes than one call holds, which are then listed in pages', async () => {
    await node.create('imported', TICKETS);
    const scopes = names(5_100);
    const input = `\uFEFFtenant;last\r\n${scopes.map((scope, i) => `${scope};${i + 1}\r\n`).join('')};\r\n`;
    const args = ['keyspace', 'advance', 'imported', '--from', '-', '--server', node.address];
    expect(await idmintOk(args, { input })).toMatch(/5,100 scopes.* 5,100 of them new.*"tenant, last"/);
    expect(jsonLines(await node.cli('keyspace', 'scopes', 'imported', '--json'))).toEqual(
      scopes.map((scope, i) => ({ scope, count: `${i + 1}`, current: `${scope}-${i + 1}` })),
    );
    expect(await node.cli('keyspace', 'scopes', 'imported', '--after', 's00009', '--limit', '1')).toMatch(
      /^SCOPE +COUNT +CURRENT\ns00010 +11 +s00010-11$/,
    );
    expect(await draw('imported', { scope: 's05099' })).toEqual(['s05099-5101']);
  });

  test('shows its progress while an import takes long', async () => {
    await node.create('slow', SCOPED);
    node.pause();
    const args = ['keyspace', 'advance', 'slow', '--from', fileWith('a,1\nb,2\n'), '--server', node.address];
    const child = spawnTethered([...CLI, ...args]);
    const exited = once(child, 'exit');
    const [said] = await once(child.stderr as NodeJS.ReadableStream, 'data').finally(() => node.resume());
    expect(`${said}`).toMatch(/^checked 0 of 2 scopes\n/);
    expect(await exited).toEqual([0, null]);
  });

  test.each([
    ['unreadable', 'z,many', /row 5001: .*"many"/],
    ['too-high', 'z,5000', /scope "z"/],
    ['too-many', 'y,1\nz,1', /5002 scopes.*--max-scopes/],
  ])('applies nothing if the last row is %s', async (name, last, message) => {
    await node.create(name, { ...SCOPED, max: '1000', maxScopes: 5_001 });
    const file = fileWith(`${names(5_000).join(',1\n')},1\n${last}\n`);
    expect(await errorOf('keyspace', 'advance', name, '--from', file, '--server', node.address)).toMatch(
      message,
    );
    expect(await scopesOf(node, name)).toEqual([]);
  });
});

describe('the ledger', () => {
  const LINES = [
    'a-1 one',
    'a-2 many',
    'a-3 many',
    'a-4 many',
    'a-5 many',
    'a-6..a-416 advance',
    'a-417 late',
  ];
  const ALL = [...LINES, 'ab-1 one'];

  beforeAll(async () => {
    await node.create('audited', { ...TICKETS, gapless: true });
    await draw('audited', { scope: 'ab', idempotencyKey: 'one' });
    await draw('audited', { scope: 'a', idempotencyKey: 'one' });
    await draw('audited', { scope: 'a', idempotencyKey: 'many', count: 4 });
    await advance('audited', 'a', '416');
    await draw('audited', { scope: 'a', idempotencyKey: 'late' });
  });

  test.each([
    [{}, ALL],
    [{ scope: 'a' }, LINES],
    [{ scope: 'b' }, []],
    [{ id: 'a-417' }, ['a-417 late']],
    [{ id: '000417' }, ['a-417 late']],
    [{ id: 'a-3' }, ['a-3 many']],
    [{ id: 'a-100' }, ['a-6..a-416 advance']],
    [{ id: 'a-418' }, []],
    [{ id: '1' }, ['a-1 one', 'ab-1 one']],
    [{ id: 'a-1', scope: 'ab' }, []],
    [{ idempotencyKey: 'one' }, ['a-1 one', 'ab-1 one']],
    [{ idempotencyKey: 'one', scope: 'a' }, ['a-1 one']],
    [{ idempotencyKey: 'many' }, LINES.slice(1, 5)],
    [{ idempotencyKey: 'man' }, []],
    [{ to: '2020-01' }, []],
  ])('answers %j, whatever the size of a page', async (search, lines) => {
    for (const pageSize of [0, 1, 2, 3])
      expect(await linesOf(node, 'audited', { ...search, pageSize })).toEqual(lines);
  });

  test('is exported as JSON lines, and filtered by the flags', async () => {
    const time = expect.stringMatching(/^\d{4}-.*Z$/);
    expect(jsonLines(await node.cli('ledger', 'audited', '--json')).slice(5, 7)).toEqual([
      { id: 'a-6', lastId: 'a-416', skipped: '411', jump: 'advance', scope: 'a', caller: 'local', time },
      { id: 'a-417', idempotencyKey: 'late', scope: 'a', caller: 'local', time },
    ]);
    const flags = ['--scope', 'a', '--idempotency-key', 'many', '--id', '4', '--from', '2020-01'];
    expect(await node.cli('ledger', 'audited', ...flags)).toMatch(/^ID .* KEY\na-4 +a +\S+ +local +many$/);
  });

  test('refuses a search that it cannot answer', async () => {
    const outcome = (search: object) =>
      outcomeOf(node.admin.call('ListLedger', { name: 'audited', ...search }));
    for (const search of [
      { pageToken: 'junk' },
      { pageSize: 5_001 },
      { from: 'March' },
      { from: '2027-13' },
      { to: '2027-02-30' },
      { from: '2027-03', to: '2027-02' },
    ])
      expect([search, await outcome(search)]).toEqual([search, 'INVALID_REQUEST']);
    expect(await outcome({ id: 'nonsense' })).toBe('INVALID_ID');
    expect(await outcome({ name: 'default' })).toBe('WRONG_KIND');
  });

  test('explains every number of a stepped sequence without scopes', async () => {
    await node.create('stepped', { kind: 'sequence', gapless: true, start: '100', step: '10' });
    await node.admin.call('AdvanceKeyspace', { name: 'stepped', past: '125' });
    await draw('stepped', { idempotencyKey: 'k', count: 2 });
    expect(await linesOf(node, 'stepped')).toEqual(['100..120 advance', '130 k', '140 k']);
    expect(await linesOf(node, 'stepped', { id: '140' })).toEqual(['140 k']);
  });
});

describe('limits', () => {
  const problemsOf = async (name: string) =>
    (await node.status()).problems.filter((problem) => problem.includes(`"${name}"`));

  test('new scopes are warned of at 80% and refused at the limit, while old ones go on', async () => {
    await node.create('crowded', { ...SCOPED, maxScopes: 5 });
    for (const scope of 'abc') await draw('crowded', { scope });
    expect(await problemsOf('crowded')).toEqual([]);
    await draw('crowded', { scope: 'd' });
    expect(await problemsOf('crowded')).toEqual([
      expect.stringMatching(/80% of its room for scopes.*--max-scopes/),
    ]);
    const outcomes = await Promise.all([...'efg'].map((scope) => outcomeOf(draw('crowded', { scope }))));
    expect(outcomes.sort()).toEqual(['TOO_MANY_SCOPES', 'TOO_MANY_SCOPES', 'served']);
    expect(await outcomeOf(advance('crowded', 'z', '5'))).toBe('TOO_MANY_SCOPES');
    expect(await draw('crowded', { scope: 'a' })).toEqual(['2']);

    await node.cli('keyspace', 'update', 'crowded', '--max-scopes', '100');
    expect(await draw('crowded', { scope: 'z' })).toEqual(['1']);
    expect(await problemsOf('crowded')).toEqual([]);
  });

  test('new keys are warned of at 80% and refused when their room is full, and none is forgotten', async () => {
    await node.create('full', { ...SCOPED, receiptRoom: 1 });
    const keys = names(2_000, 'k'.repeat(250));
    const drawAll = (some: string[]) =>
      Promise.all(some.map((idempotencyKey) => outcomeOf(draw('full', { scope: 'a', idempotencyKey }))));
    await drawAll(keys.slice(0, 1));
    await drawAll(keys.slice(1, 1_400));
    expect(await problemsOf('full')).toEqual([]);
    await drawAll(keys.slice(1_400, 1_500));
    expect(await problemsOf('full')).toEqual([
      expect.stringMatching(/8\d% of its room for receipts.*--receipt-room/),
    ]);
    const refused = (await drawAll(keys.slice(1_500))).filter((outcome) => outcome === 'RECEIPTS_FULL');
    expect(refused.length).toBeGreaterThan(0);
    expect(await draw('full', { scope: 'a', idempotencyKey: keys[0] })).toEqual(['1']);
    expect(await draw('full', { scope: 'a' })).toEqual([`${keys.length - refused.length + 1}`]);

    await update('full', { receiptRoom: 2 });
    expect(await drawAll(['new'])).toEqual(['served']);
  });

  test('the metrics show how much of each room is used', async () => {
    // A node surveys its keyspaces at the first scrape, and then only now and then.
    await node.create('measured', { ...SCOPED, maxScopes: 5, receiptRoom: 1 });
    for (const scope of 'abcd') await draw('measured', { scope, idempotencyKey: 'k' });
    const { keyspace } = await node.admin.call('GetKeyspace', { name: 'measured' });
    const ratio = (room: string) => metric(node, `idmint_keyspace_${room}_used_ratio{keyspace="measured"}`);
    await eventually(async () => expect(await ratio('scopes')).toBe(0.8), { timeoutMs: 30_000 });
    expect(await ratio('receipts')).toBeGreaterThan(0);
    expect(await ratio('receipts')).toBe(Number(keyspace?.usage?.receiptBytes) / 2 ** 20);
  });

  test('a shorter time to remember frees keys and their room, but no number', async () => {
    await node.create('forgetful', GAPLESS);
    await draw('forgetful', { scope: 'a', idempotencyKey: 'k' });
    await node.cli('keyspace', 'update', 'forgetful', '--remember', '1s');
    await eventually(async () => expect(await ledgerOf(node, 'forgetful')).toEqual([]));
    expect((await node.admin.call('GetKeyspace', { name: 'forgetful' })).keyspace?.usage?.receiptBytes).toBe(
      '0',
    );
    expect(await clientOf(node).next('forgetful', { scope: 'a', idempotencyKey: 'k' })).toBe(2n);
  });

  test('they have defaults, and apply keeps those that its file leaves out', async () => {
    const specs = [
      { name: 'kept', ...SCOPED },
      { name: 'yearly', ...TICKETS, template: '{time:yyyy}-{counter}', gapless: true },
    ];
    await node.admin.call('ApplyKeyspaces', { specs });
    expect(await specOf('kept')).toMatchObject({ maxScopes: 1_000_000, remember: '30d', receiptRoom: 128 });
    expect(await specOf('yearly')).toMatchObject({ maxScopes: 100_000, remember: 'forever' });
    const limits = { maxScopes: 7, remember: 'forever', receiptRoom: 3 };
    await update('kept', limits);
    expect(await node.admin.call('ApplyKeyspaces', { specs })).toMatchObject({
      unchanged: ['kept', 'yearly'],
    });
    await node.admin.call('ApplyKeyspaces', { specs: [{ ...specs[0], maxScopes: 8 }] });
    expect(await specOf('kept')).toMatchObject({ ...limits, maxScopes: 8 });
    await expect(update('kept', { gapless: true })).rejects.toThrow(/gapless cannot change/);
    await expect(update('kept', { scoped: false })).rejects.toThrow(/scoped/);
  });
});
