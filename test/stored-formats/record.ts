// Records test/fixtures/format-N for the current format, with real processes. Run it once, when FORMAT is raised:
//   make build && node --import tsx test/stored-formats/record.ts
// It needs ZooKeeper, libfaketime and redis-server.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { FORMAT } from '../../dist/store/records';
import type { Store } from '../../dist/store/store';
import { backUp } from '../recovery/commands';
import { ALL, createAll } from '../recovery/ledger';
import { directStore } from '../support/direct-store';
import { sweepAfter, WallClock } from '../support/libfaketime';
import { idmintOk, type NodeProcess, startNode } from '../support/nodes';
import { freePort } from '../support/ports';
import { cleanUp, onCleanUp, ROOT, run, spawnTethered } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { startZooKeeper } from '../support/zookeeper';
import { createSeries, RESTORE_MARGIN } from './series';
import { createTables, useTables } from './tables';

/** Early, so that it lies in the past wherever the tests run. */
const RECORDED_MS = Date.parse('2026-01-15T12:00:00Z');
const TARGET = join(ROOT, `test/fixtures/format-${FORMAT}`);
const TEXTS = {
  customers: { kind: 'snowflake', prefix: 'cus_', alphabet: 'base62' },
  sessions: { kind: 'uuid', prefix: 's-', alphabet: 'base36' },
  events: { kind: 'uuid', format: 'ulid' },
  users: { kind: 'uuid', format: 'typeid', prefix: 'user' },
  bookings: { kind: 'code', template: '{counter:6}', alphabet: 'crockford', scramble: true },
  labels: { kind: 'code', template: 'L{time:yyMMddHHmmss}{infix:2}{serial:3}', alphabet: 'BCDFGHJKMP' },
  fiscal: {
    kind: 'code',
    template: 'F/{fiscal:yy}-{fiscal-end:yy}/{counter:8+}',
    yearStarts: '04-01',
    dayStarts: '04:00',
    zone: 'Europe/Berlin',
  },
  barcodes: { kind: 'code', template: '590{counter:9}{check:gs1}' },
  payments: { kind: 'code', template: '{time:yy}{counter:8}{check:mod97}', reset: 'never' },
  references: { kind: 'code', template: '{counter}{check:mod97-10}', start: '56' },
};
const KEYSPACES = [...ALL, 'crowded', 'legacy', 'remade', ...Object.keys(TEXTS)];

const save = (name: string, value: object) =>
  fs.writeFileSync(join(TARGET, name), `${JSON.stringify(value, undefined, 1)}\n`);

async function startCounter() {
  const port = await freePort();
  const redis = spawnTethered(['redis-server', '--bind', '127.0.0.1', '--port', `${port}`, '--save', '']);
  onCleanUp(() => redis.kill('SIGKILL'));
  await eventually(
    async () => (await run(['redis-cli', '-p', `${port}`, 'set', 'orders', '5000'])).code === 0,
  );
  return `old=redis://127.0.0.1:${port}`;
}

/** A few IDs of each keyspace, with what they decode to. */
async function draw(node: NodeProcess) {
  const stub = plainStub(node.address);
  const drawOne = async (keyspace: string) => {
    const { ids, textIds } = await stub.call('Next', { keyspace, count: 2 });
    const decode = async (id: string) =>
      JSON.parse(await node.cli('decode', id, '--keyspace', keyspace, '--json'));
    return [keyspace, { last: [...ids, ...textIds][1], decoded: await decode([...ids, ...textIds][1]) }];
  };
  return Object.fromEntries(await Promise.all(KEYSPACES.map(drawOne)));
}

function saveDirectory({ options }: NodeProcess, name: string) {
  // LevelDB's own diary names paths of the machine.
  fs.cpSync(options.dataDir, join(TARGET, name), {
    recursive: true,
    filter: (path) => !/\/(LOG|LOG.old|LOCK)$/.test(path),
  });
}

async function dump(store: Store, path: string): Promise<[string, object][]> {
  const children = (await store.list(path)).sort().map((name) => `${path === '/' ? '' : path}/${name}`);
  const below = await Promise.all(children.map((child) => dump(store, child)));
  const own = path === '/' ? undefined : await store.read(path);
  return [...(own ? [[path, JSON.parse(own.data)] as [string, object]] : []), ...below.flat()];
}

async function record() {
  fs.mkdirSync(TARGET);
  const clock = new WallClock();
  clock.set(RECORDED_MS - Date.now());
  const { env } = clock;

  const server = await startNode({ name: 'alone', env, args: ['--database', await startCounter()] });
  sweepAfter(server);
  await createAll(server);
  await server.create('crowded', {
    kind: 'snowflake',
    layout: 'js-safe',
    epoch: '2025-01-01',
    workers: '0-1',
  });
  await server.create('legacy', { kind: 'sequence', counter: 'old/orders' });
  await server.create('closed', { kind: 'sequence' });
  for (const name of ['remade', 'deleted']) {
    await server.create(name, { kind: 'sequence' });
    await server.admin.call('DeleteKeyspace', { name });
  }
  await server.create('remade', { kind: 'sequence', start: '500' });
  for (const [name, spec] of Object.entries(TEXTS)) await server.create(name, spec);
  await createTables(server);
  await createSeries(server);
  await draw(server);
  await server.cli('keyspace', 'detach', 'legacy');
  await server.admin.call('RetireKeyspace', { name: 'closed' });
  await server.admin.call('AdvanceKeyspace', { name: 'orders', past: '9007199254740993' });
  const standalone = await draw(server);
  const standaloneTables = await useTables(server);
  const backup = await backUp(server);
  await server.kill();
  fs.copyFileSync(backup, join(TARGET, 'backup.json'));
  saveDirectory(server, 'standalone');

  const zookeeper = await startZooKeeper({ env });
  onCleanUp(() => zookeeper.close());
  sweepAfter(zookeeper.servers[0]);
  const connectString = zookeeper.connectString('/idmint');
  await idmintOk(['init', '--zookeeper', connectString], { env });
  await idmintOk(['restore', backup, '--zookeeper', connectString, '--margin', `${RESTORE_MARGIN}`], { env });
  const member = await startNode({ name: 'node-a', zookeeper: connectString, env });
  sweepAfter(member);
  // It takes the only worker ID of "crowded" with it, so that the next process needs the fallback counter.
  await member.kill();
  sweepAfter(await member.start());
  await plainStub(member.address).next('crowded');
  const cluster = await draw(member);
  const clusterTables = await useTables(member);
  const store = await directStore(connectString);
  const [memberName] = (await store.list('/members')).sort().slice(-1);
  const live = { [`/members/${memberName}`]: JSON.parse((await store.read(`/members/${memberName}`)).data) };
  // After a kill, the journal would count as whole only until the machine restarts.
  await member.stop();
  const znodes = JSON.stringify({ ...Object.fromEntries(await dump(store, '/')), ...live });
  save('znodes.json', JSON.parse(znodes.replaceAll(member.address, 'ADDRESS')));
  saveDirectory(member, 'member');
  save('issued.json', { standalone, cluster });
  save('tables.json', { standalone: standaloneTables, cluster: clusterTables });
}

record().finally(cleanUp);
