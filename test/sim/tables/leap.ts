import { PATHS } from '../../../dist/store/paths';
import type { Cluster } from '../cluster';
import type { Keyspace } from '../keyspaces';
import { START_MS } from '../world';

const DAY_MS = 86_400_000;
/** The promised number, stated apart from the constant that keeps it. */
const OPEN_PERIODS = 64;
/** A run begins on one day and ends on the next. */
const FIRST_UNUSED_DAY = Math.floor(START_MS / DAY_MS) + 2;
const MAX_LAG_MS = 8_000;

/**
 * Has periods closed during a run. The store gets a history of later days, and then all clocks leap past those.
 * Each machine leaps in its own time, so some nodes are still in a day that others have closed.
 */
export function scheduleLeap(cluster: Cluster, atMs: number, specs: readonly Keyspace['spec'][]) {
  const { world, ensemble } = cluster;
  const days = Array.from({ length: OPEN_PERIODS }, (_, i) => FIRST_UNUSED_DAY + i);
  const hasTable = ({ scoped, gapless }: Keyspace['spec']) => scoped || gapless;
  for (const { name } of specs.filter((spec) => !hasTable(spec))) {
    const { data } = ensemble.read(PATHS.counter(name));
    ensemble.commit(
      days.map((day) => ({ type: 'create', path: PATHS.counter(name, day), data })),
      0,
    );
  }
  for (const { name } of specs.filter(hasTable)) {
    const path = PATHS.table(name);
    const { data, version } = ensemble.read(path);
    const head = JSON.parse(data);
    head.summary.periods = days;
    ensemble.commit([{ type: 'set', path, data: JSON.stringify(head), version }], 0);
  }
  world.after(atMs, () => {
    world.fault('leap past the open periods', 'store');
    cluster.leapMs = (OPEN_PERIODS + 2) * DAY_MS;
    for (const machine of cluster.machines)
      world.after(world.dice.between(0, MAX_LAG_MS), () =>
        Object.assign(machine, { leapMs: cluster.leapMs }),
      );
  });
}
