import { readdirSync } from 'node:fs';
import { newAuthority } from '../support/certificates';
import { idmint, idmintOk, type NodeProcess, newNode, startNode } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import {
  ADMIN,
  ADMIN_ENTRY,
  bearer,
  fileWith,
  httpCall,
  httpOutcome,
  outcomeOf,
  outcomes,
  SERVED,
  signIn,
  tokensFile,
} from './fixtures';

afterAll(cleanUp);

async function startExposed(...flags: string[]) {
  const node = await newNode();
  await idmintOk(['init', '--data-dir', node.options.dataDir]);
  node.options.args = ['--listen', `0.0.0.0:${node.port}`, '--standalone', ...flags];
  return node.start();
}

async function refusalToStart(...flags: string[]) {
  const dataDir = tempDirectory();
  const ports = ['--listen', '127.0.0.1:0', '--http', '127.0.0.1:0'];
  const { code, stdout, stderr } = await idmint(['serve', '--data-dir', dataDir, ...ports, ...flags], {
    timeoutMs: 20_000,
    env: { IDMINT_ALLOW_ANONYMOUS: 'false' },
  });
  expect({ code, stdout, written: readdirSync(dataDir) }).toEqual({ code: 1, stdout: '', written: [] });
  expect(stderr).toMatch(/^error: .*\n$/);
  return stderr;
}

describe('a server refuses to start, in one line and with nothing written,', () => {
  test.each([
    ['--listen', '0.0.0.0:0'],
    ['--http', '[::]:0'],
  ])('with %s %s and no way to tell who may call', async (...flag) => {
    expect(await refusalToStart(...flag, '--standalone')).toMatch(
      /beyond loopback.*--tokens.*--tls-client-ca.*--allow-anonymous/,
    );
  });

  test('beyond loopback with neither ZooKeeper nor a word that it is alone', async () => {
    expect(await refusalToStart('--listen', '0.0.0.0:0', '--allow-anonymous')).toMatch(/--standalone/);
  });

  test('with a tokens file that is missing or wrong', async () => {
    expect(await refusalToStart('--tokens', `${tempDirectory()}/absent`)).toMatch(/absent.*no such file/);
    const short = await refusalToStart('--tokens', tokensFile({ name: 'a', token: 'hunter2' }));
    expect(short).toMatch(/^(?!.*hunter2).*entry 1: token must be 16 or more/);
  });

  test('with certificates that cannot be used', async () => {
    const authority = newAuthority('authority');
    const { certFile, keyFile, key } = authority.sign('node');
    const withKey = (...flags: string[]) => refusalToStart('--tls-cert', certFile, ...flags);
    const junk = fileWith('junk');
    expect(await withKey('--tls-key', authority.keyFile)).toMatch(/key\.pem.*mismatch/);
    expect(await withKey('--tls-key', keyFile, '--tls-client-ca', junk)).toContain(junk);
    expect(await withKey(`--tls-key=${key}`)).toMatch(/^(?!.*PRIVATE).*name files/);
  });
});

test('beyond loopback, anonymous callers may draw IDs on request, but never administer', async () => {
  const node = await startExposed('--allow-anonymous');
  expect(await outcomes(node, 'default')).toEqual([SERVED]);
  expect(await outcomeOf(node.create('orders', { kind: 'sequence' }))).toBe('NO_CREDENTIAL');
  expect(await outcomeOf(node.admin.collect('Backup'))).toBe('NO_CREDENTIAL');
  expect(await outcomeOf(signIn(node, { token: ADMIN }).status())).toBe('NO_CREDENTIAL');
});

test('beside anonymous callers, a known token administers and an unknown one is refused', async () => {
  const node = await startExposed('--allow-anonymous', '--tokens', tokensFile(ADMIN_ENTRY));
  expect(await outcomeOf(node.status())).toBe('NO_CREDENTIAL');
  await signIn(node, { token: ADMIN }).create('orders', { kind: 'sequence' });
  expect(await outcomes(node, 'orders')).toEqual([SERVED]);
  expect(await outcomes(node, 'orders', `${ADMIN}x`)).toEqual(['NO_CREDENTIAL']);
  expect(node.log).toMatch(/tokens cross the network in the clear/);

  const headers = { ...bearer(ADMIN), host: 'ids.example' };
  expect(await httpOutcome(node, 'orders', { headers })).toBe(SERVED);
  const foreign = { ...headers, origin: 'https://other.example' };
  expect(await httpOutcome(node, 'orders', { headers: foreign })).toBe('NOT_ALLOWED');
});

describe('on loopback, with no set-up,', () => {
  let node: NodeProcess;
  const draw = async () => BigInt(await node.cli('next', 'orders'));
  beforeAll(async () => {
    node = await startNode();
    await node.create('orders', { kind: 'sequence' });
  });

  test.each(['localhost', 'LOCALHOST', '127.0.0.1', '[::1]'])('a caller of %s is served', async (name) => {
    const host = `${name}:${node.httpPort}`;
    expect(await httpOutcome(node, 'orders', { headers: { host } })).toBe(SERVED);
    expect(await httpOutcome(node, 'orders', { headers: { host, origin: `http://${host}` } })).toBe(SERVED);
  });

  test('a web page of another site uses up no ID, even if its name leads here', async () => {
    const before = await draw();
    const rebound = `other.example:${node.httpPort}`;
    for (const headers of [
      { origin: 'https://other.example' },
      { origin: 'null' },
      { origin: 'http://127.0.0.1:1' },
      { host: rebound, origin: `http://${rebound}` },
      { host: `127.0.0.1.${rebound}` },
      { host: `localhost.${rebound}` },
    ]) {
      expect([headers, await httpOutcome(node, 'orders', { headers })]).toEqual([headers, 'NOT_ALLOWED']);
    }
    expect((await httpCall(node, '/', { headers: { host: rebound } })).status).toBe(403);
    // What an image tag and a preflight would send.
    for (const method of ['GET', 'OPTIONS']) {
      const { status, headers } = await httpCall(node, '/v1/keyspaces/orders/ids', { method });
      expect([status, headers['access-control-allow-origin']]).toEqual([405, undefined]);
    }
    expect(await draw()).toBe(before + 1n);
  });
});
