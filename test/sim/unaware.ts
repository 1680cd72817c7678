import type { Cluster, Process } from './cluster';

const UNAWARE_MS = 4_000;

/** For a while the process reaches the store, slowly, but no news reaches it. `call` is made again and again. */
export async function keepUnaware(
  { world, losses }: Cluster,
  process: Process | undefined,
  call: (process: Process) => void,
) {
  if (!process) return;
  const untilMs = world.nowMs + UNAWARE_MS;
  world.fault('no news of a change to a keyspace', process.host.label);
  losses?.silenced.add(process.machine);
  process.machine.isolatedUntilMs = untilMs;
  process.store.deafen(UNAWARE_MS, world.dice.scale(10, 500));
  while (world.nowMs < untilMs) {
    if (process.ready) call(process);
    await world.sleep(world.dice.between(20, 300));
  }
}
