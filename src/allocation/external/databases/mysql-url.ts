import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { ConnectionOptions, SslOptions } from 'mysql2';
import { z } from 'zod';
import { BOOLEAN, badUrl, checkParameters, FILE, NUMBER, oneOf, passing, TEXT } from './parameters';

/** PostgreSQL's spellings, which many tools also use for MySQL. */
const NAMES = new Map([
  ['sslmode', 'ssl-mode'],
  ['sslrootcert', 'ssl-ca'],
  ['sslcert', 'ssl-cert'],
  ['sslkey', 'ssl-key'],
]);
const MODES = new Map([
  ['DISABLE', 'DISABLED'],
  ['REQUIRE', 'REQUIRED'],
  ['VERIFY-CA', 'VERIFY_CA'],
  ['VERIFY-FULL', 'VERIFY_IDENTITY'],
]);
const FILES = ['ssl-ca', 'ssl-cert', 'ssl-key'];

const pem = z.union([z.string(), z.array(z.string())]);
/** The driver's own way to ask for TLS. */
const driverSsl = z
  .strictObject({
    ca: pem,
    cert: pem,
    key: pem,
    passphrase: z.string(),
    ciphers: z.string(),
    minVersion: z.string(),
    maxVersion: z.string(),
    rejectUnauthorized: z.boolean(),
    verifyIdentity: z.boolean(),
  })
  .partial();

const RULES = {
  'ssl-mode': oneOf(...MODES.values()),
  ...Object.fromEntries(FILES.map((name) => [name, FILE])),
  ssl: passing(
    (value) => ['false', 'Amazon RDS'].includes(value) || driverSsl.parse(JSON.parse(value)),
    "be a JSON object of mysql2's TLS options; ssl-mode is simpler",
  ),
  allowPublicKeyRetrieval: BOOLEAN,
  serverPublicKey: TEXT,
  enableCleartextPlugin: BOOLEAN,
  socketPath: TEXT,
  charset: TEXT,
  timezone: TEXT,
  connectTimeout: NUMBER,
};

/** Checks the URL, and reads the files that it names. */
export function optionsOf(text: string): ConnectionOptions {
  const url = new URL(text);
  const query = new URLSearchParams();
  for (const [spelled, value] of url.searchParams) {
    const name = NAMES.get(spelled) ?? spelled;
    const mode = value.toUpperCase();
    query.append(name, name === 'ssl-mode' ? (MODES.get(mode) ?? mode) : value);
  }
  checkParameters(query, RULES, 'ssl-mode');
  const ssl = sslOf(query, url.hostname);
  for (const name of ['ssl-mode', ...FILES]) query.delete(name);
  // Without TLS, MySQL 8 takes a user's first login only if the password is encrypted with the server's key.
  if (!query.has('allowPublicKeyRetrieval')) query.set('allowPublicKeyRetrieval', 'true');
  url.search = `${query}`;
  return { uri: url.href, ssl };
}

function sslOf(query: URLSearchParams, host: string): SslOptions | undefined {
  const mode = query.get('ssl-mode');
  if (mode && query.has('ssl')) throw badUrl('it may have ssl or ssl-mode, but not both');
  if (!mode || mode === 'DISABLED') {
    const stray = FILES.find((name) => query.has(name));
    if (stray) throw badUrl(`${stray} needs an ssl-mode that turns TLS on`);
    return undefined;
  }
  const [ca, cert, key] = FILES.map((name) => query.get(name)).map((path) =>
    path ? readFileSync(path, 'utf8') : undefined,
  );
  if (query.has('ssl-cert') !== query.has('ssl-key')) throw badUrl('ssl-cert and ssl-key go together');
  // Anybody can get a certificate from a public authority.
  if (mode === 'VERIFY_CA' && !query.has('ssl-ca')) throw badUrl('VERIFY_CA needs ssl-ca');
  const verifyIdentity = mode === 'VERIFY_IDENTITY';
  // For an IP address, the driver would compare the certificate with "localhost".
  if (verifyIdentity && isIP(host.replace(/^\[|\]$/g, '')))
    throw badUrl('VERIFY_IDENTITY needs a host name; with an IP address, use VERIFY_CA');
  return { ca, cert, key, rejectUnauthorized: verifyIdentity || query.has('ssl-ca'), verifyIdentity };
}
