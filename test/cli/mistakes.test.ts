import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { idmint, type NodeProcess, startCluster } from '../support/nodes';
import { freePort } from '../support/ports';
import { cleanUp, tempDirectory } from '../support/process';

let node: NodeProcess;
let places: Record<string, string>;

beforeAll(async () => {
  const { nodes, connectString, zookeeper } = await startCluster({ size: 1 });
  [node] = nodes;
  const file = join(tempDirectory(), 'file');
  writeFileSync(file, '');
  places = {
    GRPC: node.address,
    HTTP: node.httpAddress,
    NOBODY: `127.0.0.1:${await freePort()}`,
    CLUSTER: connectString,
    EMPTY_ROOT: zookeeper.connectString('/empty'),
    USED_DIRECTORY: node.options.dataDir,
    FILE: file,
  };
});
afterAll(cleanUp);

test.concurrent.each([
  // These two wait 5 s for an answer, so they come first and the others run meanwhile.
  ['init --zookeeper NOBODY', /no ZooKeeper server answers at 127\.0\.0\.1:\d+/],
  ['serve --zookeeper NOBODY', /no ZooKeeper server answers at 127\.0\.0\.1:\d+/],
  ['nxet', /unknown command 'nxet'.*next/],
  ['keyspace crate x', /unknown command 'crate'.*create/],
  ['next --cuont 1', /unknown option '--cuont'/],
  ['next --tokn=sesame', /^(?!.*sesame).*unknown option '--tokn'/],
  ['next a b', /too many arguments/],
  ['next -n 0', /--count.*whole number from 1/],
  ['next -n 1.5', /--count.*whole number from 1/],
  ['next --shard-key -1', /--shard-key.*whole number from 0/],
  ['next absent', /keyspace.*"absent"/],
  ['next a/b', /"a\/b" is not a keyspace name/],
  ['next --server NOBODY', /no idmint server answers at 127\.0\.0\.1:\d+/],
  ['next --server HTTP', /no idmint server answers at 127\.0\.0\.1:\d+/],
  ['next --server http://127.0.0.1:1', /is not an address; write HOST:PORT/],
  ['next --cert FILE', /--cert and --key go together/],
  ['status --server NOBODY', /no idmint server answers/],
  ['keyspace list --server NOBODY', /no idmint server answers/],
  ['decode', /takes an ID/],
  ['decode 12x', /"12x" is not an ID/],
  ['decode 1 --layout tweeter', /"tweeter" is not a layout/],
  ['decode 1 --layout discord --keyspace default', /--keyspace.*cannot be used with.*--layout/],
  ['keyspace create x', /kind/],
  ['keyspace create x --kind sequence --step 0', /step/],
  ['keyspace create default --kind uuid', /"default".*(exists|taken|in use)/],
  ['keyspace show absent', /keyspace.*"absent"/],
  ['restore --margin 1 --data-dir FILE --zookeeper CLUSTER', /not both/],
  ['init --zookeeper user:secret@zk', /^(?!.*secret).*takes no credentials/],
  ['next --cert FILE --key=-----BEGIN-secret', /^(?!.*secret).*name files/],
  ['next --tls orders --server NOBODY', /no idmint server answers/],
  ['init', /needs --zookeeper/],
  ['init --zookeeper CLUSTER', /already holds the cluster/],
  ['serve --zookeeper EMPTY_ROOT', /idmint init/],
  ['serve --listen GRPC', /the port is in use.*--listen/],
  ['serve --http HTTP', /the port is in use.*--http/],
  ['serve --listen 7070', /--listen.*HOST:PORT/],
  ['serve --weight 0', /--weight.*from 0\.1/],
  ['serve --data-dir USED_DIRECTORY', /in use|another/],
  ['serve --data-dir FILE', /directory/],
])('idmint %s fails with one line that says why', async (line, cause) => {
  const env = {
    IDMINT_SERVER: node.address,
    IDMINT_LISTEN: '127.0.0.1:0',
    IDMINT_HTTP: '127.0.0.1:0',
    // With this variable, a bare `init` would set up a standalone server.
    ...(line !== 'init' && { IDMINT_DATA_DIR: tempDirectory() }),
  };
  const { code, stdout, stderr } = await idmint(
    line.split(' ').map((word) => places[word] ?? word),
    { env },
  );
  expect({ code, stdout, stderr }).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^error: .+\n$/),
  });
  expect(stderr).toMatch(cause);
});
