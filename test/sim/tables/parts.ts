import type { Page } from '../../../dist/allocation/tables/page';
import { TableMemory } from '../../../dist/allocation/tables/table-memory';
import { startOfPage } from '../../../dist/allocation/tables/table-records';
import type { Operation } from '../../../dist/store/store';
import type { World } from '../world';

class CountingMemory extends TableMemory {
  private readonly released: Page[] = [];

  constructor(private readonly world: World) {
    super(world.dice.scale(2_500, 20_000), world.dice.scale(3_000, 30_000));
  }

  override cache(page: Page) {
    this.released.length = 0;
    super.cache(page);
    for (const { rows } of this.released) if (rows === undefined) this.world.count('tables: pages evicted');
  }

  override uncache(page: Page) {
    this.released.push(page);
    super.uncache(page);
  }
}

/** For one process. A page holds a few rows and the cache a few pages, so that a hundred calls reach every case. */
export function tinyTables(world: World) {
  const { dice } = world;
  const sizes = {
    page: dice.scale(30, 300),
    tail: dice.scale(10, 200),
    write: dice.scale(100, 1_000),
    shortestLog: dice.scale(20, 200),
    longestLog: dice.scale(200, 2_000),
  };
  return { sizes, memory: new CountingMemory(world) };
}

/** Counts what a transaction that has landed did to tables, so that a test can see that each case was reached. */
export function countTableWrites(world: World, operations: readonly Operation[]) {
  let folded = false;
  for (const operation of operations) {
    const [, part, child] = /^\/tables\/[^/]+\/(log|pages)\/(.+)/.exec(operation.path) ?? [];
    if (!part) continue;
    if (operation.type === 'remove' && part === 'log') folded = true;
    else if (operation.type === 'remove') world.count('tables: pages removed');
    else if (operation.type === 'create' && part === 'log') world.count('tables: tails spilled');
    else if (operation.type === 'create') {
      // Only a page that stands in for the rest of a split can lack the row that it starts at.
      const isFinished = JSON.parse(operation.data).rows.startsWith(`${startOfPage(child)}\t`);
      world.count(isFinished ? 'tables: pages split off' : 'tables: splits over several transactions');
    }
  }
  if (folded) world.count('tables: logs folded');
}
