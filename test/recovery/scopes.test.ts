import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { pagePath } from '../../dist/allocation/tables/table-records';
import { openDataDirectory } from '../../dist/cli/stores';
import { readCluster } from '../../dist/marks/cluster-record';
import { isComplete, openBackup } from '../../dist/recovery/backup-file';
import { restore } from '../../dist/recovery/restore';
import type { Store } from '../../dist/store/store';
import { keepCalling } from '../client/support';
import { GAPLESS, ledgerOf, linesOf, names, ODD_SCOPES, SCOPED, scopesOf, waysTo } from '../scopes/fixtures';
import { fileWith, outcomeOf } from '../server/fixtures';
import { steppableClock } from '../support/fake-time';
import { CLI, idmint, type NodeProcess, startNode } from '../support/nodes';
import { cleanEnv, cleanUp, tempDirectory } from '../support/process';
import { quietEnv as env } from '../support/quiet';
import { eventually } from '../support/wait';
import { backUp, errorOf } from './commands';

/** Enough for several pages. */
const MANY = names(4_000);
const YEAR_MS = 366 * 86_400_000;

let source: NodeProcess;
let file: string;
let text: string;

beforeAll(async () => {
  source = await startNode();
  await source.create('bills', GAPLESS);
  await source.create('chats', SCOPED);
  const { Next } = waysTo(source);
  await Next('bills', { scope: 'acme', idempotencyKey: 'first', count: 2 });
  for (const scope of ODD_SCOPES) await Next('chats', { scope, idempotencyKey: scope });
  await source.admin.call('AdvanceScopes', {
    name: 'chats',
    targets: MANY.map((scope) => ({ scope, past: '41' })),
  });
  file = await backUp(source);
  text = readFileSync(file, 'utf8');
});
afterAll(cleanUp);

async function withStore<T>(dataDir: string, use: (store: Store) => Promise<T>) {
  const store = await openDataDirectory(env, dataDir, 'standalone');
  return use(store).finally(() => store.close());
}

async function restored(from: string | undefined, margin: bigint, dataDir = tempDirectory(), own = {}) {
  const backup = from === undefined ? undefined : await openBackup(from);
  const margins = { general: margin, own: new Map<string, bigint>(Object.entries(own)) };
  await withStore(dataDir, (store) => restore(env, store, { backup, margins, confirmOld: true }));
  return dataDir;
}

async function expectAsSaved(node: NodeProcess) {
  expect(await scopesOf(node, 'chats')).toEqual(await scopesOf(source, 'chats'));
  for (const name of ['chats', 'bills']) {
    expect(await ledgerOf(node, name)).toEqual(await ledgerOf(source, name));
    const [here, there] = await Promise.all(
      [node, source].map(({ admin }) => admin.call('GetKeyspace', { name })),
    );
    expect(here.keyspace?.usage).toEqual({ ...there.keyspace?.usage, rate: 0 });
  }
}

test('a backup with a byte order mark and CRLF, on standard input, brings back every scope and receipt', async () => {
  const dataDir = tempDirectory();
  const input = `\uFEFF${text.replaceAll('\n', '\r\n')}\r\n`;
  // The command waits for a long time after its work, so it is ended there.
  const child = spawn(CLI[0], [CLI[1], 'restore', '-', '--data-dir', dataDir, '--margin', '0'], {
    env: cleanEnv(),
  });
  child.stdin.end(input);
  child.stdout.once('data', () => child.kill());
  expect(await once(child, 'close')).toEqual([143, null]);
  const node = await startNode({ dataDir });
  await expectAsSaved(node);
  const { Next } = waysTo(node);
  for (const scope of ODD_SCOPES)
    expect(await Next('chats', { scope, idempotencyKey: scope })).toEqual(['1']);
  expect(await Next('bills', { scope: 'acme', idempotencyKey: 'second' })).toEqual(['3']);
  await node.kill();
});

test('a margin moves known and unknown scopes on, is a jump in the ledger, and is kept by the next backup', async () => {
  const first = await startNode({ dataDir: await restored(file, 100n) });
  const node = await startNode({ dataDir: await restored(await backUp(first), 10n) });
  await first.kill();
  const { Next } = waysTo(node);
  expect(await Next('chats', { scope: MANY[3_999] })).toEqual(['152']);
  expect(await Next('chats', { scope: 'unknown' })).toEqual(['111']);
  expect(await Next('bills', { scope: 'acme', idempotencyKey: 'first', count: 2 })).toEqual(['1', '2']);
  for (const scope of ['acme', 'unknown']) await Next('bills', { scope, idempotencyKey: 'next' });
  expect(await linesOf(node, 'bills')).toEqual([
    ...['1 first', '2 first', '3..102 restore', '103..112 restore', '113 next'],
    ...['1..110 restore', '111 next'],
  ]);
  await node.kill();
});

test('a period that the backup does not know starts above the margin, and one after the restore starts at 1', async () => {
  const clock = steppableClock(-YEAR_MS);
  const node = await startNode({ env: clock.env });
  await node.create('yearly', { ...SCOPED, kind: 'code', template: '{time:yyyy}-{counter}' });
  const draw = async () => (await waysTo(node).Next('yearly', { scope: 'acme' }))[0].split('-')[1];
  await draw();
  const lastYear = await backUp(node);
  await node.kill();
  node.options.dataDir = await restored(lastYear, 100n);
  for (const [offsetMs, count] of [
    [0, '101'],
    [2 * YEAR_MS, '1'],
  ] as const) {
    clock.setOffset(offsetMs);
    await node.start();
    expect(await draw()).toBe(count);
    await node.kill();
  }
});

test('a file that was cut short or edited is refused', async () => {
  const lines = text.trimEnd().split('\n');
  const faulty = [
    ...lines.slice(1).map((_, i) => lines.slice(0, i + 1).join('\n')),
    ...lines.map((_, i) => lines.toSpliced(i, 1).join('\n')),
    ...lines.map((line, i) => lines.toSpliced(i, 0, line).join('\n')),
    text.slice(0, -10),
    text.replace('\\t41\\n', '\\t14\\n'),
  ];
  for (const [i, each] of faulty.entries())
    expect([i, await outcomeOf(openBackup(fileWith(each)))]).toEqual([i, 'DAMAGED_STATE']);
  expect(
    await errorOf('restore', fileWith(faulty[0]), '--data-dir', tempDirectory(), '--margin', '0'),
  ).toMatch(/the file ends before its last row/);
});

test('a damaged page is refused, warned of in a backup, and repaired only with a margin of its own', async () => {
  const dataDir = await restored(file, 0n);
  await withStore(dataDir, async (store) => {
    const path = pagePath('chats', '');
    await store.commit([
      { type: 'set', path, data: 'junk', version: (await store.read(path))?.version as number },
    ]);
  });
  const node = await startNode({ dataDir });
  const { Next } = waysTo(node);
  expect(await outcomeOf(Next('chats', { scope: '!' }))).toBe('DAMAGED_STATE');
  expect(await Next('bills', { scope: 'acme', idempotencyKey: 'later' })).toEqual(['3']);
  const partial = fileWith(text);
  expect((await idmint(['backup', partial, '--server', node.address])).stderr).toMatch(
    /lacks some scopes or receipts of keyspace "chats"/,
  );
  expect(readFileSync(`${partial}.complete`, 'utf8')).toBe(text);
  expect(isComplete(await openBackup(partial))).toBe(false);
  await node.stop();

  await expect(restored(partial, 0n)).rejects.toThrow(/--margin chats=N/);
  await expect(restored(file, 0n, dataDir)).rejects.toThrow(/--margin chats=N/);
  await restored(file, 0n, dataDir, { chats: 50n });
  const repaired = waysTo(await node.start());
  expect(await repaired.Next('chats', { scope: MANY[0] })).toEqual(['92']);
  expect(await repaired.Next('bills', { scope: 'acme', idempotencyKey: 'later' })).toEqual(['3']);
  await node.kill();
});

test('a restore that is cut off later and later stays frozen, and at last gives what one run gives', async () => {
  const [dataDir, backup] = [tempDirectory(), await openBackup(file)];
  const restoreUntil = (writes: number) =>
    withStore(dataDir, async (store) => {
      const commit = store.commit.bind(store);
      let left = writes;
      store.commit = (operations) => (left-- > 0 ? commit(operations) : Promise.reject(new Error('cut off')));
      const outcome = await outcomeOf(
        restore(env, store, { backup, margins: { general: 0n, own: new Map() } }),
      );
      if (outcome === 'served') return true;
      const cluster = await readCluster(store);
      if (cluster) expect(cluster.record.frozen).toMatch(/restore is under way/);
      return false;
    });
  let writes = 0;
  while (!(await restoreUntil(writes))) expect(++writes).toBeLessThan(100);
  expect(writes).toBeGreaterThan(5);
  const node = await startNode({ dataDir });
  await expectAsSaved(node);
  await node.kill();
});

test('a backup under load has every number that was issued before it, and a receipt for every number that it has', async () => {
  await source.create('busy', GAPLESS);
  const { client } = waysTo(source);
  const scopes = names(8);
  let keys = 0;
  const { results, errors, stop } = keepCalling(
    scopes.map((scope) => () => client('busy', { scope, idempotencyKey: `${keys++}`.padEnd(200, '.') })),
  );
  await eventually(() => keys > 400, { timeoutMs: 40_000 });
  const before = results.map(({ length }) => length);
  const taken = await backUp(source);
  await stop();
  expect(errors).toEqual([]);

  const node = await startNode({ dataDir: await restored(taken, 0n) });
  const saved = await scopesOf(node, 'busy');
  for (const [i, scope] of scopes.entries()) {
    const count = Number(saved[i].count);
    expect(count).toBeGreaterThanOrEqual(before[i]);
    expect(await ledgerOf(node, 'busy', { scope })).toEqual(
      (await ledgerOf(source, 'busy', { scope })).slice(0, count),
    );
  }
});

test('receipts from a newer backup take the place of the jump that an older restore made', async () => {
  const node = await startNode();
  await node.create('bills', GAPLESS);
  const { Next } = waysTo(node);
  const draw = (scope: string, key: string, count = 1) =>
    Next('bills', { scope, idempotencyKey: key, count });
  for (const scope of ['ends', 'spans', 'within']) await draw(scope, 'first', 2);
  const older = await backUp(node);
  for (const key of names(6)) await draw('ends', key);
  await draw('spans', 'long', 7);
  await draw('within', 'short', 2);
  const newer = await backUp(node);
  const dataDir = tempDirectory();
  for (const backup of [older, newer]) await restored(backup, 5n, dataDir);

  const after = await startNode({ dataDir });
  const runsOf = async (scope: string) =>
    (await ledgerOf(after, 'bills', { scope }))
      .map(({ id, lastId }) => (lastId ? `${id}-${lastId}` : id))
      .join();
  expect(await runsOf('ends')).toBe('1,2,3,4,5,6,7,8,9-13');
  expect(await runsOf('spans')).toBe('1,2,3,4,5,6,7,8,9,10-14');
  expect(await runsOf('within')).toBe('1,2,3,4,5-7,8-12');
  expect(await waysTo(after).Next('bills', { scope: 'ends', idempotencyKey: names(6)[4] })).toEqual(['7']);
});

test('a general margin that would use up one scope is refused, and its own margin ends at the last code', async () => {
  const node = await startNode();
  await node.create('short', { kind: 'code', template: 'S{counter:3}', scoped: true, gapless: true });
  await node.admin.call('AdvanceScopes', { name: 'short', targets: [{ scope: 'busy', past: '997' }] });
  const backup = await backUp(node);
  await expect(restored(backup, 5n)).rejects.toThrow('would use up keyspace "short", which has 2 IDs left');
  const dataDir = tempDirectory();
  await restored(backup, 0n, dataDir, { short: 5n });
  const last = (await ledgerOf(await startNode({ dataDir }), 'short')).at(-1);
  expect(last).toMatchObject({ id: 'S998', lastId: 'S999', skipped: '2' });
});
