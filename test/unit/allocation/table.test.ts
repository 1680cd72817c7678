import fc from 'fast-check';
import { PAGES_READ_AHEAD } from '../../../src/allocation/tables/fold';
import { END_OF_KEYS } from '../../../src/allocation/tables/rows';
import { Table } from '../../../src/allocation/tables/table';
import { TableMemory } from '../../../src/allocation/tables/table-memory';
import { pagePath, startOfPage, tableCreation } from '../../../src/allocation/tables/table-records';
import { systemClock } from '../../../src/base/environment';
import { PATHS } from '../../../src/store/paths';
import { holds } from '../seeded';
import { anyKey, anyValue, rowsOf } from './table-model';

const SIZES = { page: 30, tail: 20, write: 150, shortestLog: 40, longestLog: 200 };
/** About four pages. */
const CACHE_BYTES = 1_000;
/** Far more than any test needs. A table that reads without end then fails, and does not hang the test. */
const MAX_READS = 20_000;

/** A store that holds one table, and opens it as any number of nodes would. */
function setUp(cacheBytes = CACHE_BYTES, changeRoomBytes = 5_000) {
  const records = new Map(tableCreation('t').map(({ path, data }) => [path, { data, version: 0 }]));
  const state = { reads: 0, nowMs: 0, permit: {}, duringRead: () => {} };
  const memory = new TableMemory(cacheBytes, changeRoomBytes);
  const warnings = [];
  const list = (parent) =>
    [...records.keys()]
      .filter((path) => path.startsWith(`${parent}/`))
      .map((path) => path.slice(parent.length + 1));
  const store = {
    async read(path) {
      if (++state.reads > MAX_READS) throw new Error('the table reads without end');
      state.duringRead();
      return records.get(path);
    },
    list: async (path) => list(path),
    commit: async () => [],
  };
  const fence = {
    currentPermit: () => state.permit,
    async commit(_permit, operations) {
      const fits = ({ type, path, version }) =>
        type === 'remove' ? records.has(path) : records.get(path)?.version === version;
      if (!operations.every(fits)) return undefined;
      return operations.map(({ type, path, data, version = -1 }) => {
        if (type === 'remove') records.delete(path);
        else if (type !== 'check') records.set(path, { data, version: version + 1 });
        return { path, version: version + 1 };
      });
    },
  };
  const idleChecks = [];
  const env = {
    clock: {
      ...systemClock,
      monotonicMs: () => state.nowMs,
      after(delayMs, action) {
        if (delayMs >= 60_000) idleChecks.push(action);
        else setImmediate(action);
        return () => {};
      },
    },
    random: { fraction: () => 0.5, hex: () => `${state.reads}.${opened++}` },
    log: { debug() {}, warn: (fields) => warnings.push(fields) },
  };
  let opened = 0;
  const open = (sizes = {}) => new Table({ env, store, fence, memory, sizes: { ...SIZES, ...sizes } }, 't');
  return { open, state, memory, warnings, idleChecks, list, records };
}

/** Resolves with the value that the key had. */
const swap = (table, key, value) =>
  table.run({
    keys: [key],
    apply(draft, [before]) {
      draft.set(key, value);
      return before;
    },
  });

const get = (table, ...keys) => table.run({ keys, apply: (_draft, values) => values });

async function scan(table, from = '', to = END_OF_KEYS) {
  let all = '';
  for await (const rows of table.scan(from, to)) all += rows;
  return all;
}

const NUMBERED = new Map(Array.from({ length: 200 }, (_, i) => [`key ${1_000 + i}`, `${i}`]));

async function fill(table) {
  for (const [key, value] of NUMBERED) {
    await swap(table, key, value);
    await table.settled();
  }
}

test('a table that two nodes write in turn, while they fold it, holds what a Map holds', async () => {
  const turn = fc.record({
    node: fc.nat(1),
    writes: fc.array(fc.tuple(anyKey, anyValue), { maxLength: 25, size: 'max' }),
    span: fc.tuple(anyKey, anyKey),
    restarts: fc.nat(9).map((roll) => roll === 0),
  });
  let mostPages = 0;
  await holds(
    fc.asyncProperty(fc.array(turn, { maxLength: 20, size: 'max' }), async (turns) => {
      const { open, state, memory, warnings, list } = setUp();
      const tables = [open(), open()];
      const map = new Map();
      for (const { node, writes, span, restarts } of turns) {
        const before = writes.map(([key, value]) => {
          const had = map.get(key) ?? '';
          map.set(key, value);
          return had;
        });
        expect(await Promise.all(writes.map(([key, value]) => swap(tables[node], key, value)))).toEqual(
          before,
        );
        const [from, to] = span.toSorted();
        expect(await scan(tables[1 - node], from, to)).toBe(rowsOf(map, (key) => key >= from && key < to));
        state.nowMs += 500;
        if (!restarts) continue;
        await tables[node].close();
        tables[node] = open();
      }
      tables.push(open());
      for (const table of tables) expect(await scan(table)).toBe(rowsOf(map));
      await Promise.all(tables.map((table) => table.close()));
      expect([memory.loaded.size, memory.changeBytes, warnings]).toEqual([0, 0, []]);
      mostPages = Math.max(mostPages, list(PATHS.pages('t')).length);
    }),
    40,
  );
  expect(mostPages).toBeGreaterThan(10);
});

test('a round and a scan end although they read more pages ahead than the cache holds', async () => {
  const { open } = setUp();
  await fill(open());
  const table = open();

  const values = await Promise.all([...NUMBERED.keys()].map((key) => get(table, key, 'key 1100')));

  expect(values).toEqual([...NUMBERED.values()].map((value) => [value, '100']));
  expect(await scan(table)).toBe(rowsOf(NUMBERED));
});

test('pages that have become empty are removed, even if there are more than the cache holds', async () => {
  const { open, list } = setUp();
  const table = open({ write: 10_000 });
  await fill(table);
  expect(list(PATHS.pages('t')).length).toBeGreaterThan(50);

  await Promise.all([...NUMBERED.keys()].map((key) => swap(table, key, '')));
  await table.settled();

  expect(list(PATHS.pages('t'))).toHaveLength(1);
  expect(list(PATHS.log('t'))).toEqual([]);
});

test('a page that is gone from the store fails the calls for its keys, and no others', async () => {
  const { open, list, records } = setUp();
  await fill(open());
  const start = list(PATHS.pages('t')).map(startOfPage).sort()[10];
  records.delete(pagePath('t', start));
  const table = open();

  await expect(get(table, start)).rejects.toMatchObject({ reason: 'DAMAGED_STATE' });
  await expect(scan(table)).rejects.toMatchObject({ reason: 'DAMAGED_STATE' });
  expect(await get(table, 'key 1000')).toEqual(['0']);
});

test('a scan gives no row twice when a page ahead of it takes over the keys of the next', async () => {
  const { open, list } = setUp(1_000_000);
  await fill(open());
  // It folds after each round, and splits nothing.
  const writer = open({ page: 1_000, tail: 0, longestLog: 1 });
  // The scan reads the page before this one at the end of a batch, and so does not see that this one is gone.
  const [start, end] = list(PATHS.pages('t'))
    .map(startOfPage)
    .sort()
    .slice(2 * PAGES_READ_AHEAD);
  const pages = open().scan('', END_OF_KEYS);
  let all = (await pages.next()).value;

  const keys = [...NUMBERED.keys()].filter((key) => key >= start && key < end);
  await Promise.all(keys.map((key) => swap(writer, key, '')));
  await writer.settled();
  await swap(writer, start, 'x');
  await writer.settled();
  for await (const rows of pages) all += rows;

  expect(list(PATHS.pages('t')).map(startOfPage)).not.toContain(start);
  expect(all.split('\n').filter((row) => row.startsWith(`${start}\t`))).toEqual([`${start}\tx`]);
});

test('a scan loads the table again once its permit has been replaced', async () => {
  const { open, state } = setUp();
  const table = open();
  await fill(table);
  const pages = table.scan('', END_OF_KEYS);
  await pages.next();

  await swap(open(), 'key 1199', 'newer');
  state.permit = {};

  let rest = '';
  for await (const rows of pages) rest += rows;
  expect(rest).toContain('key 1199\tnewer\n');
});

test('a round goes on after a read so slow that the table was dropped as idle', async () => {
  const { open, state, idleChecks } = setUp();
  const table = open();
  await swap(table, 'a', '1');
  await swap(open(), 'a', '2');
  state.duringRead = () => {
    state.nowMs += 60_000;
    idleChecks.shift()?.();
  };

  expect(await get(table, 'a')).toEqual(['2']);
});

test('tables that are only read are unloaded once their changes fill the room', async () => {
  const { open, memory } = setUp(CACHE_BYTES, 20_000);
  const neverFolding = { shortestLog: 1e6, longestLog: 1e6, page: 1e6 };
  const writer = open(neverFolding);
  for (let i = 0; i < 50; i++) await swap(writer, `key ${i}`, 'value');
  const oneTable = memory.changeBytes;
  const readers = Array.from({ length: 40 }, () => open(neverFolding));
  for (const reader of [...readers, readers[0]]) {
    let rows = '';
    for await (const page of reader.scan('', END_OF_KEYS)) rows += page;
    expect(rows.split('\n')).toHaveLength(51);
    expect(memory.changeBytes).toBeLessThanOrEqual(30_000 + oneTable);
  }
  expect(40 * oneTable).toBeGreaterThan(300_000);
});
