import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { textsOf } from '../../dist/base/batch';
import { openDataDirectory } from '../../dist/cli/stores';
import { IdNode } from '../../dist/node/id-node';
import { initCluster } from '../../dist/node/init-cluster';
import { openBackup } from '../../dist/recovery/backup-file';
import { restore } from '../../dist/recovery/restore';
import { takeBackup } from '../../dist/recovery/take-backup';
import { GrpcPeers } from '../../dist/server/grpc/grpc-peers';
import { openDisk } from '../../dist/store/disk';
import { PATHS } from '../../dist/store/paths';
import { outcomeOf } from '../server/fixtures';
import { steppableClock } from '../support/fake-time';
import { startNode } from '../support/nodes';
import { cleanUp, onCleanUp, tempDirectory } from '../support/process';
import { quietEnv } from '../support/quiet';
import { skippingClock } from '../support/skipping-clock';
import { eventually } from '../support/wait';
import { linesOf, scopesOf, waysTo } from './fixtures';

const EXACT = { margins: { general: 0n, own: new Map() }, confirmOld: true };
const DAY_MS = 86_400_000;

afterEach(cleanUp);

test("a retry across New Year gets its old text, and the ledger's days are those of the keyspace's zone", async () => {
  // In Tokyo the year 2031 begins at 15:00 UTC.
  const { env, setOffset } = steppableClock(Date.parse('2030-12-31T14:00Z') - Date.now());
  const node = await startNode({ env });
  const template = 'INV-{time:yyyy}-{counter:6}';
  await node.create('invoices', { kind: 'code', template, zone: 'Asia/Tokyo', scoped: true, gapless: true });
  const { Next } = waysTo(node);
  const draw = (idempotencyKey: string) => Next('invoices', { scope: 'acme', idempotencyKey });
  expect(await draw('old')).toEqual(['INV-2030-000001']);

  setOffset(Date.parse('2030-12-31T16:00Z') - Date.now());
  await eventually(async () =>
    expect(await scopesOf(node, 'invoices')).toEqual([{ scope: 'acme', count: '0' }]),
  );
  expect(await draw('old')).toEqual(['INV-2030-000001']);
  expect(await draw('new')).toEqual(['INV-2031-000001']);

  const [old, fresh] = ['INV-2030-000001 old', 'INV-2031-000001 new'];
  for (const [search, lines] of [
    [{ from: '2030-12-31', to: '2030-12-31' }, [old]],
    [{ from: '2031-01-01', to: '2031-01-01' }, [fresh]],
    [{ to: '2030-12' }, [old]],
    [{ from: '2031-01' }, [fresh]],
    [{ from: '2030-12-31T15:30Z' }, [fresh]],
    [{ id: '000001' }, [old, fresh]],
    [{ id: 'INV-2031-000001' }, [fresh]],
  ])
    expect([search, await linesOf(node, 'invoices', search)]).toEqual([search, lines]);
});

// These nodes run in this process, because one in its own process takes a second to follow each step of its clock.
describe.each([
  ['without scopes', {}, {}],
  ['with scopes', { scoped: true }, { scope: 'a' }],
])('a daily counter %s', (_, settings, call) => {
  let time: ReturnType<typeof skippingClock>;
  let env: typeof quietEnv;
  let day: number;

  beforeEach(() => {
    time = skippingClock();
    env = { ...quietEnv, clock: time.clock };
    // From noon, so that no day ends by itself.
    time.skip(1.5 * DAY_MS - (Date.now() % DAY_MS));
    day = 0;
  });

  async function open(role: 'standalone' | 'member' = 'standalone') {
    const store = await openDataDirectory(env, tempDirectory(), role);
    onCleanUp(() => store.close());
    return store;
  }

  const openMember = async () => ({ store: await open('member'), disk: openDisk(tempDirectory()) });

  type NodeDirectory = Awaited<ReturnType<typeof openMember>>;
  type Directory = Awaited<ReturnType<typeof open>>;

  async function withNode<T>(
    store: Directory,
    local: NodeDirectory | undefined,
    use: (node: IdNode) => Promise<T>,
  ) {
    const peers = (membership, fence) => new GrpcPeers(env.clock, membership, fence, undefined);
    const node = await IdNode.create({ env, store, local, workerIds: 1, peers });
    await node.start({ name: 'only', address: '127.0.0.1:1', weight: 1 });
    return use(node).finally(() => node.leave().then(() => node.stop()));
  }

  /** Sets the store's clock and the node's together, so each day is trusted. */
  function goTo(newDay: number) {
    const wallMs = time.clock.wallMs;
    const stepMs = (newDay - day) * DAY_MS;
    if (stepMs < 0) time.clock.wallMs = () => wallMs() + stepMs;
    else time.skip(stepMs);
    day = newDay;
  }

  const draw = async (node: IdNode) =>
    textsOf(await node.minter.issue({ keyspace: 'daily', count: 1, ...call }))[0].split('-')[1];

  function drawOn(newDay: number, store: Directory, local?: NodeDirectory) {
    goTo(newDay);
    return withNode(store, local, draw);
  }

  async function backUp(node: IdNode) {
    const file = join(tempDirectory(), 'backup');
    await pipeline(async function* () {
      for await (const { text } of takeBackup(node)) yield text;
    }, createWriteStream(file));
    return openBackup(file);
  }

  async function firstDay(local?: NodeDirectory) {
    const store = await open();
    await initCluster(env, store);
    const backup = await withNode(store, local, async (node) => {
      const template = '{time:yyyyMMdd}-{counter}';
      await node.admin.create({ name: 'daily', kind: 'code', template, strict: true, ...settings });
      await draw(node);
      return backUp(node);
    });
    return { store, backup };
  }

  /** Uses each day up to the 66th, which closes the days 0 and 1. */
  const useDays = (store: Directory, local?: NodeDirectory) =>
    withNode(store, local, async (node) => {
      while (day < 66) {
        goTo(day + 1);
        expect(await draw(node)).toBe('1');
      }
      return backUp(node);
    });

  test('keeps 64 earlier days open, and freezes no node that wrote to a closed one', async () => {
    const local = await openMember();
    const { store } = await firstDay(local);
    await useDays(store, await openMember());
    expect(await store.list(PATHS.counter('daily'))).toHaveLength('scoped' in settings ? 0 : 65);
    expect(await drawOn(66, store, local)).toBe('2');
    expect(await drawOn(2, store, local)).toBe('2');
    expect(await outcomeOf(drawOn(1, store, local))).toBe('CLOCK_BEHIND');
  });

  test('closes no day when the clock is years ahead', async () => {
    const { store } = await firstDay();
    expect(await drawOn(1_000, store)).toBe('1');
    expect(await drawOn(0, store)).toBe('2');
  });

  test('stays closed through a restore, whether the store or the backup knows of it', async () => {
    const { store, backup: early } = await firstDay();
    const late = await useDays(store);
    const [fresh, stale] = [await open(), await open()];
    await restore(env, store, { backup: early, ...EXACT });
    await restore(env, fresh, { backup: late, ...EXACT });
    await restore(env, stale, { backup: early, ...EXACT });
    await restore(env, stale, { backup: late, ...EXACT });
    for (const each of [store, fresh, stale]) expect(await drawOn(66, each)).toBe('2');
    for (const each of [store, fresh, stale]) expect(await drawOn(2, each)).toBe('2');
    for (const each of [store, fresh, stale]) expect(await outcomeOf(drawOn(0, each))).toBe('CLOCK_BEHIND');
  });
});
