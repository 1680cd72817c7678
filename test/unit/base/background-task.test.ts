import { BackgroundTask } from '../../../src/base/background-task';
import { systemClock } from '../../../src/base/environment';

const NEVER = Number.POSITIVE_INFINITY;

beforeEach(() => void jest.useFakeTimers({ now: 0 }));
afterEach(() => void jest.useRealTimers());
const pass = (ms: number) => jest.advanceTimersByTimeAsync(ms);
const taking = (ms: number) => new Promise<number>((resolve) => setTimeout(resolve, ms, NEVER));

function routineOf(work: (run: number) => Promise<number>, spacingMs?: number) {
  const starts: number[] = [];
  const log = { debug: jest.fn(), info: jest.fn(), warn: jest.fn(), error: jest.fn() };
  const clock = { ...systemClock, monotonicMs: () => Date.now() };
  const random = { fraction: () => 1, hex: () => '' };
  const routine = new BackgroundTask(
    { clock, random, log },
    'work',
    () => work(starts.push(Date.now())),
    spacingMs,
  );
  return { routine, starts, log };
}

test('it runs again when its work says, and a kick replaces that timer', async () => {
  const { routine, starts } = routineOf(async (run) => (run < 4 ? 100 : NEVER));
  routine.kick();
  await pass(150);
  routine.kick();
  await pass(10_000);
  expect(starts).toEqual([0, 100, 150, 250]);
});

test('callers who come during a run share one more, which starts after it', async () => {
  const { routine, starts } = routineOf(() => taking(100));
  routine.kick();
  await pass(10);
  const ends = Promise.all([1, 2, 3].map(() => routine.run().then(() => Date.now())));
  await pass(1_000);
  expect(starts).toEqual([0, 100]);
  expect(await ends).toEqual([200, 200, 200]);
});

test('starts keep their spacing however often it is kicked', async () => {
  const { routine, starts } = routineOf(async () => NEVER, 250);
  for (let i = 0; i < 30; i++) {
    routine.kick();
    await pass(10);
  }
  await pass(1_000);
  expect(starts).toEqual([0, 250, 500]);
});

test('failures are tried again ever later up to 2 s, with one warning for each spell', async () => {
  const { routine, starts, log } = routineOf(async (run) => {
    if (run !== 8 && run !== 10) throw new Error('down');
    return run === 8 ? 50 : NEVER;
  });
  routine.kick();
  await pass(60_000);
  const waits = starts.slice(1).map((startMs, i) => startMs - starts[i]);
  expect(waits).toEqual([100, 200, 400, 800, 1_600, 2_000, 2_000, 50, 100]);
  expect(log.warn.mock.calls).toEqual(Array(2).fill([{ cause: 'down' }, 'could not work']));
});

test('a caller who waits gets the failure in place of the log', async () => {
  const { routine, log } = routineOf(() => Promise.reject(new Error('down')));
  await expect(routine.run()).rejects.toThrow('down');
  expect(log.warn).not.toHaveBeenCalled();
});

test('stop waits for the run under way, and refuses all later ones', async () => {
  const { routine, starts } = routineOf(() => taking(100).then(() => 10));
  routine.kick();
  await pass(10);
  const queued = routine.run().catch(({ reason }) => reason);
  const stopped = routine.stop().then(() => Date.now());
  await pass(1_000);
  expect([await stopped, await queued, starts]).toEqual([100, 'STOPPING', [0]]);
  expect(jest.getTimerCount()).toBe(0);
});

test('a delay too long for a timer does not turn into a busy loop', async () => {
  const { routine, starts } = routineOf(async () => 2 ** 31);
  routine.kick();
  await pass(100);
  expect(starts).toEqual([0]);
});
