import { IdmintAdmin } from '../../dist/client';
import { startTestServer, type TestServer } from '../../dist/testing';
import { ADMIN, ADMIN_ENTRY, tokensFile } from '../server/fixtures';
import { formed, startCluster, startNode } from '../support/nodes';
import { freePort } from '../support/ports';
import { cleanUp, onCleanUp } from '../support/process';
import { eventually } from '../support/wait';
import { failureOf, upTo } from './support';

let admin: IdmintAdmin;
let client: TestServer['client'];
let address: string;

beforeAll(async () => {
  const server = await startTestServer();
  onCleanUp(server.close);
  ({ admin, client, address } = server);
});
afterAll(cleanUp);

async function all<T>(items: AsyncIterable<T>) {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}

test('a keyspace is made, read, changed, advanced and retired, with no digit lost', async () => {
  const start = 2n ** 53n + 1n;
  const settings = { name: 'orders', kind: 'sequence', start, max: start + 9n };
  expect(await admin.createKeyspace(settings, { dryRun: true })).toMatchObject({ example: `${start}` });
  expect(await failureOf(admin.getKeyspace('orders'))).toMatchObject({ reason: 'KEYSPACE_NOT_FOUND' });
  await admin.createKeyspace(settings);
  expect(await client.next('orders')).toBe(start);
  expect((await admin.updateKeyspace({ name: 'orders', max: start + 99n })).spec.max).toBe(`${start + 99n}`);
  await admin.advanceKeyspace('orders', start + 50n);
  expect(await client.next('orders')).toBe(start + 51n);
  await admin.retireKeyspace('orders');
  expect(await admin.getKeyspace('orders')).toMatchObject({ retired: true, spec: { start: `${start}` } });
  expect((await admin.listKeyspaces()).map(({ spec }) => spec.name)).toEqual(['default', 'orders']);
  expect(await admin.status()).toMatchObject({ keyspaceCount: 2, problems: [] });
});

test('a list is applied, and a code is advanced by its text or by its counter', async () => {
  const list = [{ name: 'tickets', kind: 'code', template: 'T-{counter:3}' }];
  for (const options of [{ dryRun: true }, undefined])
    expect(await admin.applyKeyspaces(list, options)).toMatchObject({ created: ['tickets'] });
  expect(await admin.applyKeyspaces(list)).toMatchObject({ unchanged: ['tickets'] });
  await admin.advanceKeyspace('tickets', 'T-041');
  expect(await client.nextText('tickets')).toBe('T-042');
  await admin.advanceKeyspace('tickets', 99);
  expect(await client.nextText('tickets')).toBe('T-100');
});

test('a code of digits is advanced by a number, because a string could be a code or a count', async () => {
  await admin.createKeyspace({ name: 'digits', kind: 'code', template: '7{counter}' });
  await expect(admin.advanceKeyspace('digits', '712')).rejects.toThrow('may be a count');
  await admin.advanceKeyspace('digits', 712);
  expect(await client.nextText('digits')).toBe('7713');
});

test('scopes and the ledger are read past the end of a page', async () => {
  await admin.createKeyspace({ name: 'chats', kind: 'sequence', scoped: true, gapless: true });
  const scopes = upTo(5_001).map(String).sort();
  await Promise.all(scopes.map((scope) => client.next('chats', { scope, idempotencyKey: 'first' })));
  await admin.advanceKeyspace('chats', 7, { scope: '1' });
  expect((await all(admin.scopes('chats'))).map(({ scope }) => scope)).toEqual(scopes);
  expect(await all(admin.ledger('chats'))).toHaveLength(5_002);
  expect(await all(admin.ledger('chats', { scope: '1' }))).toMatchObject([
    { id: '1', idempotencyKey: 'first' },
    { jump: 'advance', lastId: '7' },
  ]);
});

test('a keyspace is deleted only if it was never used', async () => {
  for (const name of ['typo', 'used']) await admin.createKeyspace({ name, kind: 'sequence' });
  await client.next('used');
  await admin.deleteKeyspace('typo');
  expect(await failureOf(admin.getKeyspace('typo'))).toMatchObject({ reason: 'KEYSPACE_NOT_FOUND' });
  expect(await failureOf(admin.deleteKeyspace('used'))).toMatchObject({ reason: 'KEYSPACE_USED' });
});

test('a member that has vanished can be dismissed, and a running one cannot', async () => {
  const [survivor, lost] = (await startCluster({ size: 2 })).nodes;
  const own = new IdmintAdmin({ servers: survivor.address });
  const missing = async () => (await own.status()).missingMembers.map(({ name }) => name);
  await expect(own.dismissMember(lost.name)).rejects.toThrow('is still a member');
  await lost.kill();
  await formed([survivor]);
  await eventually(async () => expect(await missing()).toEqual([lost.name]));
  await own.dismissMember(lost.name);
  expect(await missing()).toEqual([]);
}, 120_000);

test.each([
  [
    'a misspelt setting',
    () => admin.createKeyspace({ name: 'a', kind: 'sequence', strat: 5 } as never),
    /"strat"/,
  ],
  [
    'an inexact setting',
    () => admin.createKeyspace({ name: 'a', kind: 'sequence', start: 2 ** 60 }),
    /start/,
  ],
  ['an inexact ID', () => admin.advanceKeyspace('tickets', 2 ** 60), /not exact/],
  ['a negative ID', () => admin.advanceKeyspace('tickets', -1), /-1/],
  [
    'a misspelt option',
    () => admin.createKeyspace({ name: 'a', kind: 'uuid' }, { dry: true } as never),
    /"dry"/,
  ],
  ['a misspelt filter', () => all(admin.ledger('chats', { key: 'first' } as never)), /"key"/],
  ['one keyspace in place of a list', () => admin.applyKeyspaces({ name: 'a' } as never), /array/],
])('%s is refused, and changes nothing', async (_, call, message) => {
  const before = await admin.listKeyspaces();
  expect(await failureOf(call())).toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(message),
  });
  expect(await admin.listKeyspaces()).toEqual(before);
});

test('it goes on to the next server, sends its token, and refuses unknown options at once', async () => {
  const nowhere = `127.0.0.1:${await freePort()}`;
  expect(await new IdmintAdmin({ servers: [nowhere, address] }).status()).toMatchObject({ standalone: true });
  const { address: servers } = await startNode({ args: ['--tokens', tokensFile(ADMIN_ENTRY)] });
  expect(await failureOf(new IdmintAdmin({ servers }).status())).toMatchObject({ reason: 'NO_CREDENTIAL' });
  expect(await new IdmintAdmin({ servers, token: ADMIN }).listKeyspaces()).toHaveLength(1);
  expect(() => new IdmintAdmin({ server: servers } as never)).toThrow(/"server" is not an option/);
});
