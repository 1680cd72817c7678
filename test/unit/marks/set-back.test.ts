import { Mark } from '../../../src/marks/mark';
import { quietEnv } from '../../support/quiet';

const PATH = '/counters/orders';
const dataOf = (value: number, revision: number) =>
  JSON.stringify({ format: 1, value: `${value}`, revision, token: 'other' });

/** Reads a mark of 294 that this node last left at 295. */
function readAfter(move: { from?: string }) {
  const fence = {
    cluster: { record: { generation: 1 } },
    journal: { state: { moves: new Map([[PATH, { data: dataOf(295, 7), ...move }]]) } },
    currentPermit: () => ({}),
    reportLoss(_, lost: string) {
      throw new Error(lost);
    },
  };
  const store = { read: async () => ({ data: dataOf(294, 9), version: 9 }) };
  return new Mark({ env: quietEnv, store, fence }, PATH, undefined).move(() => undefined);
}

test('a mark below what this node has reserved has been set back', async () => {
  await expect(readAfter({ from: '218' })).rejects.toThrow('revision 7 of /counters/orders is gone');
});

test("a mark below this node's give-back is no loss, because the holder of the span below may give back too", async () => {
  expect((await readAfter({})).before.value).toBe(294n);
});
