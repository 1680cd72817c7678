import { restoreWithoutWaiting } from '../recovery/commands';
import { steppableClock } from '../support/fake-time';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import { plainStub } from '../support/stub';
import { cliJson, fileWith } from './helpers';

const DAILY = { kind: 'code', template: '{time:yyyyMMdd}-{counter:3}' };
/** Zones that 0.1.0 took, with their offset and their date at `NOW_MS`. */
const STORED = [
  ['+05:30', 330, '20900102'],
  ['-0800', -480, '20900101'],
  ['BST', 360, '20900102'],
  ['US/Eastern', -300, '20900101'],
  ['europe/berlin', 60, '20900101'],
] as const;
const NOW_MS = Date.parse('2090-01-01T18:40:00Z');

let node: NodeProcess;

beforeAll(async () => {
  const keyspaces = STORED.map(([zone, offsetMinutes], i) => ({
    settings: { name: `old-${i}`, ...DAILY, spread: '1', zone, strict: false, scramble: false },
    offsetMinutes,
  }));
  const marks = Object.fromEntries(STORED.map((_, i) => [`/counters/old-${i}`, { value: '0' }]));
  const backup = { format: 1, clusterId: 'old', takenAt: new Date().toISOString(), keyspaces, marks };
  const dataDir = tempDirectory();
  const args = [fileWith(JSON.stringify(backup)), '--data-dir', dataDir, '--margin', '0'];
  await restoreWithoutWaiting(args);
  // The second one merges the backup with keyspaces that are in the store.
  await restoreWithoutWaiting(args);
  node = await startNode({ dataDir, env: steppableClock(NOW_MS - Date.now()).env });
});
afterAll(cleanUp);

test.each(['BST', 'IST', 'EST', 'CET', 'EST5EDT', '+05:30', 'Etc/GMT+5', 'US/Eastern', 'Europe/Nowhere', ''])(
  'a new keyspace cannot have the zone %j',
  async (zone) => {
    const refusal = { reason: 'INVALID_DEFINITION', message: expect.stringContaining('Area/City') };
    await expect(node.create('new', { ...DAILY, zone })).rejects.toMatchObject(refusal);
    const specs = [{ name: 'new', ...DAILY, zone }];
    await expect(node.admin.call('ApplyKeyspaces', { specs })).rejects.toMatchObject(refusal);
  },
);

test.each([
  ['utc', 'UTC'],
  ['Etc/UTC', 'Etc/UTC'],
  ['europe/london', 'Europe/London'],
  ['Asia/Kolkata', 'Asia/Kolkata'],
  ['America/Argentina/Buenos_Aires', 'America/Argentina/Buenos_Aires'],
])('a new keyspace with the zone %s stores %s', async (zone, stored) => {
  const spec = { name: zone.replaceAll('/', '.'), ...DAILY, zone };
  expect((await node.admin.call('CreateKeyspace', { spec })).keyspace.spec.zone).toBe(stored);
});

test.each(STORED.map(([zone, , date], i) => [zone, date, `old-${i}`]))(
  'a keyspace that has the zone %s prints its date, and can be declared and updated',
  async (zone, date, name) => {
    expect(await plainStub(node.address).texts(name)).toEqual([`${date}-001`]);
    const file = fileWith(JSON.stringify([{ name, ...DAILY, zone }]));
    expect(await cliJson(node, 'keyspace', 'apply', file)).toMatchObject({ unchanged: [name] });
    const { keyspace } = await node.admin.call('UpdateKeyspace', { spec: { name, spread: '2' } });
    expect(keyspace.spec).toMatchObject({ zone, spread: '2' });
  },
);
