import { writeFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { credentials } from '@grpc/grpc-js';
import { IdmintClient } from '../../dist/client';
import { AdminClient } from '../../dist/client/admin-client';
import { type Certificate, newAuthority } from '../support/certificates';
import { idmint, idmintOk, type NodeProcess, newNode, ownerOf } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import {
  ADMIN,
  ADMIN_ENTRY,
  asker,
  bearer,
  fileWith,
  httpCall,
  httpOutcome,
  outcomeOf,
  SERVED,
  signIn,
  startGuardedPair,
  tokensFile,
} from './fixtures';

const NAME = 'ids.example';
const NO_CONNECTION = expect.stringMatching(/^14 UNAVAILABLE/);
const authority = newAuthority('authority');
const other = newAuthority('other authority');
const operator = authority.sign('Operator');
const flagsFor = ({ certFile, keyFile }: Certificate) => ['--tls-cert', certFile, '--tls-key', keyFile];

afterAll(cleanUp);

interface Dial {
  ca?: string;
  as?: Certificate;
  token?: string;
}

function stubOf(node: NodeProcess, { ca = authority.cert, as, token }: Dial) {
  return plainStub(node.address, {
    credentials: credentials.createSsl(
      Buffer.from(ca),
      as && Buffer.from(as.key),
      as && Buffer.from(as.cert),
    ),
    channel: { 'grpc.ssl_target_name_override': NAME },
    headers: bearer(token),
  });
}

function httpOptions({ ca = authority.cert, as, token }: Dial) {
  return { ca, cert: as?.cert, key: as?.key, servername: NAME, headers: bearer(token) };
}

/** Over gRPC, and over HTTP. */
function outcomes(node: NodeProcess, keyspace: string, dial: Dial) {
  return Promise.all([
    outcomeOf(stubOf(node, dial).next(keyspace)),
    httpOutcome(node, keyspace, httpOptions(dial)).catch(({ code }) => code),
  ]);
}

async function expectForwarding(nodes: NodeProcess[], dial: Dial) {
  const owner = await ownerOf(nodes, 'orders');
  const [first] = await stubOf(owner, dial).next('orders');
  const forwarder = nodes.find((node) => node !== owner);
  expect(await stubOf(forwarder, dial).next('orders')).toEqual([first + 1n]);
}

async function startPair(own: Certificate, flags: string[], entries: object[], asAdmin: object) {
  const args = [...flagsFor(own), '--tls-server-name', NAME, '--tokens', tokensFile(...entries), ...flags];
  const { nodes } = await startGuardedPair({ args }, asAdmin);
  await nodes[0].create('orders', { kind: 'sequence' });
  return nodes;
}

describe('a cluster with TLS', () => {
  const own = authority.sign('node', `DNS:${NAME}`);
  const dial = { token: ADMIN };
  let nodes: NodeProcess[];
  beforeAll(async () => {
    const tls = { ca: authority.cert + other.cert, serverName: NAME };
    nodes = await startPair(own, ['--tls-ca', fileWith(tls.ca)], [ADMIN_ENTRY], { token: ADMIN, tls });
  });

  test('serves those who trust it and have a token, and forwards over TLS', async () => {
    expect(await outcomes(nodes[0], 'orders', dial)).toEqual([SERVED, SERVED]);
    expect(await outcomes(nodes[0], 'orders', { as: operator })).toEqual(['NO_CREDENTIAL', 'NO_CREDENTIAL']);
    await expectForwarding(nodes, dial);
  });

  test('answers nothing in the clear, and the command line checks who answers', async () => {
    const [node] = nodes;
    expect(await outcomeOf(plainStub(node.address).next('orders'))).toEqual(NO_CONNECTION);
    await expect(httpCall(node, '/healthz')).rejects.toThrow();
    const next = (ca: string, name: string) =>
      idmint(['next', '--server', node.address, '--token', ADMIN, '--ca', ca, '--server-name', name]);
    const results = await Promise.all([
      next(authority.certFile, NAME),
      next(other.certFile, NAME),
      next(authority.certFile, 'other.example'),
    ]);
    expect(results.map(({ code }) => code)).toEqual([0, 1, 1]);
  });

  test('takes up a renewed certificate once its key is there too, and keeps its connections', async () => {
    const [node] = nodes;
    const open = asker(stubOf(node, dial));
    expect(await open('orders')).toBe(SERVED);
    const renewed = other.sign('node', `DNS:${NAME}`);
    writeFileSync(own.certFile, renewed.cert);
    await eventually(() => expect(node.log).toMatch(/mismatch.*earlier contents stay in force/));
    expect(await outcomes(node, 'orders', dial)).toEqual([SERVED, SERVED]);

    writeFileSync(own.keyFile, renewed.key);
    for (const each of nodes) await eventually(() => expect(each.log).toMatch(/"reloaded"/));
    const trusting = { ...dial, ca: other.cert };
    expect(await outcomes(node, 'orders', trusting)).toEqual([SERVED, SERVED]);
    expect(await outcomes(node, 'orders', dial)).toEqual([NO_CONNECTION, 'UNABLE_TO_VERIFY_LEAF_SIGNATURE']);
    expect(await open('orders')).toBe(SERVED);
    await expectForwarding(nodes, trusting);
    expect(node.log).not.toContain(renewed.key.split('\n')[1]);
  });
});

describe('a cluster with mutual TLS', () => {
  const shop = authority.sign('any', 'DNS:unlisted.example,URI:spiffe://example/Shop');
  const stranger = authority.sign('stranger', 'URI:spiffe://example/shop');
  const forged = other.sign('operator');
  const clientCa = fileWith(authority.cert);
  const tlsOf = ({ cert, key }: Certificate) => ({ ca: authority.cert, cert, key, serverName: NAME });
  let nodes: NodeProcess[];
  beforeAll(async () => {
    const entries = [
      ADMIN_ENTRY,
      { name: 'operator', certificate: 'operator', rights: ['issue', 'admin'] },
      { name: 'shop', certificate: 'spiffe://EXAMPLE/Shop', keyspaces: ['orders'] },
    ];
    const own = authority.sign('node', `DNS:${NAME}`);
    nodes = await startPair(own, ['--tls-client-ca', clientCa], entries, { tls: tlsOf(operator) });
  });

  test.each([
    ['a listed certificate', { as: shop }, 'orders', [SERVED, SERVED]],
    ['a certificate for other keyspaces', { as: shop }, 'default', ['NOT_ALLOWED', 'NOT_ALLOWED']],
    ['an unlisted certificate', { as: stranger }, 'orders', ['NO_CREDENTIAL', 'NO_CREDENTIAL']],
    ['an unlisted certificate and a token', { as: stranger, token: ADMIN }, 'orders', [SERVED, SERVED]],
    ["another authority's certificate", { as: forged }, 'orders', [NO_CONNECTION, 'NO_CREDENTIAL']],
    ['a token and no certificate', { token: ADMIN }, 'orders', [NO_CONNECTION, 'NO_CREDENTIAL']],
  ])('gives %s its due', async (_, dial, keyspace, expected) => {
    expect(await outcomes(nodes[0], keyspace, dial)).toEqual(expected);
  });

  test('forwards, and serves the client and the command line', async () => {
    await expectForwarding(nodes, { as: shop });
    const servers = nodes[0].address;
    const client = new IdmintClient({ servers, tls: tlsOf(shop) });
    onCleanUp(() => client.close());
    const id = await client.next('orders');
    const flags = ['--server', servers, '--ca', authority.certFile, '--server-name', NAME];
    const { stdout } = await idmint([
      'next',
      'orders',
      ...flags,
      '--cert',
      shop.certFile,
      '--key',
      shop.keyFile,
    ]);
    expect(stdout).toBe(`${id + 1n}\n`);
    const admin = new AdminClient({ servers, tls: tlsOf(shop) });
    expect(await outcomeOf(admin.call('GetKeyspace', { name: 'orders' }))).toBe('NOT_ALLOWED');
  });

  test('lets probes and scrapers in without a certificate', async () => {
    for (const path of ['/healthz', '/readyz', '/metrics'])
      expect((await httpCall(nodes[0], path, httpOptions({}))).status).toBe(200);
  });

  test("follows a change of the clients' authority", async () => {
    writeFileSync(clientCa, other.cert);
    await eventually(() => expect(nodes[0].log).toMatch(/"reloaded"/));
    expect(await outcomes(nodes[0], 'default', { as: forged })).toEqual([SERVED, SERVED]);
    expect(await outcomes(nodes[0], 'default', { as: operator })).toEqual([NO_CONNECTION, 'NO_CREDENTIAL']);
  });
});

test('with no tokens file any certificate may issue, and a resumed session is no certificate', async () => {
  const own = authority.sign('node', `DNS:${NAME}`);
  const exposed = ['--standalone', '--tls-client-ca', authority.certFile];
  const node = await newNode();
  await idmintOk(['init', '--data-dir', node.options.dataDir]);
  node.options.args = [...flagsFor(own), ...exposed, '--listen', `0.0.0.0:${node.port}`];
  await node.start();
  expect(await outcomes(node, 'default', { as: operator })).toEqual([SERVED, SERVED]);
  const tls = { ca: authority.cert, cert: operator.cert, key: operator.key, serverName: NAME };
  expect(await outcomeOf(signIn(node, { tls }).status())).toBe('NO_CREDENTIAL');

  // An agent offers the session of its last connection.
  const agent = new Agent();
  for (let i = 0; i < 3; i++)
    expect(await httpOutcome(node, 'default', { ...httpOptions({}), agent })).toBe('NO_CREDENTIAL');
});
