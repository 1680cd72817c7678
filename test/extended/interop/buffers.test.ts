import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { requestsTo } from '../../client/support';
import { type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, ROOT, run } from '../../support/process';
import { delay, eventually } from '../../support/wait';

const PROGRAMS = {
  python: ['.venv/bin/python', 'main.py'],
  go: ['./example'],
  java: ['java', '-cp', 'target/classes:target/dependency/*', 'Main'],
};
const ON_DEMAND = {
  python: ['.venv/bin/python', join(__dirname, 'on-demand/on_demand.py')],
  go: ['go', 'run', join(__dirname, 'on-demand/on_demand.go')],
  java: ['java', '-cp', 'target/classes:target/dependency/*', join(__dirname, 'on-demand/OnDemand.java')],
};
/** The size of the examples' batches. */
const SIZE = 1_000;

jest.setTimeout(180_000);

// Tests count the node's requests, so the last fetch of one test's program must not reach the next test's node.
let node: NodeProcess;
beforeEach(async () => {
  node = await startNode();
});
afterEach(cleanUp);

const runIn = (language: string, ...command: string[]) =>
  run(command, { cwd: join(ROOT, 'examples', language) });

/** Starts a program that answers each line of its input, and ends with that input. */
function onDemand(language: string, keyspace: string) {
  const [file, ...args] = ON_DEMAND[language];
  const cwd = join(ROOT, 'examples', language);
  const child = spawn(file, [...args, node.address, keyspace], {
    cwd,
    env: { ...process.env, PYTHONPATH: cwd },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onCleanUp(() => child.stdin.destroy());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const ask = async (line = '') => {
    child.stdin.write(`${line}\n`);
    return (await lines.next()).value;
  };
  return Object.assign(ask, { ended: once(child, 'exit').then(([code]) => code) });
}

const rising = (lines: string) =>
  lines
    .trim()
    .split('\n')
    .map(BigInt)
    .sort((a, b) => (a < b ? -1 : 1));

describe.each(Object.entries(PROGRAMS))('the %s buffer', (language, program) => {
  const draw = (keyspace: string, calls: number, threads: number) =>
    runIn(language, ...program, node.address, keyspace, `${calls}`, `${threads}`);
  async function idsFrom(keyspace: string, calls: number, threads: number) {
    const { code, stdout, stderr } = await draw(keyspace, calls, threads);
    expect({ code, stderr }).toMatchObject({ code: 0 });
    return rising(stdout);
  }

  test('gives 16 threads each ID of a stepped sequence once, exact near 2^63, in few calls', async () => {
    const first = 2n ** 63n - 10_000_000n;
    await node.create(language, { kind: 'sequence', start: `${first}`, step: '7' });
    const ids = await idsFrom(language, 10_000, 16);
    expect(ids).toHaveLength(160_000);
    expect(ids.findIndex((id, i) => id !== first + 7n * BigInt(i))).toBe(-1);
    expect(await requestsTo(node, 'Reserve')).toBeLessThanOrEqual(160_000 / SIZE + 1);
    expect(await requestsTo(node, 'Discover')).toBe(1);
  });

  test.each(['strict', 'scoped', 'gapless'])('refuses a %s keyspace, and draws nothing', async (setting) => {
    await node.create('ordered', { kind: 'sequence', [setting]: true });
    expect(await draw('ordered', 1, 4)).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('would break the strict order of keyspace "ordered"'),
    });
    expect(await requestsTo(node, 'Reserve')).toBe(0);
  });

  test('keeps refusing a strict keyspace, even one that was made after its first call', async () => {
    const ask = onDemand(language, 'late');
    expect(await ask()).toBe('error');
    await node.create('late', { kind: 'sequence', strict: true });
    expect([await ask(), await ask()]).toEqual(['error', 'error']);
  });

  test('counts through batches of many ranges, as a small layout gives them', async () => {
    await node.create(`${language}-small`, { kind: 'snowflake', layout: 'time:41,worker:10,sequence:6' });
    const ids = await idsFrom(`${language}-small`, 2_500, 4);
    expect(new Set(ids).size).toBe(10_000);
    // Counting past the end of a range would carry into the worker field.
    expect(new Set(ids.map((id) => (id >> 6n) & 1023n)).size).toBe(1);
  });

  test('gives all of its last batch although the fetch ahead was refused, and then the refusal', async () => {
    await node.create(`${language}-short`, { kind: 'sequence', max: `${SIZE}` });
    await node.create(`${language}-shorter`, { kind: 'sequence', max: `${SIZE}` });
    expect(await idsFrom(`${language}-short`, SIZE, 1)).toHaveLength(SIZE);
    expect(await draw(`${language}-shorter`, SIZE, 4)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/OUT_OF_RANGE|OutOfRange/),
    });
  });

  test('fetches ahead, reports no failure that is out of date, and goes on after one that is not', async () => {
    const name = `${language}-raised`;
    const raiseMax = (max: string) => node.admin.call('UpdateKeyspace', { spec: { name, max } });
    await node.create(name, { kind: 'sequence', max: '2' });
    const ask = onDemand(language, name);
    expect(await ask()).toBe('1');
    await eventually(async () => (await requestsTo(node, 'Reserve')) === 2);
    // Nothing outside the program shows when that refusal has reached it.
    await delay(3_000);
    await raiseMax('4');
    expect([await ask(), await ask(), await ask(), await ask()]).toEqual(['2', '3', '4', 'error']);
    await raiseMax('6');
    expect(await ask()).toBe('5');
  });
});

test('the Python buffer gives a forked child none of its IDs', async () => {
  await node.create('forked', { kind: 'sequence' });
  const ask = onDemand('python', 'forked');
  expect(await ask()).toBe('1');
  // gRPC does not support a fork during a call, so the fetch ahead must be over.
  expect(await ask('rest')).toBe('2');
  expect(await ask('fork')).toMatch(/make one in each process/);
  expect(await ask()).toBe('3');
});

test('a Python process lets its fetch ahead finish, and only then ends', async () => {
  await node.create('exiting', { kind: 'sequence' });
  const ask = onDemand('python', 'exiting');
  expect([await ask(), await ask('rest')]).toEqual(['1', '2']);
  // The next ID comes from the batch in hand, and starts a fetch that the paused node cannot answer.
  node.pause();
  try {
    expect(await ask('exit')).toBe('3');
    // gRPC can hang for ever if the interpreter is torn down during a call.
    const end = ask.ended.then(() => 'ended');
    expect(await Promise.race([end, delay(2_000, 'waiting')])).toBe('waiting');
  } finally {
    node.resume();
  }
  expect(await ask.ended).toBe(0);
});
