import { TickCursor } from '../../../src/allocation/ticks/tick-cursor';
import { Layout } from '../../../src/formats/layout';

const format = new Layout({ layout: 'time:30,worker:2,sequence:3', tick: '1s', epoch: '0' }).format(
  undefined,
  undefined,
);
const lease = (worker: number) => [{ worker, firstTick: 1, lastTick: 1_000 }];
const newCursor = () => new TickCursor(format, { fraction: () => 0, hex: () => '' });

test('IDs go on rising when a lost worker ID is replaced by a lower one within a tick', () => {
  const cursor = newCursor();
  const [before] = cursor.draw(lease(2), 100_000, 1, 1);

  cursor.restart(100_100);
  const [after] = cursor.draw(lease(1), 100_100, 1, 1);

  expect(after.first).toBeGreaterThan(before.first);
});

test("a new worker ID starts from the present once the node's time has been set back", () => {
  const cursor = newCursor();
  cursor.draw(lease(2), 900_000, 1, 1);

  cursor.restart(100_000);

  expect(cursor.draw(lease(1), 100_000, 1, 1)[0].first).toBe(format.compose(100, 1, 0));
});
