import { GAPLESS } from '../scopes/fixtures';
import type { NodeProcess } from '../support/nodes';
import { plainStub, refusalOf } from '../support/stub';

// The periods and continued series that the fixtures have from format 2 on.
// Every call names its date, so that its answer is the same whenever the tests run.

/** The cluster in the fixtures was restored from the standalone server's backup, with this margin. */
export const RESTORE_MARGIN = 100;

const DAILY = { kind: 'code', template: '{time:yyyyMMdd}-{counter:4}' };
const yearly = (letter: string) => ({ kind: 'code', template: `${letter}{time:yyyy}-{counter:4}` });
/** The first closes when the last is used. */
const DAYS = Array.from({ length: 65 }, (_, i) =>
  new Date(Date.UTC(2025, 9, 1 + i)).toISOString().slice(0, 10),
);
const [LAST_YEAR, THIS_YEAR] = ['2025-12-31', '2026-01-10'];
const DRAFT = { scope: 'acme', idempotencyKey: 'draft', date: LAST_YEAR };

/** The two places where a count can be kept, with the settings and the call that each needs. */
const HOMES = [
  ['marks', { strict: true }, {}],
  ['table', { scoped: true }, { scope: 'acme' }],
] as const;

function drawerOn(node: NodeProcess) {
  const stub = plainStub(node.address);
  return async (keyspace: string, call: object) =>
    (await stub.call('Next', { keyspace, ...call })).textIds[0];
}

export async function createSeries(node: NodeProcess) {
  const draw = drawerOn(node);
  async function replace(name: string, spec: object) {
    await node.admin.call('RetireKeyspace', { name });
    await node.create(`after-${name}`, { ...spec, continues: name });
  }

  for (const [home, settings, call] of HOMES) {
    await node.create(`daily-${home}`, { ...DAILY, ...settings });
    for (const date of DAYS) await draw(`daily-${home}`, { ...call, date });

    // It is never drawn from, so only its base knows of the start.
    await node.create(`started-${home}`, { ...yearly('S'), ...settings, start: '56' });

    await node.create(home, { ...yearly('A'), ...settings });
    await draw(home, { ...call, date: LAST_YEAR, count: 7 });
    await draw(home, { ...call, date: THIS_YEAR, count: 3 });
    await replace(home, { ...yearly('B'), ...settings });
  }
  await node.create('dated', { ...GAPLESS, ...DAILY, reset: 'year' });
  await draw('dated', DRAFT);
  await replace('dated', { ...GAPLESS, ...yearly('D') });
}

export async function expectSeriesToGoOn(node: NodeProcess, margin: number) {
  const draw = drawerOn(node);
  const count = (value: number) => `${value + margin}`.padStart(4, '0');
  const reasonOf = async (keyspace: string, call: object) => (await refusalOf(draw(keyspace, call))).reason;

  for (const [home, , call] of HOMES) {
    const on = (date: string) => ({ ...call, date });
    expect(await reasonOf(`daily-${home}`, on(DAYS[0]))).toBe('PERIOD_CLOSED');
    expect(await draw(`daily-${home}`, on(DAYS[1]))).toBe(`20251002-${count(2)}`);
    expect(await draw(`started-${home}`, on(THIS_YEAR))).toBe(`S2026-${count(56)}`);
    expect(await reasonOf(home, on(THIS_YEAR))).toBe('KEYSPACE_RETIRED');
    expect(await draw(`after-${home}`, on(LAST_YEAR))).toBe(`B2025-${count(8)}`);
    expect(await draw(`after-${home}`, on(THIS_YEAR))).toBe(`B2026-${count(4)}`);
  }
  expect(await draw('after-dated', DRAFT)).toBe('20251231-0001');
  expect(await draw('after-dated', { ...DRAFT, idempotencyKey: 'new' })).toBe(`D2025-${count(2)}`);
}
