import { JournalState } from '../../../src/marks/journal/journal-state';
import { Mark } from '../../../src/marks/mark';
import { quietEnv } from '../../support/quiet';

const PATH = '/counters/orders';

/** Two nodes with a journal each, and one mark. */
function setUp() {
  const stored = { data: JSON.stringify({ format: 1, value: '0', revision: 0, token: '' }), version: 0 };
  const newNode = () => {
    const state = new JournalState();
    const append = (entries) => entries.map((entry) => state.apply(entry));
    const fence = {
      cluster: { record: { generation: 1 } },
      journal: { state, append },
      // A new permit each time makes the mark read the store before each write.
      currentPermit: () => ({}),
      async commit(_, [{ data }], entries) {
        stored.data = data;
        append(entries);
        return [{ version: ++stored.version }];
      },
      reportLoss(_, lost: string) {
        throw new Error(lost);
      },
    };
    const mark = new Mark({ env: quietEnv, store: { read: async () => stored }, fence }, PATH, undefined);
    return { state, moveTo: (value: bigint) => mark.move(() => ({ value })) };
  };
  const setBackTo = (value: string) => {
    stored.data = JSON.stringify({ ...JSON.parse(stored.data), value });
  };
  return { a: newNode(), b: newNode(), setBackTo };
}

test('a mark below what this node has reserved has been set back', async () => {
  const { a, setBackTo } = setUp();
  await a.moveTo(100n);
  setBackTo('99');
  await expect(a.moveTo(200n)).rejects.toThrow('revision 1 of /counters/orders is gone');
});

test('so has a mark below what this node has kept in a give-back', async () => {
  const { a, b, setBackTo } = setUp();
  await b.moveTo(10n);
  for (const value of [100n, 200n, 50n]) await a.moveTo(value);
  expect(a.state.leastOf(PATH).value).toBe(50n);
  setBackTo('49');
  await expect(a.moveTo(200n)).rejects.toThrow('revision 4 of /counters/orders is gone');
});

test('after this node has given all back, the holder of the span below may give back further', async () => {
  const { a, b } = setUp();
  await b.moveTo(10n);
  for (const value of [100n, 10n]) await a.moveTo(value);
  for (const value of [30n, 3n]) await b.moveTo(value);
  expect(a.state.leastOf(PATH).value).toBe(0n);
  expect((await a.moveTo(20n)).before.value).toBe(3n);
});
