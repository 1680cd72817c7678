import { idmintOk, type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { cliError, cliJson, fileWith } from './helpers';

let node: NodeProcess;

beforeAll(async () => {
  node = await startNode();
});
afterAll(cleanUp);

const apply = (text, ...flags) => cliJson(node, 'keyspace', 'apply', fileWith(text), ...flags);
const everything = () => node.admin.collect('ListKeyspaces');
const outcome = (lists) => ({ created: [], updated: [], unchanged: [], changes: [], examples: {}, ...lists });

const FILE = `keyspaces:
  - name: users
    kind: sequence
    start: 9007199254740993
    max: 9223372036854775805
  - name: events
    kind: snowflake
    layout: twitter
    datacenter: 0
    epoch: 2020-01-01
  - name: invoices
    kind: code
    template: "{time:yyyy}-{counter:6}"
    zone: Europe/Berlin
    scramble: true
`;
const NAMES = ['users', 'events', 'invoices'];

test('a dry run says what would happen, and changes nothing', async () => {
  const before = await everything();
  const file = fileWith('- {name: planned, kind: uuid}\n- {name: default, kind: snowflake, spread: 2}');
  expect(await node.cli('keyspace', 'apply', file, '--dry-run')).toBe(
    'would create planned\nwould update default\n  spread: all -> 2\n0 unchanged',
  );
  expect(await everything()).toEqual(before);
});

describe('a file that was applied', () => {
  beforeAll(async () =>
    expect(await apply(FILE)).toEqual(
      outcome({ created: NAMES, examples: { invoices: expect.stringMatching(/^\d{4}-\d{6}$/) } }),
    ),
  );

  test('keeps every digit of its numbers', async () => {
    const { keyspace } = await node.admin.call('GetKeyspace', { name: 'users' });
    expect(keyspace.spec).toMatchObject({ start: '9007199254740993', max: '9223372036854775805' });
    expect(await plainStub(node.address).next('users')).toEqual([9007199254740993n]);
  });

  test('changes nothing the second time, not even a scramble key', async () => {
    const stub = plainStub(node.address);
    const [id] = await stub.texts('invoices');
    expect(await apply(FILE)).toEqual(outcome({ unchanged: NAMES }));
    await node.stop();
    await node.start();
    expect(await plainStub(node.address).call('Decode', { keyspace: 'invoices', id })).toMatchObject({
      counter: '1',
    });
  });

  test('reads the same with a BOM, CRLF, blank lines and other letter case', async () => {
    const recased = FILE.replace(/\w+(?=: |:\n)|sequence|twitter|Berlin/g, (word) => word.toUpperCase());
    expect(await apply(`\uFEFF${recased}\n\n`.replaceAll('\n', '\r\n'))).toEqual(
      outcome({ unchanged: NAMES }),
    );
  });

  test('is updated from JSON on standard input, and the keyspaces left out stay', async () => {
    const input =
      '[{"name": "users", "kind": "sequence", "start": 9007199254740993, "max": 9223372036854775806}]';
    const printed = await idmintOk(['keyspace', 'apply', '-', '--server', node.address], { input });
    expect(printed).toBe('updated users\n  max: 9223372036854775805 -> 9223372036854775806\n0 unchanged');
    const specs = (await everything())[0].keyspaces.map(({ spec }) => spec);
    expect(specs.map(({ name }) => name)).toEqual(expect.arrayContaining(NAMES));
    expect(specs.find(({ name }) => name === 'users').max).toBe('9223372036854775806');
  });
});

test('only a max that is written out raises the max', async () => {
  const maxOf = async () => (await cliJson(node, 'keyspace', 'show', 'capped')).max;
  await node.create('capped', { kind: 'sequence', max: '2147483647' });
  expect(await apply('- {name: capped, kind: sequence}')).toEqual(outcome({ unchanged: ['capped'] }));
  await apply('- {name: capped, kind: sequence, spread: 2}');
  expect(await maxOf()).toBe('2147483647');

  const raising = '- {name: capped, kind: sequence, spread: 2, max: 4294967295}';
  const changes = [{ keyspace: 'capped', setting: 'max', oldValue: '2147483647', newValue: '4294967295' }];
  expect(await apply(raising, '--dry-run')).toEqual(outcome({ updated: ['capped'], changes }));
  expect(await maxOf()).toBe('2147483647');
  expect(await apply(raising)).toEqual(outcome({ updated: ['capped'], changes }));
  expect(await maxOf()).toBe('4294967295');
});

test.each([true, false])('too many keyspaces are refused when dry_run is %s', async (dryRun) => {
  const specs = Array.from({ length: 20_000 }, (_, i) => ({ name: `many-${i}`, kind: 'uuid' }));
  await expect(node.admin.call('ApplyKeyspaces', { specs, dryRun })).rejects.toThrow(
    '20000 keyspaces at most',
  );
});

test.each([
  ['{name: b, kind: sequence, strat: 5}', 'keyspace "b": "strat" is not a setting'],
  ['{name: b, kind: sequence, max: 9223372036854775808}', 'max must be a whole number'],
  ['{name: b, kind: uuid, step: 2}', 'a uuid keyspace has no step'],
  ['{name: b, kind: code, template: "{time:MMdd}{counter:3}"}', 'has no year'],
  ['{name: default, kind: snowflake, layout: js-safe}', 'layout cannot change'],
  ['{name: first, kind: uuid}', 'declared twice'],
])('nothing is applied from a file that holds %s', async (entry, cause) => {
  const before = await everything();
  const file = fileWith(`- {name: first, kind: sequence}\n- ${entry}\n- {name: last, kind: uuid}\n`);
  expect(await cliError(node, 'keyspace', 'apply', file)).toContain(cause);
  expect(await cliError(node, 'keyspace', 'apply', file, '--dry-run')).toContain(cause);
  expect(await everything()).toEqual(before);
});
