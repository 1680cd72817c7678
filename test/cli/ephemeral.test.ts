import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { IdmintAdmin } from '../../dist/client';
import { clientOf } from '../client/support';
import { fileWith } from '../server/fixtures';
import { CLI, idmint, QUICK_START } from '../support/nodes';
import { cleanUp, onCleanUp, spawnTethered, tempDirectory } from '../support/process';

afterAll(cleanUp);

const SERVE = ['serve', '--listen', '127.0.0.1:0', '--http', '127.0.0.1:0'];

async function startEphemeral(stateHome: string, ...flags: string[]) {
  const child = spawnTethered([...CLI, ...SERVE, '--ephemeral', ...flags], {
    ...QUICK_START,
    XDG_STATE_HOME: stateHome,
  });
  onCleanUp(() => child.kill('SIGKILL'));
  const warning = once(createInterface(child.stderr), 'line');
  for await (const line of createInterface(child.stdout)) {
    const { msg, grpc: address, store } = JSON.parse(line);
    if (msg === 'serving') return { child, address, store, warning: (await warning)[0] };
  }
  throw new Error(`it did not start: ${await warning}`);
}

test('it says what it is, writes nothing, and each start is a new cluster that counts from the start', async () => {
  const stateHome = tempDirectory();
  const file = fileWith('[{ name: users, kind: sequence }]');
  const servers = await Promise.all([1, 2].map(() => startEphemeral(stateHome, '--keyspaces', file)));
  const clusters = new Set();
  for (const server of servers) {
    expect(server).toMatchObject({
      store: 'memory',
      warning: expect.stringMatching(/REPEATS ITS IDS.*only for tests/),
    });
    expect(await clientOf(server).next('users')).toBe(1n);
    const { clusterId, members } = await new IdmintAdmin({ servers: server.address }).status();
    expect(members).toMatchObject([{ name: 'ephemeral-for-tests-only' }]);
    clusters.add(clusterId);
    server.child.kill('SIGTERM');
    expect(await once(server.child, 'exit')).toEqual([0, null]);
  }
  expect(clusters.size).toBe(2);
  expect(readdirSync(stateHome)).toEqual([]);
});

test('it is refused with any setting of real use, and from a variable', async () => {
  const stateHome = tempDirectory();
  const cases: [string, string[], object?][] = [
    ['--zookeeper', ['--ephemeral', '--zookeeper', 'zk.invalid']],
    ['--standalone', ['--ephemeral', '--standalone']],
    ['--data-dir', ['--ephemeral'], { IDMINT_DATA_DIR: stateHome }],
    ['--database', ['--ephemeral', '--database', 'shop=redis://db.invalid']],
    ['--name', ['--ephemeral', '--name', 'idmint-0']],
    ['--advertise', ['--ephemeral', '--advertise', 'ids.invalid:7070']],
    ['only on loopback', ['--ephemeral', '--http', '0.0.0.0:0', '--allow-anonymous']],
    ['unset IDMINT_EPHEMERAL', [], { IDMINT_EPHEMERAL: 'true' }],
  ];
  const refusals = cases.map(async ([cause, flags, env]) => {
    expect(await idmint([...SERVE, ...flags], { env: { XDG_STATE_HOME: stateHome, ...env } })).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(`^error: --ephemeral is for tests.*${cause}.*\n$`),
    });
  });
  await Promise.all(refusals);
  expect(readdirSync(stateHome)).toEqual([]);
});
