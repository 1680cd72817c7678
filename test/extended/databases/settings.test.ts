import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Snowflake } from '@sapphire/snowflake';
import { AdminClient } from '../../../dist/client/admin-client';
import { parseSpec } from '../../../dist/formats/keyspace-spec';
import { define } from '../../../dist/kinds/definitions';
import { CLI, idmint, startNode } from '../../support/nodes';
import { freePort } from '../../support/ports';
import { cleanUp, ROOT, run, tempDirectory } from '../../support/process';
import { plainStub } from '../../support/stub';
import { repeatsIn } from './counters';

afterAll(cleanUp);

const serve = (...flags: string[]) => [
  'serve',
  '--data-dir',
  tempDirectory(),
  '--listen',
  '127.0.0.1:0',
  '--http',
  '127.0.0.1:0',
  ...flags,
];

test.each([
  ['postgres://shop:sesame@127.0.0.1:1/shop', /must be NAME=URL/],
  ['postgres://shop:sesame@127.0.0.1:1/shop?sslmode=require', /must be NAME=URL/],
  ['main=oracle://shop:sesame@127.0.0.1:1/shop', /"main" needs a URL that starts with/],
  ['main=mysql://shop:sesame/x@127.0.0.1:1/shop', /"main" has a malformed URL/],
  ['main=mysql://shop:sesame%@127.0.0.1:1/shop', /"main" has a malformed URL/],
  ['main=redis://:sesame@127.0.0.1:1/one', /number of a Redis database/],
  ['main=mysql://shop:1?sesame@127.0.0.1:1/shop', /does not know its parameter number 1/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl-mode=REQUIRED&useSSL=true', /parameter number 2/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl-mode=PREFERRED', /ssl-mode must be one of/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl=true', /ssl must be/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl={"sesame":1}', /ssl must be/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl={}&ssl-mode=DISABLED', /not both/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?sslmode=require&ssl-mode=DISABLED', /sets ssl-mode twice/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl-mode=VERIFY_CA', /needs ssl-ca/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl-mode=VERIFY_IDENTITY', /needs a host name/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl-mode=REQUIRED&ssl-ca=/sesame', /ssl-ca must name a file/],
  ['main=mysql://shop:sesame@127.0.0.1:1/shop?ssl-ca=package.json', /needs an ssl-mode/],
  ['main=postgres://shop:sesame@127.0.0.1:1/shop?ssl-mode=REQUIRED', /does not know.* sslmode/],
  ['main=postgres://shop:sesame@127.0.0.1:1/shop?sslmode=allow', /sslmode must be one of/],
  ['main=postgres://shop:sesame@127.0.0.1:1/shop?ssl=true&sslmode=disable', /both on and off/],
  ['main=redis://:sesame@127.0.0.1:1?ssl=true', /does not know.*rediss:/],
  ['main=redis://:sesame@127.0.0.1:1?db=one', /db must be a number/],
  ['main=redis://:sesame@127.0.0.1:1 main=redis://:sesame@127.0.0.1:1', /names "main" twice/],
])('--database %s is refused in one line that does not quote it', async (value, why) => {
  const results = [
    await idmint(serve('--database', value)),
    await idmint(serve(), { env: { IDMINT_DATABASE: value } }),
  ];
  for (const { code, stdout, stderr } of results) {
    expect([code, stdout, stderr.trim().split('\n')]).toEqual([1, '', [expect.stringMatching(why)]]);
    expect(stderr).not.toMatch(/sesame|127/);
  }
});

test('without the drivers a node serves, and naming one is a one-line error', async () => {
  const copy = tempDirectory();
  for (const part of ['dist', 'proto', 'package.json'])
    cpSync(join(ROOT, part), join(copy, part), { recursive: true });
  mkdirSync(join(copy, 'node_modules'));
  const drivers = { postgres: 'pg', mysql: 'mysql2', redis: 'ioredis' };
  for (const name of readdirSync(join(ROOT, 'node_modules'))) {
    if (!Object.values(drivers).includes(name))
      symlinkSync(join(ROOT, 'node_modules', name), join(copy, 'node_modules', name));
  }
  const command = [CLI[0], join(copy, 'dist/cli/main.js')];
  // Jest puts the project's own modules on NODE_PATH.
  const env = { NODE_PATH: '' };
  expect(await plainStub((await startNode({ command, env })).address).next('default')).toHaveLength(1);
  for (const [scheme, driver] of Object.entries(drivers)) {
    expect(
      await run([...command, ...serve('--database', `main=${scheme}://:sesame@127.0.0.1:1`)], { env }),
    ).toEqual({
      code: 1,
      stdout: '',
      stderr: `error: the database "main" needs a driver; install it beside idmint with: npm install ${driver}\n`,
    });
  }
});

test('a node starts while its database is down, and only an admin of all keyspaces may name a counter', async () => {
  const tokens = join(tempDirectory(), 'tokens.json');
  const [team, root] = ['t'.repeat(32), 'r'.repeat(32)];
  const entries = [
    { name: 'team', token: team, rights: ['admin'], keyspaces: ['team-*'] },
    { name: 'root', token: root, rights: ['admin'] },
  ];
  writeFileSync(tokens, JSON.stringify(entries));
  const node = await startNode({
    args: ['--tokens', tokens, '--database', `main=redis://127.0.0.1:${await freePort()}`],
  });
  const spec = { name: 'team-orders', kind: 'sequence', counter: 'main/orders' };
  const as = (token: string) => new AdminClient({ servers: node.address, token });
  await expect(as(team).call('CreateKeyspace', { spec })).rejects.toMatchObject({ reason: 'NOT_ALLOWED' });
  await expect(as(team).call('ApplyKeyspaces', { specs: [spec] })).rejects.toMatchObject({
    reason: 'NOT_ALLOWED',
  });
  await expect(as(root).call('CreateKeyspace', { spec })).rejects.toThrow(
    'the database "main" is unavailable: connecting failed (ECONNREFUSED)',
  );
});

const settle = (spec: object) =>
  define(parseSpec({ name: 'orders', kind: 'sequence', ...spec }), Date.now(), {
    fraction: () => 0,
    hex: () => '',
  }).settings;
const TABLE = { counter: 'main/a', table: 't', keyColumn: 'k', valueColumn: 'v', stores: 'last-used' };

test.each([
  [{ counter: 'postgres://shop:sesame@db/shop' }, /^counter must be DATABASE\/KEY, where [\w -]+$/],
  [{ counter: 'main/' }, /must be DATABASE\/KEY/],
  [{ counter: 'main' }, /needs a Redis key/],
  [{ counter: 'main/a\0' }, /control characters/],
  [{ counter: 'main/a', scramble: true, max: 100 }, /--scramble cannot be combined/],
  [{ counter: 'main/a', kind: 'snowflake' }, /has no counter/],
  [{ counter: 'main/a', valueColumn: 'v' }, /needs its table/],
  [{ counter: 'main/a', preset: 'leaf', stores: 'last-used' }, /Leaf stores the next-free/],
  [{ table: 't' }, /describes a counter/],
  [{ ...TABLE, stores: undefined }, /say which number/],
  [{ ...TABLE, keyColumn: undefined }, /give both a key/],
  [{ ...TABLE, valueColumn: undefined }, /needs --value-column/],
  [{ ...TABLE, table: 'a.b.c' }, /SCHEMA.TABLE/],
  [{ ...TABLE, key_column: 'other' }, /given twice/],
])('the settings %j are refused', (spec, why) => {
  expect(() => settle(spec)).toThrow(why);
});

test('a preset is spelled out, and a file may spell a column as its flag or its field', () => {
  const { counter, table, stores } = TABLE;
  expect(settle({ counter, table, stores, 'key-column': 'k', value_column: 'v' })).toEqual(settle(TABLE));
  expect(settle({ counter, preset: 'leaf', table: 'ids.leaf' })).toEqual(
    settle({ counter, table: 'ids.leaf', keycolumn: 'biz_tag', valuecolumn: 'max_id', stores: 'next-free' }),
  );
});

test("a Snowflake keyspace keeps a library's layout and epoch, and stays clear of its worker IDs", async () => {
  const epoch = Date.UTC(2020, 0);
  const library = new Snowflake(epoch);
  // The node asks for more worker IDs than the keyspace has room for.
  const node = await startNode({ args: ['--worker-ids', '4'] });
  const layout = ['--kind', 'snowflake', '--layout', 'time:41,worker:10,sequence:12', '--epoch', `${epoch}`];
  await node.cli('keyspace', 'create', 'events', ...layout, '--workers', '512-514');
  const beganMs = Date.now();
  const old = Array.from({ length: 512 }, (_, i) =>
    library.generate({ workerId: BigInt(i >> 5), processId: BigInt(i & 31) }),
  );
  const ids = await plainStub(node.address).next('events', 50_000);
  const fields = ids.map((id) => library.deconstruct(id));
  const workers = new Set(fields.map(({ workerId, processId }) => Number(workerId * 32n + processId)));
  expect([...workers].filter((worker) => worker < 512 || worker > 514)).toEqual([]);
  expect(fields.every(({ timestamp }) => Math.abs(Number(timestamp) - beganMs) < 60_000)).toBe(true);
  expect(repeatsIn(old, ids)).toEqual([]);
  expect(JSON.parse(await node.cli('decode', `${old[37]}`, '--keyspace', 'events', '--json'))).toMatchObject({
    worker: 37,
    time: new Date(library.timestampFrom(old[37])).toISOString(),
  });
});

test("a range of workers is refused if another keyspace's nodes could hold its fallback worker, or the reverse", async () => {
  const node = await startNode();
  const spec = (workers: string) => ({ name: `w${workers}`, kind: 'snowflake', layout: 'js-safe', workers });
  const apply = (...ranges: string[]) => node.admin.call('ApplyKeyspaces', { specs: ranges.map(spec) });
  await expect(apply('16-23', '23-31')).rejects.toThrow(/"w23-31" \(23-31\) overlap those of "w16-23"/);
  expect((await apply('16-23', '24-31', '8-23')).created).toHaveLength(3);
  for (const workers of ['0-8', '0-30'])
    await expect(node.create('other', { ...spec(workers), name: 'other' })).rejects.toMatchObject({
      reason: 'INVALID_DEFINITION',
    });
  await node.admin.call('RetireKeyspace', { name: 'w8-23' });
  expect((await apply('0-8')).created).toEqual(['w0-8']);
});
