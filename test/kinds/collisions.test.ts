import { steppableClock } from '../support/fake-time';
import { startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { repeatsIn } from './helpers';

// Ticks are long and the clock starts at a tick's beginning, so that both keyspaces of a pair use the same tick.
const NOW_MS = Date.parse('2090-06-01T12:00:00Z');
const snowflake = (settings) => ({ kind: 'snowflake', tick: '60s', epoch: '2090-01-01', ...settings });
const code = (template, settings = {}) => ({ kind: 'code', template, ...settings });
const sequence = (settings) => ({ kind: 'sequence', ...settings });
const TEN_BITS = 'time:41,worker:10,sequence:12';
const DAILY = '{time:yyyyMMdd}{infix:1}{serial:4}';
const HOURLY = '{time:yyyyMMddHH}{infix:1}{serial:4}';

afterEach(cleanUp);

/**
 * A tick's 4,096 IDs start anywhere in the lowest 1,024.
 * Two runs of this length always fit, and overlap if each has its own start.
 */
const COUNT = 1_500;

/** How many IDs two keyspaces have in common. */
async function sharedIds(first, second) {
  const node = await startNode({ env: steppableClock(NOW_MS - Date.now()).env });
  const stub = plainStub(node.address);
  const issued = [];
  for (const [keyspace, spec] of Object.entries({ first, second })) {
    await node.create(keyspace, spec);
    const { ids, textIds } = await stub.call('Next', { keyspace, count: COUNT });
    issued.push(...ids, ...textIds);
  }
  expect(issued).toHaveLength(2 * COUNT);
  return repeatsIn(issued);
}

test.each([
  ['one layout, by name and by fields', snowflake({ layout: 'snowflake' }), snowflake({ layout: TEN_BITS })],
  ['one layout and overlapping workers', snowflake({ workers: '0-7' }), snowflake({ workers: '4-7' })],
  ['one layout and separate workers', snowflake({ workers: '0-3' }), snowflake({ workers: '4-7' })],
  [
    'one layout and two datacenters',
    snowflake({ layout: 'twitter', datacenter: 3 }),
    snowflake({ layout: 'twitter', datacenter: 4 }),
  ],
  [
    'one {serial} template and zone',
    code(DAILY, { zone: 'Europe/Berlin' }),
    code(DAILY, { zone: 'Europe/Berlin' }),
  ],
  [
    'one {serial} template with hours, and one offset',
    code(HOURLY, { zone: 'Europe/Berlin' }),
    code(HOURLY, { zone: 'Europe/Paris' }),
  ],
  ['different prefixes', code('A{counter:4}', { scramble: true }), code('B{counter:4}', { scramble: true })],
  ['different lengths', code('{counter:4}', { scramble: true }), code('{counter:5}', { scramble: true })],
  [
    'separate ranges',
    sequence({ max: '2000', scramble: true }),
    sequence({ start: '2001', max: '4000', scramble: true }),
  ],
  ['one step and starts that interleave', sequence({ step: '2' }), sequence({ start: '2', step: '2' })],
])('two keyspaces with %s do not collide', async (_, first, second) => {
  expect(await sharedIds(first, second)).toBe(0);
});

test.each([
  [
    'the same bits, divided into other fields',
    snowflake({ layout: 'twitter', datacenter: 3 }),
    snowflake({ layout: TEN_BITS, workers: '96-127' }),
  ],
  ['one scrambled {serial} template', code(DAILY, { scramble: true }), code(DAILY, { scramble: true })],
  ['one {serial} template, scrambled in one', code(DAILY), code(DAILY, { scramble: true })],
  [
    'one daily {serial} template and two names for a zone',
    code(DAILY, { zone: 'Asia/Kolkata' }),
    code(DAILY, { zone: 'Asia/Calcutta' }),
  ],
  ['one {counter} template', code('{counter:4}'), code('{counter:4}')],
  ['ranges that overlap', sequence({}), sequence({ start: '1000' })],
])('two keyspaces with %s can collide', async (_, first, second) => {
  expect(await sharedIds(first, second)).toBeGreaterThan(0);
});
