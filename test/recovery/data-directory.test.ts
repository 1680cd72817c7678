import * as fs from 'node:fs';
import { join } from 'node:path';
import { CLI, newNode, startCluster, startNode } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { errorOf } from './commands';

afterAll(cleanUp);

test('a full disk refuses IDs and names the cause, and a restart with room goes on above the last', async () => {
  // No file may grow past the limit, which fails writes as a full disk does.
  const server = await startNode({ command: ['sh', '-c', 'ulimit -f 64; exec "$@"', 'sh', ...CLI] });
  await server.create('orders', { kind: 'sequence', strict: true });
  const stub = plainStub(server.address);
  let last = 0n;
  const fill = async () => {
    while (last < 5_000n) [last] = await stub.next('orders');
  };
  const full = { code: 'UNAVAILABLE', message: expect.stringMatching(/cannot write to data directory/) };

  expect(await refusalOf(fill())).toMatchObject(full);
  expect(await refusalOf(stub.next('orders'))).toMatchObject({ code: 'UNAVAILABLE' });
  expect(last).toBeGreaterThan(0n);

  await server.kill();
  server.options.command = CLI;
  expect((await plainStub((await server.start()).address).next('orders'))[0]).toBeGreaterThan(last);
});

describe('a server does not start on a directory', () => {
  let original: string;

  beforeAll(async () => {
    const server = await startNode();
    await server.create('orders', { kind: 'sequence', strict: true });
    const stub = plainStub(server.address);
    for (let i = 0; i < 20; i++) await stub.next('orders');
    await server.kill();
    original = server.options.dataDir;
  });

  const logIn = (directory: string) =>
    join(
      directory,
      'store',
      fs.readdirSync(join(directory, 'store')).find((name) => name.endsWith('.log')) ?? '',
    );
  const flipByte = (file: string) => {
    const bytes = fs.readFileSync(file);
    bytes[bytes.length >> 1] ^= 0xff;
    fs.writeFileSync(file, bytes);
  };

  test.each<[string, (directory: string) => void]>([
    ['whose last writes are cut off', (at) => fs.truncateSync(logIn(at), fs.statSync(logIn(at)).size - 500)],
    ['with a flipped byte', (at) => flipByte(logIn(at))],
    ['that has lost its database', (at) => fs.rmSync(join(at, 'store'), { recursive: true })],
    ['that has lost its seal', (at) => fs.rmSync(join(at, 'store.seal'))],
  ])('%s, however often it tries', async (_, damage) => {
    const dataDir = tempDirectory();
    fs.cpSync(original, dataDir, { recursive: true });
    damage(dataDir);
    const server = await newNode({ dataDir });
    for (let i = 0; i < 2; i++)
      await expect(server.start()).rejects.toThrow(
        /exited with 1: error: data directory .* is damaged .*restore/,
      );
  });
});

test("a cluster node's directory never counts alone, and a standalone server's never joins", async () => {
  const [{ nodes, connectString }, server] = await Promise.all([startCluster({ size: 1 }), startNode()]);
  const [member] = nodes;
  await Promise.all([member.kill(), server.stop()]);
  member.options.zookeeper = undefined;
  server.options.zookeeper = connectString;

  await expect(member.start()).rejects.toThrow(/belongs to a cluster node, .*give --zookeeper/);
  expect(await errorOf('restore', '--data-dir', member.options.dataDir, '--margin', '0')).toMatch(
    /belongs to a cluster node/,
  );
  await expect(server.start()).rejects.toThrow(/holds a standalone server's keyspaces/);
});
