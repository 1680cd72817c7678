import type { Definition } from '../../../src/formats/definition';
import { kindOf } from '../../../src/kinds/table';
import { memberProblems, missingProblems } from '../../../src/monitoring/member-problems';
import { hasStopped } from '../../../src/monitoring/stopped';
import { sumTraffic } from '../../../src/monitoring/traffic';

const WELL = { ready: true, storeConnected: true, clockSkewSeconds: 0, pools: [], uptimeSeconds: 1 };
const CUT_OFF = { ...WELL, storeConnected: false };
const members = (...healths) =>
  healths.map((health, i) => ({ name: 'abc'[i], address: 'host:1', weight: 1, share: 0, health }));

function define(spec): Definition {
  const settings = { name: 'k', ...spec };
  return { settings: kindOf({ settings }).settle(settings) };
}

test('an outage is one problem, which names ZooKeeper and hides what follows from it', () => {
  const drained = { ...CUT_OFF, ready: false, pools: [{ pool: 'p', workerIds: [] }] };
  expect(memberProblems(members(CUT_OFF, CUT_OFF, drained), false)).toEqual([
    expect.stringMatching(/^no member can reach ZooKeeper; .*Do not restart/),
  ]);
  expect(memberProblems(members(WELL, CUT_OFF, WELL), false)).toEqual([
    expect.stringMatching(/^b cannot reach ZooKeeper, but other members can; check the network/),
  ]);
});

test('a member that is cut off from the others too does not speak for them', () => {
  expect(memberProblems(members(CUT_OFF, null), false)).toEqual([
    expect.stringMatching(
      /^a cannot reach ZooKeeper, and the other members do not answer; check the network/,
    ),
    expect.stringMatching(/^b does not answer/),
  ]);
});

test('members that are frozen for one reason share one problem', () => {
  const frozen = { ...WELL, ready: false, frozen: 'run idmint recover' };
  expect(memberProblems(members(frozen, frozen), false)).toEqual(['a, b are frozen: run idmint recover']);
});

test.each([
  null,
  { ...WELL, ready: false },
  { ...WELL, clockSkewSeconds: -11 },
  { ...WELL, journalProblem: 'the disk is full' },
  { ...WELL, pools: [{ pool: 'p', workerIds: [] }] },
])('the problem of a member with the health %j says what to do', (health) => {
  expect(memberProblems(members(health), false)).toEqual([
    expect.stringMatching(/; (check|wait|fix|read|look) /),
  ]);
});

test('the command that dismisses a member can be pasted, even if its name looks like a flag', () => {
  const missing = ['a', '-b'].map((name) => ({ name, address: 'host:1', missingSinceMs: 0 }));
  expect(missingProblems(missing, 4 * 3_600_000)).toEqual([
    expect.stringMatching(/vanished 4 hours ago .* forgotten in 20 hours, .*idmint dismiss a$/),
    expect.stringMatching(/idmint dismiss -- -b$/),
  ]);
});

describe('without ZooKeeper', () => {
  test.each([
    ['a sequence with reserved IDs goes on', { kind: 'sequence' }, 5n, false],
    ['a sequence without any has stopped', { kind: 'sequence' }, 0n, true],
    ['a strict sequence has stopped', { kind: 'sequence', strict: true }, 5n, true],
    ['a scoped sequence has stopped', { kind: 'sequence', scoped: true }, 0n, true],
    ['UUIDs go on', { kind: 'uuid' }, 0n, false],
  ])('%s', (_, spec, reserved, stopped) => {
    expect(hasStopped(define(spec), [CUT_OFF], { reserved })).toBe(stopped);
    expect(hasStopped(define(spec), [CUT_OFF, WELL], { reserved })).toBe(false);
  });

  test('Snowflake IDs go on while any member has a worker ID of their range', () => {
    const definition = define({ kind: 'snowflake', workers: '8-15' });
    const holding = (...workerIds: number[]) => ({
      ...CUT_OFF,
      pools: [{ pool: kindOf(definition).tickFormat(definition)?.key, workerIds }],
    });
    expect(hasStopped(definition, [holding(), holding(8)], undefined)).toBe(false);
    expect(hasStopped(definition, [holding(), holding(3)], undefined)).toBe(true);
  });
});

describe('the rate of a keyspace', () => {
  const report = (ids: number, seconds: number) => {
    const history = { ids, seconds };
    return { keyspace: 'k', rate: ids / seconds, inHand: '0', recent: history, long: history };
  };

  test('is not overstated by a member that stood in for a moment', () => {
    expect(sumTraffic([report(29_000, 300), report(1_000, 10)]).get('k')?.rate).toBe(100);
  });

  test('includes that of a 0.1.0 member, which has no history', () => {
    const older = { ...report(500, 10), recent: null, long: null };
    expect(sumTraffic([older, report(500, 10)]).get('k')?.rate).toBe(100);
  });
});
