import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { formatBackup, parseBackup } from '../../../dist/recovery/backup';
import { restoreWithoutWaiting } from '../../recovery/commands';
import { type DatabaseServer, startPostgres } from '../../support/databases';
import { type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, tempDirectory } from '../../support/process';
import { plainStub, refusalOf } from '../../support/stub';
import { singleRow } from './counters';
import { keyspaceOn, newName, nodeWith, unusable } from './keyspaces';

jest.setTimeout(180_000);

let pg: DatabaseServer;
let node: NodeProcess;

beforeAll(async () => {
  pg = await startPostgres();
});
beforeEach(async () => {
  node = await nodeWith({ pg: pg.url });
});
afterEach(() => node.stop());
afterAll(cleanUp);

async function counterAt100(type = 'bigint') {
  const table = newName();
  return { table, keyspace: await keyspaceOn(node, await singleRow(pg, 'pg', table, 100n, type)) };
}

async function failOnLock({ table, keyspace }) {
  const session = await pg.connect();
  await session.ask(`BEGIN; SELECT id FROM ${table} FOR UPDATE`);
  await expect(keyspace.detach()).rejects.toThrow(/stayed locked/);
  await session.ask('ROLLBACK');
  session.close();
}

test('a detach that meets a lock leaves no record, and a counter that others then use up gives no ID', async () => {
  const { table, keyspace } = await counterAt100('smallint');
  await failOnLock({ table, keyspace });
  const backup = await node.cli('backup');
  await pg.ask(`UPDATE ${table} SET id = 32767`);
  expect(await refusalOf(keyspace.next())).toMatchObject(unusable(/--past ID/));
  expect(backup).not.toContain('detaching');
});

test('a detach that meets a read-only database leaves no record', async () => {
  const { keyspace } = await counterAt100();
  await node.stop();
  node.options.args = ['--database', `pg=${pg.url}?options=-c%20default_transaction_read_only%3Don`];
  await node.start();
  await expect(keyspace.detach()).rejects.toThrow(/read-only/);
  expect(await node.cli('backup')).not.toContain('detaching');
});

test('a restore drops the value of a detach that was not finished', async () => {
  const { table, keyspace } = await counterAt100();
  const backup = parseBackup(await node.cli('backup'));
  // As in a backup that is taken while a detach waits for a lock.
  backup.keyspaces.find(({ settings }) => settings.name === keyspace.name).detaching = '100';
  const file = join(tempDirectory(), 'backup.json');
  writeFileSync(file, formatBackup(backup));
  await pg.ask(`UPDATE ${table} SET id = id + 5000000`);
  await keyspace.detach();
  await node.stop();

  const dataDir = tempDirectory();
  await restoreWithoutWaiting([file, '--data-dir', dataDir, '--margin', '1000']);
  node = await startNode({ dataDir, args: node.options.args });
  expect(await refusalOf(plainStub(node.address).next(keyspace.name))).toMatchObject(unusable(/--past ID/));
  expect(await node.cli('backup')).not.toContain('detaching');
});
