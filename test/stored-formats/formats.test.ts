import * as fs from 'node:fs';
import { join } from 'node:path';
import { FORMAT } from '../../dist/store/records';
import { errorOf, restoreWithoutWaiting } from '../recovery/commands';
import { Ledger } from '../recovery/ledger';
import { directStore } from '../support/direct-store';
import { steppableClock } from '../support/fake-time';
import { inUtc } from '../support/in-utc';
import { type NodeProcess, newNode, startNode } from '../support/nodes';
import { cleanUp, onCleanUp, ROOT, tempDirectory } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';
import { expectSeriesToGoOn, RESTORE_MARGIN } from './series';
import { expectTablesToGoOn } from './tables';

const NEWER = FORMAT + 1;
const UPGRADE = new RegExp(`has format ${NEWER}, .*upgrade idmint`);
const SCRAMBLED = ['coupons', 'vouchers', 'bookings'];

let zookeeper: ZooKeeper;
let roots = 0;

beforeAll(async () => {
  zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
});
afterAll(cleanUp);

// Fixtures are never changed. Raising FORMAT fails here until record.ts has added the next.
describe.each(Array.from({ length: FORMAT }, (_, i) => i + 1))('format %d', (format) => {
  const pathOf = (name: string) => join(ROOT, `test/fixtures/format-${format}`, name);
  const read = (name: string) => JSON.parse(fs.readFileSync(pathOf(name), 'utf8'));
  const backupHead = JSON.parse(fs.readFileSync(pathOf('backup.json'), 'utf8').split('\n')[0]);
  const issued = read('issued.json');
  const tables = format > 1 ? read('tables.json') : {};

  function copyOf(name: string) {
    const copy = join(tempDirectory(), name);
    fs.cpSync(pathOf(name), copy, { recursive: true });
    return copy;
  }

  /** A node with the stored data directory, on the stored znodes with `changes` made to them. */
  async function newMember(changes: Record<string, object> = {}) {
    const connectString = zookeeper.connectString(`/fixture-${++roots}`);
    const node = await newNode({ name: 'node-a', zookeeper: connectString, dataDir: copyOf('member') });
    const store = await directStore(connectString);
    await store.createRoot();
    for (const [stored, record] of Object.entries<object>(read('znodes.json'))) {
      const data = JSON.stringify({ ...record, ...changes[stored] }).replace('ADDRESS', node.address);
      const [, prefix] = /^(\/members\/\D+)/.exec(stored) ?? [];
      await store.commit([
        { type: 'create', data, path: prefix ?? stored, mode: prefix ? 'sequential' : undefined },
      ]);
      // A tally counts by its version.
      for (let left = stored.startsWith('/tallies/') ? record.near + 1 : 0; left > 0; left--)
        await store.commit([{ type: 'set', path: stored, data, version: 'any' }]);
    }
    return node;
  }

  async function expectToGoOn(node: NodeProcess, recorded: 'standalone' | 'cluster') {
    const before: Record<string, { last: string; decoded: object }> = issued[recorded];
    const ledger = new Ledger();
    const stub = plainStub(node.address);
    const decode = (keyspace: string, id: string) => stub.call('Decode', { keyspace, id });
    const rank = async (keyspace: string, id: string) => {
      if (!SCRAMBLED.includes(keyspace)) return /^\d+$/.test(id) ? BigInt(id) : id;
      const { index, counter } = await decode(keyspace, id);
      return BigInt(index ?? counter);
    };
    for (const [keyspace, { last, decoded }] of Object.entries(before)) {
      await ledger.drawWhenServing([node], [keyspace]);
      const [next] = ledger.issued.get(keyspace) ?? [];
      const above = (await rank(keyspace, next)) > (await rank(keyspace, last));
      expect({ keyspace, last, next, above }).toMatchObject({ above: true });
      const fields = await decode(keyspace, last);
      expect(format === 1 ? inUtc(fields) : fields).toMatchObject(decoded);
    }
    expect(await refusalOf(stub.next('closed'))).toMatchObject({ reason: 'KEYSPACE_RETIRED' });
    if (format === 1) return;
    await expectTablesToGoOn(node, tables[recorded]);
    await expectSeriesToGoOn(node, recorded === 'cluster' ? RESTORE_MARGIN : 0);
  }

  test('a standalone data directory goes on above what it had issued', async () => {
    await expectToGoOn(await startNode({ dataDir: copyOf('standalone') }), 'standalone');
  });

  test("on the day it was recorded, that period's counter goes on too", async () => {
    const { env } = steppableClock(Date.parse(backupHead.takenAt) + 60_000 - Date.now());
    await expectToGoOn(await startNode({ dataDir: copyOf('standalone'), env }), 'standalone');
  });

  test("znodes and a node's data directory go on above what they had issued", async () => {
    await expectToGoOn(await (await newMember()).start(), 'cluster');
  });

  if (format > 1) {
    test("a node's journal rebuilds an empty store", async () => {
      const zookeeperRoot = zookeeper.connectString(`/fixture-${++roots}`);
      const node = await startNode({ name: 'node-a', zookeeper: zookeeperRoot, dataDir: copyOf('member') });
      await node.cli('recover');
      await expectToGoOn(node, 'cluster');
    });
  }

  test("a node's data directory still knows its writes", async () => {
    const node = await (await newMember({ '/counters/ledger': { revision: 0 } })).start();
    await plainStub(node.address)
      .next('ledger')
      .catch(() => undefined);
    await new Ledger().expectFrozen([node], /of \/counters\/ledger is gone/);
  });

  test('a backup goes on above what it had issued', async () => {
    const dataDir = tempDirectory();
    await restoreWithoutWaiting([
      pathOf('backup.json'),
      '--data-dir',
      dataDir,
      '--margin',
      '0',
      '--confirm-old',
    ]);
    // Past the time that a restore keeps clear.
    await expectToGoOn(await startNode({ dataDir, env: steppableClock(15_000).env }), 'standalone');
  });

  test('a newer backup or data directory is refused', async () => {
    const backup = copyOf('backup.json');
    fs.writeFileSync(backup, JSON.stringify({ ...backupHead, format: NEWER }));
    expect(await errorOf('restore', backup, '--data-dir', tempDirectory(), '--margin', '0')).toMatch(UPGRADE);

    for (const node of [await newNode({ dataDir: copyOf('standalone') }), await newMember()]) {
      const seal = join(node.options.dataDir, 'store.seal');
      fs.writeFileSync(seal, fs.readFileSync(seal, 'utf8').replace(/ \d+ /, ` ${NEWER} `));
      await expect(node.start()).rejects.toThrow(UPGRADE);
    }
  });

  test("a newer cluster's record stops a node, and a newer mark its keyspace", async () => {
    const clusterPath = Object.keys(read('znodes.json')).find((path) => path.startsWith('/cluster/')) ?? '';
    await expect((await newMember({ [clusterPath]: { format: NEWER } })).start()).rejects.toThrow(UPGRADE);

    const node = await newMember({ '/counters/ledger': { format: NEWER } });
    // One that remembers the mark would read it at its start.
    node.options.dataDir = tempDirectory();
    expect((await refusalOf(plainStub((await node.start()).address).next('ledger'))).message).toMatch(
      UPGRADE,
    );
  });
});
