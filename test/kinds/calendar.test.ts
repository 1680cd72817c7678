import { join } from 'node:path';
import { steppableClock } from '../support/fake-time';
import { formed, startCluster, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import { repeatsIn, stubsOf } from './helpers';

afterEach(cleanUp);

const DAILY = { kind: 'code', template: '{time:yyyyMMdd}-{counter:6}', zone: 'Europe/Berlin' };
const offsetTo = (time) => Date.parse(time) - Date.now();

async function standaloneAt(time) {
  const clock = steppableClock(offsetTo(time));
  const node = await startNode({ env: clock.env });
  const restartAt = async (later) => {
    await node.stop();
    clock.setOffset(offsetTo(later));
    await node.start();
  };
  return { node, restartAt, next: (name, count = 1) => plainStub(node.address).texts(name, count) };
}

test("counters restart with the zone's day, month and year, and a period that comes back goes on", async () => {
  const { node, restartAt, next } = await standaloneAt('2040-06-30T21:00Z');
  const patterns = ['yyyyMMdd', 'yyyyMM', 'yyyy'];
  for (const name of patterns) await node.create(name, { ...DAILY, template: `{time:${name}}-{counter:2}` });
  const nextOfEach = async () => (await Promise.all(patterns.map((name) => next(name)))).flat();
  expect(await nextOfEach()).toEqual(['20400630-01', '204006-01', '2040-01']);
  await next('yyyyMMdd', 97);
  expect(await refusalOf(next('yyyyMMdd', 2))).toMatchObject({ code: 'OUT_OF_RANGE', reason: 'PERIOD_FULL' });

  await restartAt('2040-06-30T22:00Z');
  expect(await nextOfEach()).toEqual(['20400701-01', '204007-01', '2040-02']);
  await restartAt('2040-06-30T21:30Z');
  expect(await nextOfEach()).toEqual(['20400630-99', '204006-02', '2040-03']);
});

test('a two-digit year is printed only from 2000 to 2099', async () => {
  const { node, restartAt, next } = await standaloneAt('2040-05-05T12:00Z');
  await node.create('counted', { kind: 'code', template: '{time:yyMMdd}{counter:3}' });
  await node.create('timed', { kind: 'code', template: '{time:yyMMddHHmmss}{infix:1}{serial:3}' });
  const reasons = () =>
    Promise.all(['counted', 'timed'].map(async (name) => (await refusalOf(next(name))).reason));
  await restartAt('1975-05-05T12:00Z');
  expect(await reasons()).toEqual(['CLOCK_BEHIND', 'CLOCK_BEHIND']);
  await restartAt('2100-01-01T12:00Z');
  expect(await reasons()).toEqual(['KEYSPACE_EXHAUSTED', 'KEYSPACE_EXHAUSTED']);
});

test('on nodes whose clocks straddle midnight, each day counts on its own and nothing repeats', async () => {
  const { connectString } = await startCluster({ size: 0 });
  const clocks = ['2040-03-24T22:50Z', '2040-03-24T23:10Z'].map((time) => steppableClock(offsetTo(time)));
  const shiftStore = `--require ${JSON.stringify(join(__dirname, 'shift-store-clock.js'))}`;
  const nodes = await Promise.all(
    clocks.map(({ env }) =>
      startNode({
        zookeeper: connectString,
        env: { ...env, NODE_OPTIONS: `${env.NODE_OPTIONS} ${shiftStore}` },
      }),
    ),
  );
  await formed(nodes);
  await nodes[0].create('daily', { ...DAILY, spread: 'all' });
  const [early, late] = stubsOf(nodes);
  const codes = [];
  const drawFromBoth = async () => {
    const batches = await Promise.all([early.texts('daily', 3), late.texts('daily', 3)]);
    codes.push(...batches.flat());
    return batches.map(([code]) => code);
  };
  expect(await drawFromBoth()).toEqual(['20400324-000001', '20400325-000001']);
  expect(await drawFromBoth()).toEqual(['20400324-000004', '20400325-000004']);

  clocks[0].setOffset(offsetTo('2040-03-24T23:10Z'));
  await eventually(async () => (await drawFromBoth())[0].startsWith('20400325'), {
    timeoutMs: 30_000,
    intervalMs: 100,
  });
  expect(repeatsIn(codes)).toBe(0);
  const ofFirstDay = codes.filter((code) => code.startsWith('20400324'));
  expect(ofFirstDay.map((code) => Number(code.slice(9)))).toEqual(ofFirstDay.map((_, i) => i + 1));
});
