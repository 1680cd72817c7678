import { clientOf } from '../client/support';
import { errorOf } from '../recovery/commands';
import { httpCall, outcomeOf } from '../server/fixtures';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { GAPLESS, ledgerOf, ODD_SCOPES, SCOPED, scopesOf, TICKETS, WAYS, waysTo } from './fixtures';

const TEXT_WAYS = WAYS.filter((way) => way !== 'Reserve');

let node: NodeProcess;
let ways: ReturnType<typeof waysTo>;
let client: ReturnType<typeof clientOf>;

beforeAll(async () => {
  node = await startNode();
  ways = waysTo(node);
  client = clientOf(node);
  await node.create('scoped', { ...SCOPED, start: '10', step: '5' });
  await node.create('gapless', GAPLESS);
  await node.create('plain', { kind: 'sequence' });
  await node.create('tickets', TICKETS);
});
afterAll(cleanUp);

describe.each(WAYS)('through %s', (way) => {
  test('each scope counts by itself', async () => {
    expect(await ways[way]('scoped', { scope: `${way} a`, count: 2 })).toEqual(['10', '15']);
    expect(await ways[way]('scoped', { scope: `${way} b` })).toEqual(['10']);
    expect(await ways[way]('scoped', { scope: `${way} a` })).toEqual(['20']);
  });

  test('a key gets the same IDs in its scope, however it is asked again', async () => {
    const call = { scope: way, idempotencyKey: 'a "draft"', count: 2 };
    expect(await ways[way]('gapless', call)).toEqual(['1', '2']);
    expect(await ways[way]('gapless', { ...call, idempotencyKey: 'other' })).toEqual(['3', '4']);
    for (const again of WAYS) expect(await ways[again]('gapless', call)).toEqual(['1', '2']);
    expect(await ways[way]('gapless', { ...call, scope: `${way} 2`, count: 1 })).toEqual(['1']);
    expect(await outcomeOf(ways[way]('gapless', { ...call, count: 3 }))).toBe('IDEMPOTENCY_KEY_REUSED');
    expect(await client.current('gapless', { scope: way })).toBe('4');
  });

  test('a scope or key that is missing, unfit or out of place is refused, and uses no number', async () => {
    const scope = `${way} refused`;
    const outcome = (keyspace: string, call: object) => outcomeOf(ways[way](keyspace, call));
    for (const unfit of [
      undefined,
      '',
      'x'.repeat(129),
      'é'.repeat(65),
      'a\nb',
      'a\tb',
      '\0',
      '\x7f',
      '\x85',
    ])
      expect([unfit, await outcome('scoped', { scope: unfit })]).toEqual([unfit, 'INVALID_SCOPE']);
    for (const idempotencyKey of [undefined, '', 'k'.repeat(256), 'a\nb'])
      expect(await outcome('gapless', { scope, idempotencyKey })).toBe('INVALID_IDEMPOTENCY_KEY');
    expect(await outcome('plain', { scope })).toBe('INVALID_SCOPE');
    expect(await outcome('plain', { idempotencyKey: 'k' })).toBe('INVALID_IDEMPOTENCY_KEY');
    expect(await client.current('plain')).toBeUndefined();
    expect(await ways[way]('gapless', { scope, idempotencyKey: 'k'.repeat(255) })).toEqual(['1']);
  });
});

test('the command line keeps a series for each customer, and reads the last number without drawing one', async () => {
  const printed = [];
  for (const scope of ['A', 'A', 'B']) printed.push(await node.cli('next', 'tickets', '--scope', scope));
  expect(printed).toEqual(['A-1', 'A-2', 'B-1']);
  expect(await node.cli('current', 'tickets', '--scope', 'A')).toBe('A-2');
  expect(await node.cli('current', 'tickets', '--scope', 'C')).toBe('');
  expect(await client.nextText('tickets', { scope: 'A' })).toBe('A-3');
});

test('the command line makes a gapless keyspace without scopes, and repeats its answer to a key', async () => {
  await node.cli(
    'keyspace',
    'create',
    'bills',
    '--kind',
    'code',
    '--template',
    'B{counter:3}',
    '--gapless',
    '--remember',
    '10y',
    '--receipt-room',
    '2',
  );
  const { keyspace } = await node.admin.call('GetKeyspace', { name: 'bills' });
  expect(keyspace?.spec).toMatchObject({ remember: '10y', receiptRoom: 2 });
  expect(await node.cli('next', 'bills', '--idempotency-key', 'draft', '-n', '2')).toBe('B001\nB002');
  expect(await ways.Next('bills', { idempotencyKey: 'draft', count: 2 })).toEqual(['B001', 'B002']);
  expect(await errorOf('next', 'plain', '--idempotency-key', 'k', '--server', node.address)).toMatch(
    /--gapless or --scoped/,
  );
});

test('calls in one batch share a key, and a refused one fails no other', async () => {
  const calls = ['a', 'a', undefined, 'a'].map((key) => ({
    keyspace: 'gapless',
    scope: 'b',
    idempotencyKey: key,
  }));
  const { answers } = await plainStub(node.address).call('Batch', { calls });
  expect(answers.map(({ ids, refusal }) => refusal?.reason ?? ids[0])).toEqual([
    '1',
    '1',
    'INVALID_IDEMPOTENCY_KEY',
    '1',
  ]);
});

test('calls that the client merges keep their scopes and keys apart', async () => {
  const draw = (scope: string, idempotencyKey?: string) =>
    client.nextText('tickets', { scope, idempotencyKey });
  const ids = await Promise.all([draw('M'), draw('N', 'k'), draw('M', 'k'), draw('N', 'k'), draw('M')]);
  expect(ids.toSorted()).toEqual(['M-1', 'M-2', 'M-3', 'N-1', 'N-1']);
  expect(await draw('M', 'k')).toBe(ids[2]);
});

test.each(TEXT_WAYS)('codes of different lengths arrive whole in one answer through %s', async (way) => {
  for (const scope of [way, way.padEnd(125, '.')]) {
    const ids = Array.from({ length: 101 }, (_, i) => `${scope}-${i + 1}`);
    expect(await ways[way]('tickets', { scope, count: 101 })).toEqual(ids);
  }
});

test('a key is bound to its shard', async () => {
  await node.create('sharded', { ...TICKETS, template: '{shard:1}/{counter}' });
  const call = { scope: 'a', idempotencyKey: 'k', shardKey: 3 };
  expect([await client.nextText('sharded', call), await client.nextText('sharded', call)]).toEqual([
    '3/1',
    '3/1',
  ]);
  expect(await outcomeOf(client.nextText('sharded', { ...call, shardKey: 4 }))).toBe(
    'IDEMPOTENCY_KEY_REUSED',
  );
  expect(await ledgerOf(node, 'sharded')).toMatchObject([{ id: '3/1' }]);
});

test('a scope that has run out stops no other, and still answers its keys', async () => {
  await node.create('small', { ...SCOPED, max: '2' });
  const call = { scope: 'a', idempotencyKey: 'k', count: 2 };
  await ways.Next('small', call);
  await expect(ways.client('small', { scope: 'a' })).rejects.toMatchObject({
    reason: 'KEYSPACE_EXHAUSTED',
    message: expect.stringContaining('scope "a"'),
  });
  expect(await ways.Next('small', call)).toEqual(['1', '2']);
  expect(await ways.Next('small', { scope: 'b' })).toEqual(['1']);
});

test('the Idempotency-Key header may be quoted or bare, and gets 400 if it is bad and 422 if it is reused', async () => {
  const post = (key?: string | string[], count = 1) =>
    httpCall(node, `/v1/keyspaces/gapless/ids?scope=header&format=text&count=${count}`, {
      method: 'POST',
      headers: key === undefined ? {} : { 'Idempotency-Key': key },
    });
  for (const key of ['"a\\\\b"', 'a\\b']) expect(await post(key)).toMatchObject({ status: 200, body: '1\n' });
  for (const key of [undefined, '', '""', '"open', '"a"b', '"a\\b"', 'café', ['a', 'b']])
    expect([key, (await post(key)).status]).toEqual([key, 400]);
  expect((await post('a\\b', 2)).status).toBe(422);
  expect((await post('new')).body).toBe('2\n');
});

test('an odd scope is text like any other', async () => {
  await node.create('odd', { ...TICKETS, gapless: true });
  for (const scope of ODD_SCOPES) {
    for (const [i, way] of TEXT_WAYS.entries())
      expect(await ways[way]('odd', { scope, idempotencyKey: way })).toEqual([`${scope}-${i + 1}`]);
    expect(await ways.client('odd', { scope, idempotencyKey: scope })).toEqual([`${scope}-6`]);
    expect(await client.decode('odd', `${scope}-2`)).toMatchObject({ scope, counter: '2' });
    expect(await ledgerOf(node, 'odd', { id: `${scope}-6` })).toMatchObject([
      { scope, idempotencyKey: scope },
    ]);
    expect(await ledgerOf(node, 'odd', { scope })).toHaveLength(6);
  }
  expect(await scopesOf(node, 'odd', 1)).toEqual(
    ODD_SCOPES.toSorted().map((scope) => ({ scope, count: '6', current: `${scope}-6` })),
  );
  const lines = (await node.cli('keyspace', 'scopes', 'odd', '--json')).split(/[\n\u2028]/);
  expect(lines.map((line) => JSON.parse(line).scope)).toEqual(ODD_SCOPES.toSorted());
  for (const path of ['/', '/metrics']) expect(await (await node.http(path)).text()).not.toContain('src=x');
});

test.each([
  [{ template: '{scope}{counter}' }, /one text twice/],
  [{ template: '{counter}{scope}' }, /one text twice/],
  [{ template: '{scope}0{counter:4+}' }, /one text twice/],
  [{ template: '{scope}{time:yyyy}{counter}' }, /one text twice/],
  [{ template: '{scope}-{scope}-{counter}' }, /two \{scope\}/],
  [{ template: '{time:yyMMddHHmmss}{infix:2}{serial:4}' }, /only a template with a \{counter\}/],
  [{ scoped: false }, /\{scope\} field needs a scoped/],
  [{ template: '{counter:6}', scramble: true }, /scramble/],
  [{ kind: 'uuid', template: undefined }, /has no scoped/],
  [{ template: '{counter}', scoped: false, gapless: true, maxScopes: 5 }, /--max-scopes applies only/],
  [{ template: '{counter}', scoped: false, remember: '1d' }, /only a scoped or gapless/],
  [{ remember: 'a while' }, /remember/],
])('a scoped keyspace with %j is refused', async (changes, message) => {
  await expect(node.create('refused', { ...TICKETS, ...changes })).rejects.toThrow(message);
});

test('a counter of fixed width may touch its scope', async () => {
  await node.create('touching', { ...TICKETS, template: '{scope}{counter:4}' });
  expect(await ways.Next('touching', { scope: 'A1' })).toEqual(['A10001']);
  expect(await client.decode('touching', 'A10001')).toMatchObject({ scope: 'A1', counter: '1' });
});

describe('current', () => {
  test.each([
    ['sequence', { kind: 'sequence' }, '4'],
    ['strict', { kind: 'sequence', strict: true, start: '10', step: '5' }, '25'],
    ['scopes', SCOPED, '4'],
    ['keys', { kind: 'sequence', gapless: true }, '4'],
    ['code', { kind: 'code', template: 'C{counter:3}' }, 'C004'],
    ['scoped-code', TICKETS, 'a-4'],
  ])('gives the last of four IDs, and draws none: %s', async (label, spec, last) => {
    const keyspace = `current-${label}`;
    await node.create(keyspace, spec);
    const scope = 'scoped' in spec ? 'a' : undefined;
    const read = async () => {
      const { id, textId } = await plainStub(node.address).call('Current', { keyspace, scope });
      const response = await node.http(`/v1/keyspaces/${keyspace}/current${scope ? '?scope=a' : ''}`);
      return [id ?? textId, (await response.json()).id, await client.current(keyspace, { scope })];
    };
    expect(await read()).toEqual([undefined, null, undefined]);
    for (const key of 'abcd')
      await ways.Next(keyspace, { scope, idempotencyKey: 'gapless' in spec ? key : undefined });
    expect(await read()).toEqual([last, last, last]);
  });

  test.each([
    ['snowflake', { kind: 'snowflake' }, /no counter/],
    ['uuid', { kind: 'uuid' }, /no counter/],
    ['serial', { kind: 'code', template: '{time:yyMMddHHmmss}{infix:2}{serial:4}' }, /no counter/],
    ['scrambled', { kind: 'sequence', max: '999', scramble: true }, /scrambled/],
    ['scrambled-code', { kind: 'code', template: '{counter:6}', scramble: true }, /scrambled/],
  ])('is refused: %s', async (keyspace, spec, message) => {
    await node.create(keyspace, spec);
    await expect(client.current(keyspace)).rejects.toThrow(message);
  });

  test('needs a scope exactly where there are scopes, and makes none', async () => {
    expect(await outcomeOf(client.current('tickets'))).toBe('INVALID_SCOPE');
    expect(await outcomeOf(client.current('plain', { scope: 'a' }))).toBe('INVALID_SCOPE');
    await node.create('unused', SCOPED);
    await client.current('unused', { scope: 'a' });
    expect(await scopesOf(node, 'unused')).toEqual([]);
  });
});
