import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { metric } from '../../client/support';
import { idmintOk, type NodeProcess, startNode } from '../../support/nodes';
import { freePort } from '../../support/ports';
import { cleanUp, onCleanUp, ROOT, run, spawnTethered } from '../../support/process';
import { eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { startNameServer } from './name-server';

const NAME = 'ids.idmint.test';
const LANGUAGES = ['python', 'go', 'java'] as const;
type Language = (typeof LANGUAGES)[number];

// As in production, the nodes share a port and differ in address. Linux has all of 127/8 on loopback.
const HOSTS = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];
let port: number;
let connectString: string;
let dns: Awaited<ReturnType<typeof startNameServer>>;
let nodes: NodeProcess[];

const startAt = (host: string) =>
  startNode({ zookeeper: connectString, args: ['--listen', `${host}:${port}`, '--max-connection-age', '1'] });
const create = (...args: string[]) =>
  idmintOk(['keyspace', 'create', ...args, '--server', `${HOSTS[0]}:${port}`]);

function commandOf(language: Language, keyspace: string, calls: number) {
  const target = `dns://${language === 'java' ? '' : dns.address}/${NAME}:${port}`;
  const program = {
    python: ['.venv/bin/python', 'main.py'],
    go: ['./example'],
    java: [
      'java',
      `-Djdk.net.hosts.file=${dns.hostsFile}`,
      '-cp',
      'target/classes:target/dependency/*',
      'Main',
    ],
  }[language];
  return [
    'sh',
    '-c',
    'cd "$0" && exec "$@"',
    join(ROOT, 'examples', language),
    ...program,
    target,
    keyspace,
    `${calls}`,
  ];
}

async function idsFrom(language: Language, keyspace: string, calls: number) {
  const { code, stdout, stderr } = await run(commandOf(language, keyspace, calls));
  expect({ code, stderr }).toMatchObject({ code: 0 });
  return stdout.trim().split('\n');
}

beforeAll(async () => {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  connectString = zookeeper.connectString('/idmint');
  await idmintOk(['init', '--zookeeper', connectString]);
  port = await freePort();
  dns = await startNameServer(NAME);
  nodes = await Promise.all(HOSTS.slice(0, 2).map(startAt));
  dns.publish(HOSTS.slice(0, 2));
}, 120_000);
afterAll(cleanUp);

test('together the programs print each ID of a sequence once, exact near 2^63', async () => {
  const first = 2n ** 63n - 1_001n;
  await create('high', '--kind', 'sequence', '--start', `${first}`, '--strict');
  const ids = await Promise.all(LANGUAGES.map((language) => idsFrom(language, 'high', 100)));
  expect(ids.flat().sort()).toEqual(Array.from({ length: 300 }, (_, i) => `${first + BigInt(i)}`));
});

test.each(LANGUAGES)('the %s program prints text IDs, and the reason of a refusal', async (language) => {
  await create(`${language}-codes`, '--kind', 'code', '--template', 'C-{counter:3}', '--strict');
  expect(await idsFrom(language, `${language}-codes`, 2)).toEqual(['C-001', 'C-002']);
  expect(await run(commandOf(language, 'nowhere', 1))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('KEYSPACE_NOT_FOUND'),
  });
});

test('no program sees an error as connections age and nodes drain or die, and each finds a new node', async () => {
  // A keyspace each, which every node serves itself, so that metrics show whose calls arrive where.
  for (const language of LANGUAGES) await create(language, '--kind', 'snowflake');
  const programs = LANGUAGES.map((language) => {
    // The count is one that no machine reaches before the test ends.
    const child = spawnTethered(commandOf(language, language, 100_000_000));
    onCleanUp(() => child.kill('SIGKILL'));
    const program = { language, child, ids: [] as string[], stderr: '' };
    createInterface(child.stdout as NodeJS.ReadableStream).on('line', (id) => program.ids.push(id));
    child.stderr?.on('data', (text) => (program.stderr += text));
    return program;
  });
  const allCall = async (node: NodeProcess) => {
    const issued = (language: Language) =>
      metric(node, `idmint_keyspace_ids_issued_total{keyspace="${language}"}`);
    for (const program of programs) {
      const { language, child } = program;
      const before = await issued(language);
      // Each library waits half a minute between two lookups of a name.
      await eventually(async () => child.exitCode !== null || (await issued(language)) > before + 100, {
        timeoutMs: 90_000,
        intervalMs: 250,
      });
      expect({ language, exitCode: child.exitCode, stderr: program.stderr }).toEqual({
        language,
        exitCode: null,
        stderr: expect.any(String),
      });
    }
  };

  for (const node of nodes) await allCall(node);
  const added = await startAt(HOSTS[2]);
  dns.publish(HOSTS);
  await allCall(added);
  expect(await nodes[0].stop()).toBe(0);
  await allCall(added);
  await nodes[1].kill();
  await allCall(added);

  // Keyspaces of one layout share their generator.
  const ids = programs.flatMap((program) => program.ids);
  expect(new Set(ids).size).toBe(ids.length);
  expect(ids.filter((id) => !/^\d{17,19}$/.test(id))).toEqual([]);
}, 300_000);
