import { Cluster } from './cluster';
import { World } from './world';

test('thirty nodes that start at the same moment all come up at the first try', async () => {
  const world = new World(1);
  const cluster = new Cluster(world, () => {});
  const script = async () => {
    await cluster.init([]);
    await Promise.all(Array.from({ length: 30 }, (_, i) => cluster.boot(cluster.addMachine(`node-${i}`, 1))));
  };
  await world.run(script());

  expect(world.violation).toBeUndefined();
  expect(cluster.ready()).toHaveLength(30);
  expect(world.counts.processes).toBe(30);
});
