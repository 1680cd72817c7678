import { type Certificate, newAuthority } from '../../support/certificates';
import {
  type DatabaseServer,
  PASSWORD,
  startMariaDb,
  startMySql,
  startPostgres,
  startRedis,
} from '../../support/databases';
import { freePort } from '../../support/ports';
import { cleanUp } from '../../support/process';
import { redisKey, singleRow } from './counters';
import { keyspaceOn, newName, nodeWith } from './keyspaces';

jest.setTimeout(180_000);

const servers: Record<string, DatabaseServer> = {};
let authority: ReturnType<typeof newAuthority>;
let files: Record<string, string>;
let certificate: Certificate;
let misnamed: Certificate;

beforeAll(async () => {
  authority = newAuthority('databases');
  certificate = authority.sign('db', 'DNS:localhost');
  misnamed = authority.sign('db', 'DNS:other.example');
  const client = authority.sign('idmint');
  files = {
    CA: authority.certFile,
    STRANGER: newAuthority('stranger').certFile,
    CERT: client.certFile,
    KEY: client.keyFile,
  };
  [servers.stock, servers.mysql, servers.maria, servers.pg] = await Promise.all([
    startMySql(),
    startMySql({ tls: certificate, clientsCa: authority }),
    startMariaDb(),
    startPostgres({ tls: certificate }),
  ]);
});
afterAll(cleanUp);

/** Draws one ID through the URL. Resolves with whether the server saw TLS; `$NAME` in the query is a file. */
async function drawThrough(database: string, query: string, user = 'shop') {
  const server = servers[database];
  const table = newName();
  const counter = await singleRow(server, database, table, 0n);
  const encrypted = {
    pg: "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE ssl AND application_name = 'idmint'",
    mysql: "SELECT count(*) FROM performance_schema.threads WHERE connection_type = 'SSL/TLS'",
  }[database === 'pg' ? 'pg' : 'mysql'];
  // This empties the login cache.
  if (database !== 'pg') await server.ask('FLUSH PRIVILEGES');
  const url = server.url.replace('127.0.0.1', 'localhost').replace('//shop', `//${user}`);
  const node = await nodeWith({ [database]: url + query.replace(/\$([A-Z]+)/g, (_, name) => files[name]) });
  try {
    expect(await (await keyspaceOn(node, counter)).next()).toEqual(['1']);
    expect(node.log).not.toMatch(/Ignoring invalid/);
    return (await server.ask(encrypted)) === '0' ? 'plain text' : 'TLS';
  } finally {
    await node.kill();
  }
}

test.each([
  ['stock', '', 'plain text'],
  ['stock', '?ssl-mode=DISABLED', 'plain text'],
  ['stock', '?ssl-mode=REQUIRED', 'TLS'],
  ['stock', '?sslmode=require', 'TLS'],
  ['stock', '?ssl={"rejectUnauthorized":false}', 'TLS'],
  ['mysql', '?ssl-mode=VERIFY_CA&ssl-ca=$CA', 'TLS'],
  ['mysql', '?ssl-mode=VERIFY_IDENTITY&ssl-ca=$CA', 'TLS'],
  ['mysql', '?sslmode=verify-full&sslrootcert=$CA', 'TLS'],
  ['pg', '', 'plain text'],
  ['pg', '?sslmode=no-verify', 'TLS'],
  ['pg', '?sslmode=require&sslrootcert=$CA', 'TLS'],
  ['pg', '?sslmode=verify-full&sslrootcert=$CA', 'TLS'],
])('the server %s with "%s" works on a first login, in %s', async (database, query, transport) => {
  expect(await drawThrough(database, query)).toBe(transport);
});

test.each([
  ['stock', '?ssl-mode=VERIFY_CA&ssl-ca=$CA', /TLS/],
  ['stock', '?ssl-mode=VERIFY_IDENTITY', /TLS/],
  ['stock', '?allowPublicKeyRetrieval=false', /needs TLS or its public key/],
  ['mysql', '?ssl-mode=REQUIRED&ssl-ca=$STRANGER', /TLS/],
  ['maria', '?ssl-mode=REQUIRED', /does not offer TLS/],
  ['pg', '?sslmode=verify-full&sslrootcert=$STRANGER', /TLS/],
])('the server %s with "%s" is not connected to', async (database, query, why) => {
  await expect(drawThrough(database, query)).rejects.toThrow(why);
});

test('MySQL gets a client certificate', async () => {
  await servers.mysql.ask(
    `CREATE USER certified IDENTIFIED BY '${PASSWORD}' REQUIRE X509; GRANT SELECT, UPDATE ON shop.* TO certified`,
  );
  await expect(drawThrough('mysql', '?ssl-mode=REQUIRED', 'certified')).rejects.toThrow(/refuses the user/);
  expect(await drawThrough('mysql', '?ssl-mode=REQUIRED&ssl-cert=$CERT&ssl-key=$KEY', 'certified')).toBe(
    'TLS',
  );
});

test("only VERIFY_IDENTITY minds the name in MySQL's certificate", async () => {
  await servers.mysql.ask(
    `SET GLOBAL ssl_cert = '${misnamed.certFile}', GLOBAL ssl_key = '${misnamed.keyFile}'; ALTER INSTANCE RELOAD TLS`,
  );
  expect(await drawThrough('mysql', '?ssl-mode=VERIFY_CA&ssl-ca=$CA')).toBe('TLS');
  await expect(drawThrough('mysql', '?ssl-mode=VERIFY_IDENTITY&ssl-ca=$CA')).rejects.toThrow(/TLS/);
});

test('a PostgreSQL without TLS is not connected to if the URL asks for it', async () => {
  const server = await startPostgres();
  const node = await nodeWith({ pg: `${server.url}?sslmode=no-verify` });
  await expect(keyspaceOn(node, await singleRow(server, 'pg', newName(), 0n))).rejects.toThrow(
    /does not offer TLS/,
  );
});

test("rediss:// checks the server's certificate", async () => {
  const port = await freePort();
  const flags = ['--tls-port', `${port}`, '--tls-auth-clients', 'no'];
  flags.push('--tls-cert-file', certificate.certFile, '--tls-key-file', certificate.keyFile);
  const counter = await redisKey(await startRedis({ flags }), 'secure', 0n);
  const urls = { redis: `rediss://:${PASSWORD}@localhost:${port}` };
  await expect(keyspaceOn(await nodeWith(urls), counter)).rejects.toThrow(/TLS/);
  const trusting = await nodeWith(urls, { NODE_EXTRA_CA_CERTS: files.CA });
  expect(await (await keyspaceOn(trusting, counter)).next()).toEqual(['1']);
});
