import { join } from 'node:path';
import fc from 'fast-check';
import { ADMIN, ADMIN_ENTRY, signIn, tokensFile } from '../../server/fixtures';
import { PASSWORD, startRedis } from '../../support/databases';
import { startNode } from '../../support/nodes';
import { cleanUp, run } from '../../support/process';
import { encode, respClient, untilHangUp } from '../../support/resp';

jest.setTimeout(180_000);

const PROGRAMS = join(__dirname, 'programs');
const java = (file: string) => ['java', '-cp', 'target/dependency/*', file];
/** Each gets a URL and keys, runs the same commands with its library's default settings, and prints the answers. */
const CLIENTS = {
  ioredis: [process.execPath, 'with-ioredis.js'],
  'node-redis': [process.execPath, 'with-node-redis.js'],
  'redis-py': ['.venv/bin/python', 'with_redis_py.py'],
  'go-redis': ['./redisclients'],
  Jedis: java('WithJedis.java'),
  Lettuce: java('WithLettuce.java'),
};
const ANSWERS_FOR_A_KEY = ['nothing', '1 11 11', '12 17 17', '18 19 19', '50 69'];
const SCOPED = { kind: 'sequence', scoped: true };

afterAll(cleanUp);

async function startBoth(guarded: boolean) {
  const redis = await startRedis({ durable: false });
  await respClient(redis.port).ask(`AUTH ${PASSWORD}`, [
    'CONFIG',
    'SET',
    'requirepass',
    guarded ? ADMIN : '',
  ]);
  const node = await startNode({ redis: true, args: guarded ? ['--tokens', tokensFile(ADMIN_ENTRY)] : [] });
  await signIn(node, { token: ADMIN }).create('chat', SCOPED);
  return { node, ports: [node.redisPort, redis.port] };
}

describe.each([
  ['without a password', false],
  ['with a password', true],
])('%s,', (_, guarded) => {
  let servers: Awaited<ReturnType<typeof startBoth>>;
  beforeAll(async () => {
    servers = await startBoth(guarded);
  });

  /** What a command prints for idmint, and for Redis. */
  const outputs = (commandFor: (url: string) => string[], input?: Buffer | string) =>
    Promise.all(
      servers.ports.map(async (port) => {
        const url = `redis://${guarded ? `default:${ADMIN}@` : ''}127.0.0.1:${port}/0`;
        const { code, stdout, stderr } = await run(commandFor(url), { cwd: PROGRAMS, input });
        expect({ code, stderr }).toMatchObject({ code: 0 });
        return { lines: stdout.trimEnd().split('\n'), stderr };
      }),
    );

  test.each(Object.entries(CLIENTS))('%s gets the answers that Redis gives', async (name, command) => {
    await servers.node.create(`order:${name}`, { kind: 'sequence' });
    const [ours, theirs] = await outputs((url) => [...command, url, `order:${name}`, `chat:${name}:seq`]);
    const shared = ['PONG', ...ANSWERS_FOR_A_KEY, ...ANSWERS_FOR_A_KEY];
    // The last two lines are the answers to NEXT and to SET.
    expect(theirs.lines).toEqual([...shared, 'refused', 'OK']);
    expect(ours.lines).toEqual([...shared, expect.stringMatching(/^\d{17,19}$/), 'refused']);
    expect(ours.stderr).toBe(theirs.stderr);
  });

  test.each(['-2', '-3'])('redis-cli %s prints what it prints for Redis', async (version) => {
    const key = `chat:cli${version}`;
    const input = `PING\nGET ${key}\nINCR ${key}\nMULTI\nINCRBY ${key} 10\nGET ${key}\nEXEC\nINCRBY ${key} x\nINCR\n`;
    const [ours, theirs] = await outputs((url) => ['redis-cli', '--no-raw', version, '-u', url], input);
    expect(ours).toEqual(theirs);
    expect(ours.lines).toEqual(expect.arrayContaining(['(nil)', '1) (integer) 11', '2) "11"']));
  });

  test('redis-cli --pipe, which ends with an ECHO of random bytes, gets all its replies', async () => {
    const input = encode(...new Array(50_000).fill('INCR chat:piped'));
    const [ours, theirs] = await outputs((url) => ['redis-cli', '-u', url, '--pipe'], input);
    expect(ours).toEqual(theirs);
    expect(ours.lines.at(-1)).toBe('errors: 0, replies: 50000');
  });

  test('random pipelines get the same bytes as from Redis, in both versions of the protocol', async () => {
    await servers.node.admin.call('ApplyKeyspaces', {
      specs: [
        { name: 'plain', kind: 'sequence' },
        { name: 'strict', kind: 'sequence', strict: true },
      ],
    });
    const key = fc.constantFrom('plain', 'strict', 'chat:1', 'chat:2:é');
    const command = fc.oneof(
      { weight: 3, arbitrary: fc.tuple(fc.constantFrom('INCR', 'incr', 'GET'), key) },
      fc.tuple(fc.constant('INCRBY'), key, fc.constantFrom('1', '2', '7000', 'x', '01', '+1', '1e3', '')),
      fc.tuple(
        fc.constantFrom('ECHO', 'PING'),
        fc.uint8Array().map((bytes) => Buffer.from(bytes)),
      ),
      fc.constantFrom('MULTI', 'MULTI', 'EXEC', 'EXEC', 'DISCARD', 'PING', 'SELECT 0', 'INCR', 'GET a b'),
      fc.constantFrom('CLIENT GETNAME', 'CLIENT SETNAME shop', 'CONFIG GET nothing'),
    );
    const pipelines = fc.tuple(fc.constantFrom(2, 3), fc.array(command, { maxLength: 60, size: 'max' }));
    for (const [version, commands] of fc.sample(pipelines, { seed: 2026, numRuns: 300 })) {
      const bytes = encode(`HELLO ${version} AUTH default ${ADMIN}`, 'ECHO greeted', ...commands, 'QUIT');
      const [ours, theirs] = await Promise.all(
        servers.ports.map(async (port) => (await untilHangUp(port, bytes)).split('greeted\r\n')[1]),
      );
      expect({ commands, replies: ours }).toEqual({ commands, replies: theirs });
      expect(ours).toMatch(/\+OK\r\n$/);
    }
  });
});
