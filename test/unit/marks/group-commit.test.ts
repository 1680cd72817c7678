import { systemClock } from '../../../src/base/environment';
import { GroupCommit } from '../../../src/marks/group-commit';
import { StoreError } from '../../../src/store/store';

const PERMIT = { clusterId: 'c', version: 7 };
const FENCE = { type: 'check', path: '/cluster/c', version: 7 };
const set = (path: string, data = '') => ({ type: 'set', path, data, version: 0 });
const turn = () => new Promise((resolve) => setImmediate(resolve));

/** The store holds each transaction until `answer`, which fails it at the first path in `failing`. */
function setUp(failing: Record<string, string> = {}) {
  const sent = [];
  const open = [];
  const permits = { now: PERMIT, current: () => permits.now, refused: jest.fn() };
  const commit = (operations) => {
    sent.push(operations);
    return new Promise((resolve, reject) => open.push({ operations, resolve, reject }));
  };
  const writes = new GroupCommit(systemClock, { commit } as never, permits as never);
  const write = (...operations) =>
    writes.commit(PERMIT as never, operations).then(
      (outcomes) => outcomes?.map(({ path }) => path) ?? 'lost the race',
      ({ failure }) => failure,
    );
  const answer = async () => {
    await turn();
    for (const { operations, resolve, reject } of open.splice(0)) {
      const index = operations.findIndex(({ path }) => path in failing);
      const failure = failing[operations[index]?.path];
      if (index < 0) resolve(operations.map(({ path }) => ({ path })));
      else reject(new StoreError(failure as never, 'refused', failure === 'unavailable' ? undefined : index));
    }
    await turn();
  };
  const answerAll = async () => {
    let rounds = 0;
    for (await turn(); open.length > 0; rounds++) await answer();
    return rounds;
  };
  return { sent, permits, write, answer, answerAll };
}

test('writes that wait together go in one transaction behind the fence, and each gets its own outcomes', async () => {
  const { sent, write, answerAll } = setUp();
  const results = [write(set('/a')), write(set('/b'), set('/b/1')), write(set('/c'))];
  await answerAll();
  expect(sent).toEqual([[FENCE, set('/a'), set('/b'), set('/b/1'), set('/c')]]);
  expect(await Promise.all(results)).toEqual([['/a'], ['/b', '/b/1'], ['/c']]);
});

test.each([
  ['conflict', 'lost the race'],
  ['missing', 'lost the race'],
  ['denied', 'denied'],
])('a write that fails as %s is dropped whole, and the others are sent again', async (failure, result) => {
  const { sent, write, answerAll } = setUp({ '/b/1': failure });
  const results = [write(set('/a')), write(set('/b'), set('/b/1')), write(set('/c'))];
  await answerAll();
  expect(sent[1]).toEqual([FENCE, set('/a'), set('/c')]);
  expect(await Promise.all(results)).toEqual([['/a'], result, ['/c']]);
});

test('a transaction full of conflicts is settled in a few round trips, not in one for each', async () => {
  const paths = Array.from({ length: 500 }, (_, i) => `/${i}`);
  const conflicts = Object.fromEntries(paths.filter((_, i) => i % 2).map((path) => [path, 'conflict']));
  const { write, answerAll } = setUp(conflicts);
  const results = paths.map((path) => write(set(path)));
  expect(await answerAll()).toBeLessThanOrEqual(6);
  expect(await Promise.all(results)).toEqual(paths.map((path, i) => (i % 2 ? 'lost the race' : [path])));
});

test('a write does not wait for the conflicts of earlier transactions to be sorted out', async () => {
  const paths = Array.from({ length: 100 }, (_, i) => `/${i}`);
  const { write, answer } = setUp(Object.fromEntries(paths.map((path) => [path, 'conflict'])));
  for (const path of [...paths, ...paths]) write(set(path));
  await turn();
  const bystander = write(set('/other'));
  await answer();
  await answer();
  expect(await Promise.race([bystander, turn()])).toEqual(['/other']);
});

test('a refused fence fails every write, and the permit is reported', async () => {
  const { sent, permits, write, answerAll } = setUp({ [FENCE.path]: 'conflict' });
  const results = [write(set('/a')), write(set('/b'))];
  await answerAll();
  expect(await Promise.all(results)).toEqual(['lost the race', 'lost the race']);
  expect(permits.refused.mock.calls).toEqual([[PERMIT]]);
  expect(sent).toHaveLength(1);
});

test('nothing is sent again after an unknown outcome', async () => {
  const { sent, write, answerAll } = setUp({ '/b': 'unavailable' });
  const results = [write(set('/a')), write(set('/b'))];
  await answerAll();
  expect(await Promise.all(results)).toEqual(['unavailable', 'unavailable']);
  expect(sent).toHaveLength(1);
});

test('once the permit is withdrawn, neither a waiting write nor the rest of a failed transaction is sent', async () => {
  const { sent, permits, write, answerAll } = setUp({ '/b': 'conflict' });
  const results = [write(set('/a')), write(set('/b'))];
  await turn();
  results.push(write(set('/c')));
  permits.now = undefined;
  await answerAll();
  expect(await Promise.all(results)).toEqual(Array(3).fill('lost the race'));
  expect(sent).toHaveLength(1);
});

test('a transaction writes each record once', async () => {
  const { sent, write, answerAll } = setUp();
  for (const path of ['/a', '/b', '/a']) write(set(path));
  await answerAll();
  expect(sent.map((operations) => operations.slice(1))).toEqual([[set('/a'), set('/b')], [set('/a')]]);
});

test('a transaction stays within 64 KiB, and a larger write goes alone', async () => {
  const { sent, write, answerAll } = setUp();
  for (const [i, kibibytes] of [30, 30, 30, 100, 1].entries())
    write(set(`/${i}`, 'x'.repeat(kibibytes * 1024)));
  await answerAll();
  expect(sent.map((operations) => operations.slice(1).map(({ path }) => path))).toEqual([
    ['/0', '/1'],
    ['/2'],
    ['/3'],
    ['/4'],
  ]);
});
