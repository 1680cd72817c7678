import { once } from 'node:events';
import { clientOf } from '../client/support';
import { outcomeOf } from '../server/fixtures';
import { type NodeProcess, ownerOf, startCluster } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { COUNTERS, newSeries } from './numbering';

// A counter that grows and a printed day together make numbers of more than 64 bits.
const SETTINGS = { template: '{time:yyyyMMdd}-{counter}', reset: 'year' };

let nodes: NodeProcess[];

beforeAll(async () => {
  ({ nodes } = await startCluster({ size: 2 }));
});
afterAll(cleanUp);

/** Each way to ask a node for one code of a date. */
function waysTo(node: NodeProcess, keyspace: string) {
  const [stub, client] = [plainStub(node.address), clientOf(node, { timeoutMs: 30_000 })];
  const codeIn = ({ textIds, refusal }) => (refusal ? Promise.reject(refusal) : textIds[0]);
  const http = async (path: string, { idempotencyKey, ...query }, method: string) => {
    const headers = idempotencyKey ? { 'idempotency-key': JSON.stringify(idempotencyKey) } : {};
    const url = `/v1/keyspaces/${keyspace}/${path}?${new URLSearchParams(query)}`;
    return (await node.http(url, { method, headers })).json();
  };
  return {
    draws: [
      (call) => client.nextText(keyspace, call),
      (call) => stub.call('Next', { keyspace, ...call }).then(codeIn),
      async (call) => codeIn((await stub.call('Batch', { calls: [{ keyspace, ...call }] })).answers[0]),
      async (call) => codeIn((await once(stub.stream().end({ keyspace, ...call }), 'data'))[0]),
      (call) => http('ids', call, 'POST').then(({ ids, error }) => codeIn({ textIds: ids, refusal: error })),
    ],
    currents: [
      (call) => client.current(keyspace, call),
      async (call) => (await stub.call('Current', { keyspace, ...call })).textId,
      async (call) => (await http('current', call, 'GET')).id,
    ],
  };
}

/** The ways to the owner, and to the node that forwards. */
async function allWays(settings: object) {
  const { name } = await newSeries(nodes[0], settings);
  const ways = nodes.map((node) => waysTo(node, name));
  return {
    name,
    draws: ways.flatMap(({ draws }) => draws),
    currents: ways.flatMap(({ currents }) => currents),
  };
}

test.each(COUNTERS)(
  'a date reaches a %s counter through every interface of every node',
  async (_, kept, call) => {
    const { draws, currents } = await allWays({ ...SETTINGS, ...kept });
    for (const [i, draw] of draws.entries()) {
      const key = 'gapless' in kept && { idempotencyKey: `key-${i}` };
      expect(await outcomeOf(draw({ ...call, ...key, date: '9000-01-01' }))).toBe('INVALID_DATE');
      expect(await draw({ ...call, ...key, date: `2024-12-${10 + i}` })).toBe(`202412${10 + i}-${i + 1}`);
    }
    for (const current of currents)
      expect(await current({ ...call, date: '2024-01-01' })).toBe('20241219-10');
  },
);

test('a key gets its code again with the same date, and an error with another or none', async () => {
  const { draws } = await allWays({ ...SETTINGS, gapless: true });
  for (const draw of draws) {
    expect(await draw({ idempotencyKey: 'late', date: '2024-12-31' })).toBe('20241231-1');
    for (const other of [{ date: '2024-12-30' }, {}])
      expect(await outcomeOf(draw({ idempotencyKey: 'late', ...other }))).toBe('IDEMPOTENCY_KEY_REUSED');
  }
  expect(await draws[0]({ idempotencyKey: 'later', date: '2024-12-30' })).toBe('20241230-2');
});

test.each([{ template: '{counter}' }, { kind: 'sequence' }, { kind: 'uuid' }])(
  '%j prints no date, and so refuses one',
  async (settings) => {
    for (const draw of (await allWays(settings)).draws)
      expect(await outcomeOf(draw({ date: '2024-12-31' }))).toBe('INVALID_DATE');
  },
);

test("a successor that is made on another node goes on without a gap after the owner's reserved numbers", async () => {
  const old = await newSeries(nodes[0], { template: 'Q-{counter}' });
  const owner = await ownerOf(nodes, old.name);
  const other = nodes.find((node) => node !== owner);
  await old.drawOn(undefined, undefined);
  await other.admin.call('RetireKeyspace', { name: old.name });
  const heir = await newSeries(other, { template: 'Q-{counter}', gapless: true, continues: old.name });
  expect(await heir.draw()).toBe('Q-3');
});

test('calls for many periods at once are all answered, and leave no gap', async () => {
  await nodes[0].create('imported', { kind: 'code', template: '{time:yyyyMMdd}-{counter}', strict: true });
  const client = clientOf(nodes, { timeoutMs: 30_000 });
  const dates = Array.from({ length: 30 }, (_, i) => `2020-03-${`${i + 1}`.padStart(2, '0')}`);
  const calls = Array.from({ length: 40 }, (_, i) => dates.map((date) => ({ date, number: i + 1 }))).flat();
  const codes = await Promise.all(calls.map(({ date }) => client.nextText('imported', { date })));
  expect(codes.sort()).toEqual(
    calls.map(({ date, number }) => `${date.replaceAll('-', '')}-${number}`).sort(),
  );
});

test('a refused call does not change the day of the current code', async () => {
  await nodes[0].create('refusing', {
    kind: 'code',
    template: '{time:yyyyMMdd}-{counter:4}',
    reset: 'never',
  });
  const client = clientOf(nodes);
  const first = await client.nextText('refusing', { date: '2020-03-01' });
  expect(await outcomeOf(client.nextManyText('refusing', 50_000, { date: '2020-06-01' }))).toBe(
    'KEYSPACE_EXHAUSTED',
  );
  expect(await client.current('refusing')).toBe(first);
});

test('the ledger does not take a code of another day for the one with the same count', async () => {
  await nodes[0].create('audited', { kind: 'code', ...SETTINGS, gapless: true });
  await clientOf(nodes).nextText('audited', { date: '2020-03-01', idempotencyKey: 'a' });
  const found = async (id) =>
    (await nodes[0].admin.call('ListLedger', { name: 'audited', id })).entries.length;
  expect([await found('20200301-1'), await found('20200302-1'), await found('1')]).toEqual([1, 0, 1]);
});
