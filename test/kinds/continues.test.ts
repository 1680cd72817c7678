import { openDataDirectory } from '../../dist/cli/stores';
import { DEFINITION_RULES } from '../../dist/kinds/definitions';
import { openBackup } from '../../dist/recovery/backup-file';
import { restore } from '../../dist/recovery/restore';
import { PATHS } from '../../dist/store/paths';
import { put, requireRecord } from '../../dist/store/records';
import { clientOf } from '../client/support';
import { backUp } from '../recovery/commands';
import { linesOf } from '../scopes/fixtures';
import { outcomeOf } from '../server/fixtures';
import type { NodeProcess } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import { quietEnv } from '../support/quiet';
import { cliError, fileWith, repeatsIn } from './helpers';
import { COUNTERS, newSeries, newSpec, seriesOn, startInJanuary } from './numbering';

const NO_MARGINS = { general: 0n, own: new Map() };

const YEARLY = 'Q-{time:yyyy}-{counter:4}';
const [LAST_YEAR, NEXT_YEAR] = ['2026-12-31', '2028-01-01'];
const [PLAIN, STRICT, SCOPED, GAPLESS] = COUNTERS;
const SUCCESSIONS = [
  [PLAIN, PLAIN],
  [STRICT, GAPLESS],
  [SCOPED, SCOPED],
  [GAPLESS, GAPLESS],
].map(([[from, before, call], [to, after]]) => ({ from, to, before, after, call }));

let node: NodeProcess;
let env: typeof quietEnv;

beforeAll(async () => {
  const started = await startInJanuary();
  node = started.node;
  env = { ...quietEnv, clock: { ...quietEnv.clock, wallMs: () => Date.now() + started.offsetMs } };
});
afterAll(cleanUp);

async function succeed(old, settings, call = {}) {
  await old.retire();
  return newSeries(node, { ...settings, continues: old.name }, call);
}

async function whileStopped(use, dataDir = node.options.dataDir) {
  await node.stop();
  const store = await openDataDirectory(env, dataDir, 'standalone');
  await use(store).finally(() => store.close());
  node.options.dataDir = dataDir;
  await node.start();
}

describe.each(SUCCESSIONS)('from a $from counter to a $to one', ({ before, after, call }) => {
  test('every period goes on where it was, through a keyspace that issued nothing', async () => {
    const old = await newSeries(node, { ...before, template: YEARLY, start: 5 }, call);
    await old.drawOn(undefined, LAST_YEAR, LAST_YEAR, NEXT_YEAR);
    const idle = await succeed(old, { ...after, template: YEARLY }, call);
    const heir = await succeed(idle, { ...after, template: '{time:yyMMdd}/{counter}', reset: 'year' }, call);
    expect(await heir.drawOn(undefined, LAST_YEAR, NEXT_YEAR, '2025-05-05')).toEqual([
      '270102/6',
      '261231/3',
      '280101/2',
      '250505/1',
    ]);
    expect(heir.example).toBe('scope' in call ? '270102/5' : '270102/6');
    expect(await outcomeOf(old.draw())).toBe('KEYSPACE_RETIRED');
  });

  test('a closed period stays closed', async () => {
    const monthly = { template: '{time:yyyyMM}-{counter}' };
    const old = await newSeries(node, { ...before, ...monthly }, call);
    await old.drawOn(
      ...Array.from({ length: 65 }, (_, i) => new Date(Date.UTC(2020, i)).toISOString().slice(0, 10)),
    );
    const heir = await succeed(old, { ...after, ...monthly }, call);
    expect(await outcomeOf(heir.draw('2020-01-31'))).toBe('PERIOD_CLOSED');
    expect(await heir.draw('2020-02-01')).toBe('202002-2');
  });

  test('a narrower counter that is full previews the next period, and is refused if there is none', async () => {
    const old = await newSeries(node, { ...before, template: YEARLY, start: 100 }, call);
    const heir = await succeed(old, { ...after, template: '{time:yy}-{counter:2}' }, call);
    expect([heir.example, await outcomeOf(heir.draw())]).toEqual(['28-01', 'PERIOD_FULL']);
    const endless = await newSeries(node, { ...before, template: '{counter}', start: 100 }, call);
    await expect(succeed(endless, { ...after, template: '{counter:2}' })).rejects.toThrow('no ID left');
  });
});

test('a refused change and retire point to --continues, which create and the apply file take', async () => {
  const old = await newSeries(node, { template: YEARLY });
  expect(await old.draw()).toBe('Q-2027-0001');
  const apply = (spec) => ['keyspace', 'apply', fileWith(JSON.stringify({ keyspaces: [spec] }))];
  expect(await cliError(node, ...apply({ ...old.spec, strict: true }))).toMatch(`--continues ${old.name}`);
  expect(await node.cli('keyspace', 'retire', old.name)).toMatch(`--continues ${old.name}`);
  const flags = ['--kind', 'code', '--template', YEARLY, '--strict', '--continues', old.name];
  expect(await node.cli('keyspace', 'create', 'draft', ...flags, '--dry-run')).toMatch(/Q-2027-0002$/);
  const spec = newSpec({ template: YEARLY, strict: true, continues: old.name });
  await node.cli(...apply(spec));
  expect(await seriesOn(node, spec).draw()).toBe('Q-2027-0002');
  expect((await node.admin.call('ApplyKeyspaces', { specs: [spec] })).unchanged).toEqual([spec.name]);
});

test('a gapless counter that has outgrown the new template cannot be continued by it', async () => {
  const old = await newSeries(node, { template: '{counter}', gapless: true, start: 99 });
  await old.draw();
  await expect(succeed(old, { template: '{counter:2}', gapless: true })).rejects.toThrow('no ID left');
});

test('receipts and the ledger pass on, and a repeated key gets its original text', async () => {
  const kept = { scoped: true, gapless: true };
  const old = await newSeries(node, { ...kept, template: YEARLY }, { scope: 'a' });
  await old.draw(LAST_YEAR, { idempotencyKey: 'first' });
  const heir = await succeed(old, { ...kept, template: '{scope}/{time:yy}/{counter}' }, { scope: 'a' });
  expect(await heir.draw(LAST_YEAR, { idempotencyKey: 'first' })).toBe('Q-2026-0001');
  expect(await heir.draw(LAST_YEAR, { idempotencyKey: 'second' })).toBe('a/26/2');
  expect(await linesOf(node, heir.name)).toEqual(['Q-2026-0001 first', 'a/26/2 second']);
});

test('a scrambled counter passes on its order, so the two together issue each code once', async () => {
  const settings = { template: '{time:yyyy}-{counter:1}', scramble: true };
  const old = await newSeries(node, settings);
  const ids = await old.drawOn(...Array(4));
  const heir = await succeed(old, { ...settings, template: '{time:yyyyMMdd}-{counter:1}', reset: 'year' });
  ids.push(...(await heir.drawOn('2027-02-01', '2027-03-01', '2027-04-01', undefined, undefined)));
  expect([repeatsIn(ids.map((id) => id.at(-1))), await outcomeOf(heir.draw())]).toEqual([0, 'PERIOD_FULL']);
});

test.each([
  [{ step: 10 }, '11'],
  [{ start: 1_000 }, '1000'],
  [{ start: 2, step: 2 }, '6'],
])('a sequence with %j goes on above the last ID, and so does its own successor', async (settings, next) => {
  const old = await newSeries(node, { kind: 'sequence' });
  await old.drawOn(...Array(5));
  const idle = await succeed(old, { kind: 'sequence', ...settings });
  expect(idle.example).toBe(next);
  expect(await (await succeed(idle, { template: '{counter}' })).draw()).toBe(next);
});

test('of keyspaces that want to continue the same one, only one may', async () => {
  const old = await newSeries(node, { template: YEARLY });
  await old.retire();
  const rivals = () => [1, 2, 3].map(() => newSpec({ template: YEARLY, continues: old.name }));
  await expect(node.admin.call('ApplyKeyspaces', { specs: rivals() })).rejects.toThrow('only one may');
  const outcomes = await Promise.all(
    rivals().map((spec) => outcomeOf(node.admin.call('CreateKeyspace', { spec }))),
  );
  expect(outcomes.sort()).toEqual(['INVALID_DEFINITION', 'INVALID_DEFINITION', 'served']);
});

test.each([
  [{}, { scramble: true }, 'its scramble is "true", and must be "false"'],
  [{ scramble: true }, {}, 'its scramble is "false", and must be "true"'],
  [{}, { scoped: true }, 'its scoped is "true", and must be "false"'],
  [{ scoped: true }, { gapless: true }, 'its scoped is "false", and must be "true"'],
  [{}, { reset: 'never' }, 'its reset is "never", and must be "year"'],
  [
    {},
    { template: '{fiscal:yy}{counter}', yearStarts: '04-01' },
    'its yearStarts is "04-01", and must be "01-01"',
  ],
  [{}, { alphabet: 'hex' }, 'its alphabet is "0123456789ABCDEF", and must be "0123456789"'],
  [{}, { start: 9 }, '--start cannot be combined'],
  [{ gapless: true }, { strict: true }, 'must be gapless too'],
  [{ gapless: true }, { kind: 'sequence', template: undefined, gapless: true }, 'the same kind'],
  [
    { scramble: true },
    { template: 'Q-{time:yyyy}-{counter:5}', scramble: true },
    'the same width of its counter',
  ],
  [{ kind: 'uuid', template: undefined }, {}, 'has no counter'],
])('%j cannot be continued by %j', async (before, after, cause) => {
  const old = await newSeries(node, { template: YEARLY, ...before });
  await expect(succeed(old, { template: YEARLY, ...after })).rejects.toThrow(cause);
});

test('a keyspace that is in service or unknown cannot be continued, and is left as it is', async () => {
  const old = await newSeries(node, { template: YEARLY });
  await expect(newSeries(node, { template: YEARLY, continues: old.name })).rejects.toThrow(
    'retire the old keyspace first',
  );
  expect(await outcomeOf(newSeries(node, { template: YEARLY, continues: 'nothing' }))).toBe(
    'KEYSPACE_NOT_FOUND',
  );
  expect(await old.draw()).toBe('Q-2027-0001');
});

const pairs = () =>
  Promise.all(
    SUCCESSIONS.map(async ({ before, after, call }) => {
      const old = await newSeries(node, { ...before, template: YEARLY }, call);
      await old.drawOn(undefined, LAST_YEAR, LAST_YEAR);
      const heir = await succeed(old, { ...after, template: YEARLY }, call);
      expect(await heir.draw()).toBe('Q-2027-0002');
      return { old, heir };
    }),
  );

test('a node that has not heard of the retirement can reserve in no period, used or not', async () => {
  const all = await pairs();
  // No fault keeps the news from a node for as long as a test needs, so the retirement is taken out of its store.
  await whileStopped(async (store) => {
    for (const { old } of all) {
      const path = PATHS.keyspace(old.name);
      const { record, version } = await requireRecord(store, DEFINITION_RULES.record, path);
      await store.commit([put(DEFINITION_RULES.record, path, { ...record, retired: undefined }, version)]);
    }
  });
  for (const { old, heir } of all) {
    for (const date of [undefined, LAST_YEAR, NEXT_YEAR])
      await expect(old.draw(date)).rejects.toThrow('is retired, and another continues it');
    expect(await heir.drawOn(undefined, NEXT_YEAR)).toEqual(['Q-2027-0003', 'Q-2028-0001']);
    await old.retire();
  }
});

test('after a restore, every period that may have been used starts above the margin', async () => {
  const all = await pairs();
  const margins = new Map(all.map(({ heir }) => [heir.name, 2_000n]));
  const backup = await openBackup(await backUp(node));
  await whileStopped(
    (store) => restore(env, store, { backup, margins: { general: 0n, own: margins } }),
    tempDirectory(),
  );
  for (const { old, heir } of all) {
    expect(await heir.drawOn(LAST_YEAR, NEXT_YEAR, '2020-01-01')).toEqual([
      'Q-2026-2003',
      'Q-2028-2001',
      'Q-2020-2001',
    ]);
    // A plain counter had reserved ahead.
    expect(Number((await heir.draw()).slice(-4))).toBeGreaterThan(2_002);
    expect(await outcomeOf(old.draw())).toBe('KEYSPACE_RETIRED');
    await expect(succeed(old, { ...heir.spec, name: 'rival' })).rejects.toThrow('only one may');
  }
});

test('a restore does not bring a second successor into service', async () => {
  const old = await newSeries(node, { template: YEARLY });
  await old.retire();
  const early = await openBackup(await backUp(node));
  await succeed(old, { template: YEARLY });
  const late = await openBackup(await backUp(node));
  await whileStopped((store) => restore(env, store, { backup: early, margins: NO_MARGINS }), tempDirectory());
  await succeed(old, { template: YEARLY });
  await whileStopped((store) =>
    expect(restore(env, store, { backup: late, margins: NO_MARGINS })).rejects.toThrow('both continue'),
  );
});

test('a dry run tries a successor while the old keyspace still serves', async () => {
  const { admin } = node;
  await node.create('serving', { kind: 'code', template: 'S{counter}', strict: true });
  await clientOf(node).nextText('serving');
  const spec = { name: 'tried', kind: 'code', template: 'T{counter}', continues: 'serving' };
  expect((await admin.call('PreviewKeyspace', { spec })).example).toBe('T2');
  await expect(admin.call('PreviewKeyspace', { spec: { ...spec, alphabet: 'hex' } })).rejects.toThrow(
    'its alphabet',
  );
  expect(await clientOf(node).nextText('serving')).toBe('S2');
});
