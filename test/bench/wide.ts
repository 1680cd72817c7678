import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AdminClient } from '../../dist/client/admin-client';
import { cleanUp, tempDirectory } from '../support/process';
import { load } from './contenders';
import { figure, table } from './report';
import { GAPLESS, SCOPED } from './scoped-keyspace';
import { pinnedCluster, pinnedNode } from './servers';

const TIME = '{time:yyMMddHHmmssSSS}';
const BOOKING = { kind: 'code', template: '{counter:8}', alphabet: 'crockford' };
const MAX = 100_000;
const INTERFACES = ['unary', 'stream', 'client', 'http', 'cli'];

export const KINDS: Record<string, { spec: object; isText?: boolean; max?: number }> = {
  sequence: { spec: { kind: 'sequence' } },
  strict: { spec: { kind: 'sequence', strict: true } },
  scrambled: { spec: { kind: 'sequence', scramble: true, max: 10 ** 12 } },
  snowflake: { spec: { kind: 'snowflake' } },
  'js-safe': { spec: { kind: 'snowflake', layout: 'js-safe' }, max: 50_000 },
  twitter: { spec: { kind: 'snowflake', layout: 'twitter', datacenter: 1 } },
  discord: { spec: { kind: 'snowflake', layout: 'discord', datacenter: 1 } },
  sonyflake: { spec: { kind: 'snowflake', layout: 'sonyflake' }, max: 20_000 },
  'counter-code': {
    spec: { kind: 'code', template: 'INV-{time:yyyyMMdd}-{counter:12}{check}' },
    isText: true,
  },
  'serial-code': { spec: { kind: 'code', template: `ORD${TIME}{infix:2}{serial:5}` }, isText: true },
  'scrambled-code': {
    spec: { kind: 'code', template: `ORD${TIME}{infix:3}{serial:5}`, scramble: true },
    isText: true,
  },
  'growing-code': { spec: { kind: 'code', template: 'T-{counter:3+}' }, isText: true },
  'fiscal-code': {
    spec: {
      kind: 'code',
      template: '{fiscal:yy}-{fiscal-end:yy}/{time:MMdd}/{counter:12}',
      yearStarts: '04-01',
      reset: 'year',
    },
    isText: true,
  },
  'mod97-code': { spec: { kind: 'code', template: '{time:yy}{counter:12}{check:mod97}' }, isText: true },
  'crockford-code': { spec: BOOKING, isText: true },
  'scrambled-crockford': { spec: { ...BOOKING, scramble: true }, isText: true },
  'base62-snowflake': { spec: { kind: 'snowflake', prefix: 'cus_', alphabet: 'base62' }, isText: true },
  'base62-uuid': { spec: { kind: 'uuid', prefix: 'cus_', alphabet: 'base62' }, isText: true },
  ulid: { spec: { kind: 'uuid', format: 'ulid' }, isText: true },
  typeid: { spec: { kind: 'uuid', format: 'typeid', prefix: 'user' }, isText: true },
  'uuid-7': { spec: { kind: 'uuid' }, isText: true },
  'uuid-4': { spec: { kind: 'uuid', version: 4 }, isText: true },
};

/** A standalone server with a keyspace of each kind, and the settings to reach it. */
export async function serveKinds(secure = false) {
  const directory = tempDirectory();
  const [caFile, keyFile, tokensFile] = ['cert.pem', 'key.pem', 'tokens.json'].map((name) =>
    join(directory, name),
  );
  const token = 'a-token-for-the-benchmark';
  const subject = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=DNS:localhost'];
  const cert = execFileSync(
    'openssl',
    ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', keyFile, ...subject],
    { stdio: 'pipe' },
  );
  writeFileSync(caFile, cert);
  writeFileSync(tokensFile, JSON.stringify([{ name: 'benchmark', token, rights: ['issue', 'admin'] }]));
  const node = await pinnedNode({
    args: secure ? ['--tls-cert', caFile, '--tls-key', keyFile, '--tokens', tokensFile] : [],
  });
  const host = secure ? 'localhost' : '127.0.0.1';
  const settings = {
    server: `${host}:${node.port}`,
    http: `${host}:${node.httpPort}`,
    ...(secure && { token, caFile }),
  };
  const admin = new AdminClient({
    servers: settings.server,
    token: settings.token,
    tls: secure && { ca: cert },
  });
  await admin.call('ApplyKeyspaces', {
    specs: Object.entries(KINDS).map(([name, { spec }]) => ({ name, ...spec })),
  });
  return { node, admin, settings };
}

/** Every kind through every interface. With `many`, calls go round 10,000 keyspaces of all kinds. */
async function sweep(secure: boolean, many: boolean, only: string[]) {
  const { admin, settings } = await serveKinds(secure);
  const measure = load('interfaces', settings);
  const copies = many ? Math.ceil(10_000 / Object.keys(KINDS).length) : 1;
  const namesOf = (kind: string) =>
    Array.from({ length: copies }, (_, i) => (i === 0 ? kind : `${kind}-${i}`));
  await admin.call('ApplyKeyspaces', {
    specs: Object.entries(KINDS).flatMap(([kind, { spec }]) =>
      namesOf(kind).map((name) => ({ name, ...spec })),
    ),
  });
  const title = `IDs a second at counts of 1, 100 and the maximum: TLS and tokens ${secure ? 'on' : 'off'}, ${many ? '10,000 keyspaces' : 'one keyspace a kind'}`;
  const row = table(title, ['Kind', ...INTERFACES]);
  for (const via of INTERFACES)
    await measure({ via, keyspaces: ['sequence'], count: 1, callers: via === 'cli' ? 1 : 32, seconds: 1 });
  for (const [kind, { isText, max = MAX }] of Object.entries(KINDS)) {
    if (only.length > 0 && !only.includes(kind)) continue;
    const keyspaces = namesOf(kind);
    // The first use of a keyspace costs the node a write, and the client a look-up.
    await measure({ via: 'client', keyspaces, count: 1, isText, callers: 100, seconds: many ? 1 : 0.2 });
    const cells = [];
    for (const via of INTERFACES) {
      const rates = [];
      for (const count of [1, 100, max]) {
        const callers = via === 'cli' || count === max ? 1 : 32;
        rates.push(
          figure(
            (await measure({ via, keyspaces, count, isText, callers, seconds: via === 'cli' ? 0.1 : 0.3 }))
              .ids,
          ),
        );
      }
      cells.push(rates.join(' / '));
    }
    row([kind, ...cells]);
  }
  await cleanUp();
}

/** Each of these calls waits for ZooKeeper, so one caller shows the whole round trip. */
async function singleCallers() {
  const [node] = (await pinnedCluster(1)).nodes;
  await node.create('scoped', SCOPED);
  await node.create('gapless', GAPLESS);
  const measure = load('oneScope', { server: node.address, http: node.httpAddress });
  const vias = ['client', 'unary', 'http'];
  const row = table('One caller, on ZooKeeper: calls a second, and p50 / p99 ms', ['Call', ...vias]);
  for (const [label, request] of Object.entries({
    scoped: { keyspace: 'scoped' },
    gapless: { keyspace: 'gapless', keyed: true },
    current: { keyspace: 'scoped', current: true },
  })) {
    const cells = [];
    for (const via of vias) {
      // The JVM needs the longest to warm up, and only once.
      await measure({ ...request, via, seconds: label === 'scoped' && via === vias[0] ? 8 : 1 });
      const { calls, p50, p99 } = await measure({ ...request, via, seconds: 1.5 });
      cells.push(`${figure(calls)}, ${figure(p50)} / ${figure(p99)}`);
    }
    row([label, ...cells]);
  }
  await cleanUp();
}

/** A word is a kind, or `single` for the table of one caller. */
export async function sweepAll(only: string[]) {
  if (only.length === 0 || only.includes('single')) await singleCallers();
  if (only.join() === 'single') return;
  for (const [secure, many] of [
    [false, false],
    [true, false],
    [false, true],
  ]) {
    await sweep(secure, many, only);
  }
}
