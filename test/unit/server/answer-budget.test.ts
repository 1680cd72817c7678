import { AnswerBudget } from '../../../src/server/budgets/answer-budget';

const MIB = 2 ** 20;

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

function setUp() {
  const clock = {
    monotonicMs: () => Date.now(),
    wallMs: () => Date.now(),
    soon: queueMicrotask,
    after(delayMs, action) {
      const timer = setTimeout(action, delayMs);
      return () => clearTimeout(timer);
    },
  };
  const budget = new AnswerBudget(clock, 32 * MIB);
  /** An answer that holds its room until it is `sent`. */
  return (connection: string, bytes: number, { patient = false, refusable = true } = {}) => {
    const answer = { state: 'waiting', sent: () => {} };
    const recipient = { connection, patient, onDone: (sent) => Object.assign(answer, { sent }) };
    const make = () => Object.assign(answer, { state: 'made' });
    Promise.resolve(budget.spend(bytes, recipient, make, { refusable })).catch(({ reason }) => {
      answer.state = reason;
    });
    return answer;
  };
}

const statesOf = (answers) => answers.map(({ state }) => state);
const made = (answers) => answers.filter(({ state }) => state === 'made').length;

test('one connection gets half of the room, and three get a quarter each', async () => {
  for (const [connections, each] of [
    [['a'], 16],
    [['a', 'b', 'c'], 8],
  ] as const) {
    const ask = setUp();
    const answers = connections.map((connection) => Array.from({ length: 40 }, () => ask(connection, MIB)));
    await jest.advanceTimersByTimeAsync(500);
    for (const count of answers.map(made)) expect([each, each + 1]).toContain(count);
  }
});

test('after 10 s a call gets BUSY, unless it relies on back pressure or has numbers reserved', async () => {
  const ask = setUp();
  const first = ask('a', 16 * MIB);
  const behind = [ask('a', MIB), ask('a', MIB, { patient: true }), ask('a', MIB, { refusable: false })];
  await jest.advanceTimersByTimeAsync(9_900);
  expect(statesOf(behind)).toEqual(['waiting', 'waiting', 'waiting']);
  await jest.advanceTimersByTimeAsync(60_000);
  first.sent();
  await jest.advanceTimersByTimeAsync(10);
  expect(statesOf(behind)).toEqual(['BUSY', 'made', 'made']);
});

test('while others hold all the room, a small answer is made and a large one gets BUSY after 5 s', async () => {
  const ask = setUp();
  ask('deaf', 32 * MIB);
  const answers = [ask('a', MIB, { patient: true }), ask('b', 64 * 1024)];
  await jest.advanceTimersByTimeAsync(4_900);
  expect(statesOf(answers)).toEqual(['waiting', 'made']);
  await jest.advanceTimersByTimeAsync(400);
  expect(statesOf(answers)).toEqual(['BUSY', 'made']);
});

test('a stream of small answers does not starve a large one', async () => {
  const ask = setUp();
  const small = ['a', 'b', 'c'].flatMap((connection) =>
    Array.from({ length: 40 }, () => ask(connection, MIB)),
  );
  await jest.advanceTimersByTimeAsync(500);
  const large = ask('d', 12 * MIB);
  for (const answer of small.filter(({ state }) => state === 'made').filter((_, i) => i % 2 === 0)) {
    answer.sent();
    await jest.advanceTimersByTimeAsync(10);
  }
  expect(large.state).toBe('made');
});
