import { once } from 'node:events';
import { copyFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { type ConnectionOptions, connect } from 'node:tls';
import { ADMIN, ADMIN_ENTRY, signIn, tokensFile } from '../../server/fixtures';
import { newAuthority } from '../../support/certificates';
import { idmintOk, newNode, startNode } from '../../support/nodes';
import { freePort } from '../../support/ports';
import { cleanUp, onCleanUp, run } from '../../support/process';
import { respClient } from '../../support/resp';
import { eventually } from '../../support/wait';
import { launchBrowser } from '../monitoring/browser';

const SEQUENCE = { kind: 'sequence' };
const matching = expect.stringMatching;

afterEach(cleanUp);

function tlsClient(port: number, options: ConnectionOptions) {
  const socket = connect({ host: '127.0.0.1', port, servername: 'idmint', ...options }).on('error', () => {});
  onCleanUp(() => socket.destroy());
  return respClient(socket);
}

test('--redis beyond loopback is refused like the other listeners, and so is a port that is in use', async () => {
  const { redisPort } = await startNode({ redis: true });
  for (const [flags, message] of [
    [['--redis', '0.0.0.0:0', '--standalone'], /0\.0\.0\.0:0 is beyond loopback; give --tokens/],
    [['--redis', '[::]:0', '--allow-anonymous'], /is beyond loopback, and replicas/],
    [['--redis', `127.0.0.1:${redisPort}`], /the port is in use; choose another address with --redis/],
  ] as const)
    await expect(startNode({ args: [...flags] })).rejects.toThrow(message);
});

test('a withdrawn token stops working on its open connection, and a token needs the right to issue', async () => {
  const shop = { name: 'shop', token: 'shop-token-0123456789' };
  const watcher = { name: 'watcher', token: 'watcher-token-0123456789', rights: ['monitor'] };
  const file = tokensFile(shop, watcher);
  const { ask } = respClient((await startNode({ redis: true, args: ['--tokens', file] })).redisPort);
  expect(await ask(`AUTH ${watcher.token}`, 'NEXT default', `AUTH ${shop.token}`, 'NEXT default')).toEqual([
    'OK',
    matching(/^-NOPERM /),
    'OK',
    matching(/^\d+$/),
  ]);
  writeFileSync(file, 'tokens: []');
  await eventually(async () => expect(await ask('NEXT default')).toEqual([matching(/^-NOAUTH /)]));
});

test('TLS covers the port, and a renewed certificate is taken up', async () => {
  const [authority, successor] = [newAuthority('authority'), newAuthority('successor')];
  const own = authority.sign('node', 'DNS:idmint');
  const { redisPort } = await startNode({
    redis: true,
    args: ['--tls-cert', own.certFile, '--tls-key', own.keyFile],
  });
  const cli = await run([
    'redis-cli',
    '-p',
    `${redisPort}`,
    '--tls',
    '--cacert',
    authority.certFile,
    'NEXT',
    'default',
  ]);
  expect(cli.stdout).toMatch(/^\d+\n$/);
  expect(await respClient(redisPort).ask('PING')).toEqual([]);

  const renewed = successor.sign('node', 'DNS:idmint');
  copyFileSync(renewed.keyFile, own.keyFile);
  copyFileSync(renewed.certFile, own.certFile);
  await eventually(async () =>
    expect(await tlsClient(redisPort, { ca: successor.cert }).ask('PING')).toEqual(['PONG']),
  );
});

test("under mutual TLS a connection has its certificate's rights, and none without one", async () => {
  const authority = newAuthority('authority');
  const own = authority.sign('node', 'DNS:idmint');
  const billing = authority.sign('billing');
  const tokens = tokensFile(ADMIN_ENTRY, { name: 'billing', certificate: 'billing', keyspaces: ['bill:*'] });
  const node = await startNode({
    redis: true,
    args: [
      '--tls-cert',
      own.certFile,
      '--tls-key',
      own.keyFile,
      '--tls-client-ca',
      authority.certFile,
      '--tokens',
      tokens,
    ],
  });
  const tls = { ca: authority.cert, cert: billing.cert, key: billing.key };
  await signIn(node, { token: ADMIN, tls: { ...tls, serverName: 'idmint' } }).create('bill:id', SEQUENCE);
  const stranger = newAuthority('other').sign('billing');
  for (const options of [{ ca: tls.ca }, { ca: tls.ca, cert: stranger.cert, key: stranger.key }])
    expect(await tlsClient(node.redisPort, options).ask(`AUTH ${ADMIN}`, 'INCR bill:id')).toEqual([]);
  expect(await tlsClient(node.redisPort, tls).ask('INCR bill:id', 'NEXT default')).toEqual([
    1n,
    matching(/^-NOPERM /),
  ]);
});

test("another site's page in Chromium draws nothing through Leaf's routes or the Redis port", async () => {
  const node = await newNode({ redis: true });
  // Without --allow-anonymous beyond loopback, a name other than localhost would be refused anyway.
  node.options.args = [
    '--leaf-api',
    '--listen',
    `0.0.0.0:${node.port}`,
    '--standalone',
    '--allow-anonymous',
    '--tokens',
    tokensFile(ADMIN_ENTRY),
  ];
  await idmintOk(['init', '--data-dir', node.options.dataDir]);
  await signIn(await node.start(), { token: ADMIN }).create('orders', SEQUENCE);
  const sitePort = await freePort();
  const site = createServer((_, response) =>
    response.end('<!doctype html><meta name="referrer" content="no-referrer">'),
  );
  await once(site.listen(sitePort, '127.0.0.1'), 'listening');
  onCleanUp(() => site.close());
  const page = await (await launchBrowser()).newPage();
  await page.goto(`http://localhost:${sitePort}/`);

  const sent = await page.evaluate(
    async ([httpPort, redisPort]) => {
      const load = (tag, src) =>
        new Promise((done) =>
          document.body.append(
            Object.assign(document.createElement(tag), { src, onload: done, onerror: done }),
          ),
        );
      // A browser sends its Sec-Fetch headers only to addresses that it trusts, and the second is not among them.
      const urls = ['127.0.0.1', '[::ffff:127.0.0.1]'].map(
        (host) => `http://${host}:${httpPort}/api/segment/get/orders`,
      );
      const tries = urls.flatMap((url) => [
        ...['img', 'script', 'iframe'].map((tag) => load(tag, `${url}?${tag}`)),
        fetch(url, { mode: 'no-cors', headers: { 'user-agent': 'curl' } }),
        fetch(url, { mode: 'no-cors', method: 'POST' }),
      ]);
      const body = '\r\nINCR orders\r\n*2\r\n$4\r\nINCR\r\n$6\r\norders\r\n';
      const posts = ['http', 'https'].map((scheme) =>
        fetch(`${scheme}://127.0.0.1:${redisPort}/`, { mode: 'no-cors', method: 'POST', body }),
      );
      await Promise.allSettled([...tries, ...posts]);
      return tries.length;
    },
    [node.httpPort, node.redisPort],
  );
  expect(await (await node.http('/metrics')).text()).toContain(
    `idmint_request_errors_total{method="LeafGet",code="PERMISSION_DENIED",reason="NOT_ALLOWED"} ${sent}\n`,
  );
  expect(await respClient(node.redisPort).ask('INCR orders')).toEqual([1n]);
});
