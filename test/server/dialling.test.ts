import { proxyTo } from '../client/support';
import { newAuthority } from '../support/certificates';
import { formed, idmint, idmintOk, ownerOf, startCluster, startNode } from '../support/nodes';
import { freePort } from '../support/ports';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { startGuardedPair } from './fixtures';

afterEach(cleanUp);

test('a proxy in the environment sees no call of a command or of a node', async () => {
  const proxy = await proxyTo(await freePort());
  const url = `http://${proxy.address}`;
  const env = { http_proxy: url, https_proxy: url, grpc_proxy: url, no_proxy: '', no_grpc_proxy: '' };
  const { nodes } = await startCluster({ size: 2, env });
  await idmintOk(['keyspace', 'create', 'orders', '--kind', 'sequence', '--server', nodes[0].address], {
    env,
  });
  const ids = [];
  for (const { address } of nodes) {
    ids.push(await idmintOk(['next', 'orders', '--server', address], { env }));
    ids.push(...(await plainStub(address).next('orders')).map(String));
  }
  expect(ids).toEqual(['1', '2', '3', '4']);
  expect(proxy.accepted).toBe(0);
});

test('nodes and commands check a certificate against an IP address, without a warning', async () => {
  const authority = newAuthority('authority');
  const own = authority.sign('node', 'IP:127.0.0.1');
  const args = ['--tls-cert', own.certFile, '--tls-key', own.keyFile, '--tls-ca', authority.certFile];
  const { nodes } = await startGuardedPair({ args }, { tls: { ca: authority.cert } });
  await nodes[0].create('orders', { kind: 'sequence' });
  const next = (address: string, ...flags: string[]) =>
    idmint(['next', 'orders', '--server', address, ...flags]);
  const trusting = ['--ca', authority.certFile];
  expect(await next(nodes[0].address, ...trusting)).toEqual({ code: 0, stdout: '1\n', stderr: '' });
  expect(await next(nodes[1].address, ...trusting)).toEqual({ code: 0, stdout: '2\n', stderr: '' });
  expect(nodes.map(({ log }) => log).join()).not.toMatch(/DEP0123|forwarding/);
  const mismatch = await next(nodes[0].address, ...trusting, '--server-name', '127.0.0.2');
  expect(mismatch.stderr).toMatch(/127\.0\.0\.2 is not in the cert/);

  // Without --ca, the authorities are Node's own and those that its variable adds.
  expect((await next(nodes[0].address, '--tls')).code).toBe(1);
  const env = { NODE_EXTRA_CA_CERTS: authority.certFile, GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: '' };
  expect(await idmintOk(['next', 'orders', '--server', nodes[0].address, '--tls'], { env })).toBe('3');
});

test('a node that cannot forward says so once, with the cause, and again when it can', async () => {
  const { connectString, nodes } = await startCluster({ size: 1 });
  const proxy = await proxyTo(0);
  const hidden = await startNode({ zookeeper: connectString, args: ['--advertise', proxy.address] });
  proxy.targetPort = hidden.port;
  await formed([...nodes, hidden]);
  let name: string;
  for (let i = 0; !name || (await ownerOf([...nodes, hidden], name)) !== hidden; i++) {
    name = `orders-${i}`;
    await hidden.create(name, { kind: 'sequence' });
  }
  const stub = plainStub(nodes[0].address);
  const linesWith = (text: string) => nodes[0].log.split('\n').filter((line) => line.includes(text));
  const callUntilLogged = (text: string) =>
    eventually(() => stub.next(name).then(() => linesWith(text).length > 0));

  proxy.refuse();
  await callUntilLogged('forwarding keeps failing');
  proxy.release();
  await callUntilLogged('forwarding works again');
  expect(linesWith('forwarding keeps failing').map((line) => JSON.parse(line))).toMatchObject([
    { level: 'warn', owner: hidden.name, cause: expect.stringContaining(proxy.address) },
  ]);
});
