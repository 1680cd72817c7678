import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { createClient } from 'node-zookeeper-client';
import { IdmintClient } from '../../dist/client';
import { AdminClient } from '../../dist/client/admin-client';
import { metadataOf } from '../../dist/client/connection';
import { PeerService } from '../../dist/protocol/admin-services';
import { idmint, type NodeProcess, ownerOf, startNode } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import {
  ADMIN,
  ADMIN_ENTRY,
  asker,
  bearer,
  httpCall,
  outcomeOf,
  outcomes,
  SERVED,
  startGuardedPair,
  tokensFile,
} from './fixtures';

const SHOP = 'shop-token-0123456789';
const SHOP_ADMIN = 'shop-admin-token-0123456789';
const ZOOKEEPER_PASSWORD = 'zookeeper-password';
const ZOOKEEPER_AUTH = `idmint:${ZOOKEEPER_PASSWORD}`;
const ENTRIES = [
  ADMIN_ENTRY,
  { name: 'shop', token: SHOP, keyspaces: ['orders', 'shop.*'] },
  { name: 'shop admin', token: SHOP_ADMIN, rights: ['admin'], keyspaces: ['shop.*'] },
];

let file: string;
let cluster: Awaited<ReturnType<typeof startGuardedPair>>;
let node: NodeProcess;
beforeAll(async () => {
  file = tokensFile(...ENTRIES);
  cluster = await startGuardedPair(
    { args: ['--tokens', file, '--log-level', 'debug'], env: { IDMINT_ZOOKEEPER_AUTH: ZOOKEEPER_AUTH } },
    { token: ADMIN },
  );
  [node] = cluster.nodes;
  for (const name of ['orders', 'orders2', 'shop.carts']) await node.create(name, { kind: 'sequence' });
  await node.create('shop.coupons', { kind: 'sequence', max: '999999', scramble: true });
});
afterAll(cleanUp);

const adminWith = (token?: string) => new AdminClient({ servers: node.address, token });

describe('a token', () => {
  test.each([
    ['that names the keyspace', SHOP, 'orders', SERVED],
    ['with a prefix of the keyspace', SHOP, 'shop.carts', SERVED],
    ['for a name that only starts alike', SHOP, 'orders2', 'NOT_ALLOWED'],
    ['for others, asking for a keyspace that is not there,', SHOP, 'absent', 'NOT_ALLOWED'],
    ['with admin rights alone', SHOP_ADMIN, 'shop.carts', 'NOT_ALLOWED'],
    ['that is unknown', `${SHOP}x`, 'orders', 'NO_CREDENTIAL'],
    ['that is missing', undefined, 'orders', 'NO_CREDENTIAL'],
  ])('%s fares alike in every call, on the owner and on the other node', async (_, token, name, outcome) => {
    for (const each of cluster.nodes) expect(await outcomes(each, name, token)).toEqual([outcome]);
  });

  test("gets the owner's next ID through a node that forwards", async () => {
    const owner = await ownerOf(cluster.nodes, 'orders');
    const [direct, indirect] = [owner, cluster.nodes.find((each) => each !== owner)].map(({ address }) =>
      plainStub(address, { headers: bearer(SHOP) }),
    );
    const [first] = await direct.next('orders');
    expect(await indirect.next('orders')).toEqual([first + 1n]);
  });

  test('cannot pass for a node', async () => {
    const stub = plainStub(node.address, { headers: { ...bearer(ADMIN), 'idmint-peer': ADMIN } });
    expect(await outcomeOf(stub.next('orders'))).toBe('NO_CREDENTIAL');
    const { path, requestSerialize, responseDeserialize } = PeerService.service.Report;
    const { raw } = plainStub(node.address);
    const call = promisify(raw.makeUnaryRequest.bind(raw));
    const report = call(path, requestSerialize, responseDeserialize, {}, metadataOf(ADMIN));
    expect(await outcomeOf(report)).toBe('NOT_ALLOWED');
  });

  test.each([
    ['none', undefined, 'NO_CREDENTIAL'],
    ['one to issue', SHOP, 'NOT_ALLOWED'],
    ['an admin of other keyspaces', SHOP_ADMIN, 'NOT_ALLOWED'],
  ])('is needed for every admin call, and %s will not do', async (_, token, reason) => {
    const admin = adminWith(token);
    const name = 'orders';
    const calls = [
      admin.call('CreateKeyspace', { spec: { name: 'new', kind: 'uuid' } }),
      admin.call('UpdateKeyspace', { spec: { name, spread: '2' } }),
      admin.call('ApplyKeyspaces', { specs: ['shop.new', 'new'].map((name) => ({ name, kind: 'uuid' })) }),
      admin.call('AdvanceKeyspace', { name, past: '1000' }),
      admin.call('DetachKeyspace', { name }),
      admin.call('RetireKeyspace', { name }),
      admin.call('GetKeyspace', { name }),
      admin.call('GetStatus', {}),
      admin.collect('Backup'),
    ];
    expect(await Promise.all(calls.map(outcomeOf))).toEqual(calls.map(() => reason));
  });

  test('of a limited admin makes and lists its own keyspaces only', async () => {
    const admin = adminWith(SHOP_ADMIN);
    await admin.call('CreateKeyspace', { spec: { name: 'shop.users', kind: 'uuid' } });
    const [{ keyspaces }] = await admin.collect('ListKeyspaces');
    expect(keyspaces.map(({ spec }) => spec.name)).toEqual(['shop.carts', 'shop.coupons', 'shop.users']);
    expect(await outcomeOf(adminWith(SHOP).collect('ListKeyspaces'))).toBe('NOT_ALLOWED');
  });

  test('decodes within its keyspaces, and unscrambles only with admin rights', async () => {
    const [id] = await plainStub(node.address, { headers: bearer(SHOP) }).next('shop.coupons');
    const decode = (name: string, token: string) =>
      httpCall(node, `/v1/keyspaces/${name}/ids/${id}`, { headers: bearer(token) });
    expect(JSON.parse((await decode('shop.coupons', SHOP)).body)).toEqual({ kind: 'sequence' });
    expect(JSON.parse((await decode('shop.coupons', SHOP_ADMIN)).body)).toHaveProperty('index');
    expect((await decode('orders2', SHOP)).status).toBe(403);
  });

  test('reaches the command line by flag or variable', async () => {
    const next = ['next', 'orders', '--server', node.address];
    const [flag, variable, none] = await Promise.all([
      idmint([...next, '--token', SHOP]),
      idmint(next, { env: { IDMINT_TOKEN: `${SHOP}\r\n` } }),
      idmint(next),
    ]);
    expect(flag.stdout + variable.stdout).toMatch(/^\d+\n\d+\n$/);
    expect(none).toMatchObject({ code: 1, stderr: expect.stringMatching(/needs a token/) });
  });

  test('is not needed by probes and scrapers', async () => {
    for (const path of ['/healthz', '/readyz', '/metrics'])
      expect((await httpCall(node, path)).status).toBe(200);
  });
});

describe('without a restart,', () => {
  const NEW = 'new-token-0123456789';
  const everywhere = (name: string, token: string, outcome: string) =>
    eventually(
      async () => {
        for (const each of cluster.nodes) expect(await outcomes(each, name, token)).toEqual([outcome]);
      },
      { intervalMs: 200 },
    );

  test('a broken or missing file keeps the old tokens, and is reported', async () => {
    const good = readFileSync(file);
    writeFileSync(file, `tokens:\n  - name: a\n    token: |${NEW}`);
    await eventually(() => expect(node.log).toMatch(/"warn".*line 3.*earlier contents stay in force/));
    expect(await outcomes(node, 'orders', SHOP)).toEqual([SERVED]);
    rmSync(file);
    await eventually(() => expect(node.log).toMatch(/no such file.*earlier contents stay in force/));
    expect(await outcomes(node, 'orders', SHOP)).toEqual([SERVED]);
    writeFileSync(file, good);
  });

  test('a file from Windows adds, narrows and withdraws tokens, on open streams too', async () => {
    const [withdrawn, narrowed] = [SHOP, ADMIN].map((token) =>
      asker(plainStub(node.address, { headers: bearer(token) })),
    );
    let token = SHOP;
    const client = new IdmintClient({ servers: node.address, token: () => token });
    onCleanUp(() => client.close());
    const before = await client.next('orders');
    expect([await withdrawn('orders'), await narrowed('orders')]).toEqual([SERVED, SERVED]);

    const lines = [
      '\ufeffTokens:',
      `  - Name: new\r\n    TOKEN: ${NEW}\r\n    Rights: [Issue, ADMIN]`,
      `  - { name: operator, token: ${ADMIN}, keyspaces: [default] }`,
    ];
    writeFileSync(file, lines.join('\r\n'));
    await everywhere('orders', NEW, SERVED);
    await everywhere('orders', SHOP, 'NO_CREDENTIAL');
    expect(await withdrawn('orders')).toBe('NO_CREDENTIAL');
    expect([await narrowed('orders'), await narrowed('default')]).toEqual(['NOT_ALLOWED', SERVED]);
    token = NEW;
    // If its stream is still open, that has the withdrawn token, and costs one call.
    expect(await client.next('orders').catch(() => client.next('orders'))).toBeGreaterThan(before);
  });

  afterAll(() => {
    writeFileSync(file, JSON.stringify(ENTRIES));
    return everywhere('orders', SHOP, SERVED);
  });
});

describe('with ZooKeeper credentials,', () => {
  const znodes: { path: string; data: string; acls: object[] }[] = [];
  beforeAll(async () => {
    const client = createClient(cluster.zookeeper.connectString(), { sessionTimeout: 20_000 });
    client.addAuthInfo('digest', Buffer.from(ZOOKEEPER_AUTH));
    client.connect();
    await new Promise((resolve) => client.once('connected', resolve));
    const ask = (method: string, path: string) => promisify(client[method].bind(client))(path);
    const walk = async (path: string) => {
      znodes.push({ path, data: `${await ask('getData', path)}`, acls: await ask('getACL', path) });
      for (const child of await ask('getChildren', path)) await walk(`${path}/${child}`);
    };
    await walk('/ids').finally(() => client.close());
  });

  test('every znode is closed to others', () => {
    const paths = znodes.map(({ path }) => path).join('\n');
    for (const part of ['members/', 'counters/orders', 'pools/.*/']) expect(paths).toMatch(RegExp(part));
    const own = { id: { scheme: 'digest', id: expect.stringMatching(/^idmint:/) } };
    expect(znodes).toMatchObject(znodes.map(({ path }) => ({ path, acls: [own] })));
  });

  test('a node with a wrong password says so and stops, without showing it', async () => {
    const env = { IDMINT_ZOOKEEPER_AUTH: 'idmint:hunter2' };
    await expect(startNode({ zookeeper: cluster.connectString, env })).rejects.toThrow(
      /^(?!.*hunter2).*exited with 1.*password/s,
    );
  });

  test('no secret shows in logs, metrics, pages, commands or errors', async () => {
    const stored = znodes.map(({ data }) => data).join();
    const [scrambleKey, peerSecret] = ['scrambleKey', 'peerSecret'].map(
      (field) => RegExp(`"${field}":\\s*"(\\w{16,})"`).exec(stored)[1],
    );
    const commands = [
      ['status'],
      ['status', '--json'],
      ['keyspace', 'list', '--json'],
      ['keyspace', 'show', 'shop.coupons'],
      ['keyspace', 'show', 'shop.coupons', '--json'],
      ['keyspace', 'create', 'shop.coupons', '--kind', 'uuid'],
      ['serve', '--help'],
    ];
    const env = { IDMINT_SERVER: node.address, IDMINT_TOKEN: ADMIN, IDMINT_ZOOKEEPER_AUTH: ZOOKEEPER_AUTH };
    const shown = JSON.stringify([
      await Promise.all(commands.map((command) => idmint(command, { env }))),
      await Promise.all(['/', '/metrics'].map((path) => httpCall(node, path, { headers: bearer(ADMIN) }))),
      await httpCall(node, '/v1/keyspaces/orders/ids/1', { headers: bearer(`${SHOP}x`) }),
      cluster.nodes.map(({ log }) => log),
    ]);
    for (const sign of ['node-b', '999999', 'idmint_ready', 'created a keyspace'])
      expect(shown).toContain(sign);
    for (const secret of ['token-0123456789', ZOOKEEPER_PASSWORD, scrambleKey, peerSecret])
      expect(shown).not.toContain(secret);

    const backup = (await idmint(['backup'], { env })).stdout;
    expect([backup.includes(scrambleKey), backup.includes(peerSecret)]).toEqual([true, false]);
  });
});
