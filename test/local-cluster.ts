// `make cluster`: a ZooKeeper and three nodes to try things on. All their state goes with them.
import { once } from 'node:events';
import { formed, idmintOk, NodeProcess } from './support/nodes';
import { cleanUp, onCleanUp, tempDirectory } from './support/process';
import { startZooKeeper } from './support/zookeeper';

const PORTS = { 'node-a': 7070, 'node-b': 7072, 'node-c': 7074 };
const COMMAND = 'node dist/cli/main.js';

async function start() {
  const server = await startZooKeeper();
  onCleanUp(() => server.close());
  const zookeeper = server.connectString('/idmint');
  await idmintOk(['init', '--zookeeper', zookeeper]);
  const nodes = Object.entries(PORTS).map(
    ([name, port]) => new NodeProcess(port, port + 1, { name, zookeeper, dataDir: tempDirectory() }),
  );
  await Promise.all(nodes.map((node) => node.start()));
  await formed(nodes);

  console.log(`ZooKeeper  ${zookeeper}  pid ${server.servers[0].pid}`);
  for (const { name, address, httpAddress, pid } of nodes)
    console.log(`${name}     gRPC ${address}  http://${httpAddress}/  pid ${pid}`);
  console.log(`
Get an ID:        ${COMMAND} next
                  curl -X POST http://${nodes[0].httpAddress}/v1/keyspaces/default/ids
See the cluster:  ${COMMAND} status

Ctrl-C stops all of it and deletes its state.`);
  return nodes;
}

async function main() {
  const stopAsked = Promise.race(['SIGINT', 'SIGTERM'].map((signal) => once(process, signal)));
  try {
    const nodes = await start();
    let stopping = false;
    for (const { name, exited } of nodes)
      exited.then((code) => stopping || console.log(`${name} exited with ${code}`));
    await stopAsked;
    stopping = true;
    await Promise.all(nodes.map((node) => node.stop()));
  } catch (error) {
    console.error((error as Error).message.trim());
    process.exitCode = 1;
  }
  await cleanUp();
}

main();
