import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';

/** In a process of its own, where it runs faster than under jest and sees unhandled rejections. */
async function sim(settings: Record<string, string>) {
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', 'test/sim/main.ts'], {
    cwd: join(__dirname, '../..'),
    env: { ...process.env, SEED: '', ONLY: '', SEEDS: '', FIRST: '', ...settings },
  }).catch((error) => {
    throw new Error(error.stdout + error.stderr);
  });
  return stdout;
}

const digestOf = (output: string) => Number.parseInt(/digest (\w+)/.exec(output)[1], 16);

test('every promise holds through 500 runs that meet every kind of keyspace and of fault', async () => {
  const summary = await sim({ SEEDS: '500' });

  expect(summary).toContain('seeds 1 to 500 passed');
  expect(summary.match(/^ +\d+ {2}IDs: /gm)).toHaveLength(16);
  expect(summary.match(/^ +\d+ {2}fault: /gm)).toHaveLength(30);
  for (const path of [
    'fallback IDs',
    'forwarded calls',
    'advances confirmed',
    'shared a transaction',
    'runs without faults',
    'dates: in a past period',
    'dates: in the next period',
    'deletions: names used again',
    'deletions: of a code with a table',
    'deletions: refused',
    'keys: answered again',
    'keys: tried again',
    'keys: used again after they expired',
    'losses: recovered exactly',
    'losses: recovered with a margin',
    'losses: recoveries refused for a missing node',
    'losses: restored from a backup',
    'periods: calls refused as closed',
    'successions: calls refused as sealed',
    'successions: code to code',
    'successions: code to gapless code',
    'successions: old keyspace served afterwards',
    'successions: scoped code to scoped gapless code',
    'successions: scoped sequence to scoped gapless sequence',
    'successions: sequence to gapless sequence',
    'successions: sequence to sequence',
    'tables: backups read',
    'tables: current IDs read',
    'tables: ledgers read',
    'tables: loaded again',
    'tables: logs folded',
    'tables: pages evicted',
    'tables: pages removed',
    'tables: pages split off',
    'tables: scopes advanced',
    'tables: splits over several transactions',
    'tables: tails spilled',
  ])
    expect(summary).toContain(path);
}, 180_000);

test('a seed gives the same trace each time, and another seed another', async () => {
  const [trace, again, other] = await Promise.all(['7', '7', '8'].map((SEED) => sim({ SEED })));

  expect(trace).toContain('FAULT');
  expect(again).toBe(trace);
  expect(digestOf(other)).not.toBe(digestOf(trace));
});

test('a seed that is replayed alone does what it did after other seeds', async () => {
  const [before, all, alone] = await Promise.all([
    sim({ SEEDS: '20' }),
    sim({ SEEDS: '21' }),
    sim({ SEED: '21' }),
  ]);

  expect((digestOf(before) * 31 + digestOf(alone)) % 2 ** 32).toBe(digestOf(all));
});

test('a setting that is no number is refused', async () => {
  await expect(sim({ SEEDS: 'many' })).rejects.toThrow('SEEDS must be a whole number');
});
