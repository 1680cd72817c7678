import { passesLuhn } from '../support/luhn';
import { type NodeProcess, startCluster, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { type PlainStub, refusalOf } from '../support/stub';
import { ascending, cliError, cliJson, counting, repeatsIn, stubsOf } from './helpers';

const uuid = (version) =>
  RegExp(`^[0-9a-f]{8}-[0-9a-f]{4}-${version}[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`);
const DECIMAL = /^[1-9]\d*$/;
const ORDER = 'ORD{time:yyMMddHHmmss}{shard:2}{infix:2}{serial:4}';

/** Name, spec, what its IDs look like, and what else than a time they decode to. */
const KEYSPACES = [
  ['snowflake', { kind: 'snowflake' }, DECIMAL, { fallback: false }],
  ['js-safe', { kind: 'snowflake', layout: 'js-safe' }, /^[1-9]\d{0,15}$/, { fallback: false }],
  ['twitter', { kind: 'snowflake', layout: 'twitter', datacenter: 31 }, DECIMAL, { datacenter: 31 }],
  ['discord', { kind: 'snowflake', layout: 'discord', datacenter: 0 }, DECIMAL, { datacenter: 0 }],
  ['sonyflake', { kind: 'snowflake', layout: 'sonyflake' }, DECIMAL, { fallback: false }],
  [
    'custom',
    { kind: 'snowflake', layout: 'worker:8,sequence:14,time:36', tick: '100ms', epoch: '2020-02-02' },
    DECIMAL,
    { fallback: false },
  ],
  [
    'order',
    { kind: 'code', template: ORDER, shards: 16, scramble: true },
    /^ORD\d{12}03\d{6}$/,
    { shard: 3 },
  ],
  [
    'payment',
    { kind: 'code', template: '{time:yyyyMMddHHmmssSSS}-{infix:3}-{serial:3}', zone: 'Asia/Shanghai' },
    /^\d{17}-\d{3}-\d{3}$/,
    { fallback: false },
  ],
  ['uuid7', { kind: 'uuid' }, uuid(7), { version: 7 }],
] as const;

describe.each([
  ['standalone', async () => [await startNode()]],
  ['in a cluster', async () => (await startCluster()).nodes],
])('%s', (_, start) => {
  let nodes: NodeProcess[];
  let stubs: PlainStub[];
  let last: NodeProcess;

  beforeAll(async () => {
    nodes = await start();
    stubs = stubsOf(nodes);
    last = nodes[nodes.length - 1];
  });
  afterAll(cleanUp);

  /** Six calls at once, over all nodes. */
  async function draw(keyspace, count, shardKey?) {
    const calls = Array.from({ length: 6 }, (_, i) =>
      stubs[i % stubs.length].call('Next', { keyspace, count, shardKey }),
    );
    return (await Promise.all(calls)).flatMap(({ ids, textIds }) => [...ids, ...textIds]);
  }
  const decode = (keyspace, id) => stubs[0].call('Decode', { keyspace, id: `${id}` });

  test.each(KEYSPACES)(
    '%s IDs are distinct and decode to when they were issued',
    async (name, spec, form, fields) => {
      await nodes[0].create(name, spec);
      const startMs = Date.now();
      const ids = await draw(name, 600, 'shards' in spec ? 35 : undefined);
      expect(new Set(ids).size).toBe(3_600);
      expect(ids.filter((id) => !form.test(id))).toEqual([]);
      const decoded = await decode(name, ids.at(-1));
      expect(decoded).toMatchObject({ kind: spec.kind, ...fields });
      expect(Date.parse(decoded.time)).toBeGreaterThan(startMs - 5_000);
      expect(Date.parse(decoded.time)).toBeLessThan(Date.now() + 1_100);
    },
  );

  test.each([
    ['snowflake --layout twitter --datacenter 7 --epoch 2020-01-01', [], DECIMAL, { datacenter: 7 }],
    ['sequence --start 9007199254740993 --step 2 --strict', [], /^900719925474099[35]$/, { index: '1' }],
    [
      'code --template R{shard:1}-{counter:3} --shards 4',
      ['--shard-key', '6'],
      /^R2-00[12]$/,
      { counter: '2' },
    ],
    ['uuid --version 4', [], uuid(4), { version: 4 }],
  ])('the command line makes, draws from and decodes a %s', async (flags, more, form, fields) => {
    const name = `cli-${flags.split(' ')[0]}`;
    await nodes[0].cli('keyspace', 'create', name, '--kind', ...flags.split(' '));
    const ids = (await last.cli('next', name, '-n', '2', ...more)).split('\n');
    expect(ids).toEqual([expect.stringMatching(form), expect.stringMatching(form)]);
    expect(await cliJson(last, 'decode', ids[1], '--keyspace', name)).toMatchObject(fields);
  });

  test('a sequence counts from its start in steps, and ends at its max', async () => {
    await nodes[0].create('steps', { kind: 'sequence', start: '1000', step: '10', max: '1605' });
    expect(ascending((await draw('steps', 10)).map(BigInt))).toEqual(counting(1000n, 60, 10n));
    expect(await refusalOf(stubs[0].next('steps', 2))).toMatchObject({ code: 'OUT_OF_RANGE' });
    expect(await stubs[0].next('steps')).toEqual([1600n]);
    expect(await refusalOf(decode('steps', 1001))).toMatchObject({ reason: 'INVALID_ID' });
  });

  test('a scrambled sequence issues each of its IDs once, in no order that shows the count', async () => {
    await nodes[0].create('hidden', { kind: 'sequence', start: '10000', max: '27999', scramble: true });
    const ids = (await draw('hidden', 3_000)).map(BigInt);
    expect(ascending(ids).join()).toBe(counting(10_000n, 18_000).join());
    const rises = ids.filter((id, i) => id > ids[i - 1]).length;
    expect(rises / ids.length).toBeCloseTo(0.5, 1);
    expect(await refusalOf(stubs[0].next('hidden'))).toMatchObject({ reason: 'KEYSPACE_EXHAUSTED' });
    expect(await refusalOf(stubs[0].call('Reserve', { keyspace: 'hidden' }))).toMatchObject({
      reason: 'WRONG_KIND',
    });
  });

  test('a scrambled counter fills its width with no collision, and decodes to the true count', async () => {
    await nodes[0].create('tickets', { kind: 'code', template: 'T-{counter:4}{check}', scramble: true });
    const first = await stubs[0].texts('tickets', 99);
    expect(Math.max(...first.map((code) => Number(code.slice(2, 6))))).toBeGreaterThan(5_000);
    expect(await decode('tickets', first[41])).toMatchObject({ counter: '42' });
    const codes = [...first, ...(await draw('tickets', 1_650))];
    expect(codes.filter((code) => !(/^T-(?!0000)\d{5}$/.test(code) && passesLuhn(code)))).toEqual([]);
    expect(repeatsIn(codes)).toBe(0);
    expect(await refusalOf(stubs[0].texts('tickets'))).toMatchObject({ code: 'OUT_OF_RANGE' });
  });

  test('a full serial is refused if the next tick is far off, and never wraps', async () => {
    await nodes[0].create('yearly', { kind: 'code', template: '{time:yyyy}{infix:1}{serial:1}' });
    expect((await stubs[0].texts('yearly', 10)).map((code) => code.at(-1)).join('')).toBe('0123456789');
    expect(await refusalOf(stubs[0].texts('yearly'))).toMatchObject({ code: 'OUT_OF_RANGE' });
  });

  test('decode catches a mistyped code', async () => {
    await nodes[0].create('checked', { kind: 'code', template: 'C-{counter:4}{check}' });
    expect(await stubs[0].texts('checked')).toEqual(['C-00018']);
    expect(await cliError(last, 'decode', 'C-00108', '--keyspace', 'checked')).toContain('check digit');
    for (const id of ['C-00000', 'C-0001', ''])
      expect(await refusalOf(decode('checked', id))).toMatchObject({ reason: 'INVALID_ID' });
  });

  test('a shard key is needed where there is a {shard}, and refused elsewhere', async () => {
    await nodes[0].create('sharded', { kind: 'code', template: '{shard:2}-{counter:2}' });
    for (const [keyspace, shardKey] of [['sharded'], ['sharded', -1], ['default', 0]] as const)
      expect(await refusalOf(stubs[0].texts(keyspace, 1, shardKey))).toMatchObject({
        reason: 'INVALID_REQUEST',
      });
    const codes = [];
    for (const [i, shardKey] of [0, '9223372036854775807', 142].entries())
      codes.push(...(await stubs[i % stubs.length].texts('sharded', 1, shardKey)));
    expect(codes).toEqual(['00-01', '07-02', '42-03']);
  });

  test("one node's version 7 UUIDs rise, and no other text decodes as one", async () => {
    await nodes[0].create('rising', { kind: 'uuid' });
    const ids = await stubs[0].texts('rising', 5_000);
    expect(ids.filter((id, i) => id <= ids[i - 1])).toEqual([]);
    expect(await decode('rising', '017F22E2-79B0-7CC3-98C4-DC0C0C07398F')).toMatchObject({
      time: '2022-02-22T19:22:22.000Z',
    });
    for (const id of [crypto.randomUUID(), '42'])
      expect(await refusalOf(decode('rising', id))).toMatchObject({ reason: 'INVALID_ID' });
  });
});
