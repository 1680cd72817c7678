import { outcomeOf } from '../server/fixtures';
import { idmintOk, type NodeProcess } from '../support/nodes';
import { cleanUp } from '../support/process';
import { eventually } from '../support/wait';
import { cliError, cliJson, fileWith, repeatsIn } from './helpers';
import { COUNTERS, newSeries, newSpec, seriesOn, startInJanuary } from './numbering';

let node: NodeProcess;
let setOffset: (offsetMs: number) => void;

beforeAll(async () => {
  ({ node, setOffset } = await startInJanuary());
});
afterAll(cleanUp);

const FISCAL = { template: 'INV/{fiscal:yy}-{fiscal-end:yy}/{counter:5}', yearStarts: '04-01' };

/** Settings, and the codes that calls get in turn. A date before a code is the call's own. */
const SERIES = [
  [
    'a start that holds for this year alone',
    { template: '{time:yy}01{counter:5}', start: 56 },
    ['270100056', '2028-01-01>280100001', '2026-12-31>260100001', '270100057'],
  ],
  [
    'a fiscal year',
    FISCAL,
    [
      'INV/26-27/00001',
      '2027-04-01>INV/27-28/00001',
      '2027-12-31>INV/27-28/00002',
      '2028-01-01>INV/27-28/00003',
      '2027-03-31>INV/26-27/00002',
    ],
  ],
  [
    'a fiscal year that splits a month',
    { template: '{fiscal-end:yyyy}/{time:MM}/{counter}', yearStarts: '04-06', reset: 'year' },
    ['2027/01/1', '2027-04-05>2027/04/2', '2027-04-06>2028/04/1', '2028-04-05>2028/04/2'],
  ],
  [
    'a printed day and a yearly count',
    { template: '{time:yyyyMMdd}-{counter:4}', reset: 'year', start: 7 },
    ['20270102-0007', '2027-01-03>20270103-0008', '20270102-0009', '2028-01-01>20280101-0001'],
  ],
  [
    'a printed year and an endless count',
    { template: '{time:yy}-{counter}', reset: 'never', start: 9 },
    ['27-9', '2026-05-05>26-10', '2031-01-01>31-11'],
  ],
  [
    'a monthly count without padding',
    { template: 'NR {counter}/{time:MM/yyyy}', start: 9 },
    ['NR 9/01/2027', 'NR 10/01/2027', '2027-02-28>NR 1/02/2027'],
  ],
  ['a counter that grows', { template: '{counter:3+}', start: 999 }, ['999', '1000']],
  ['a Belgian reference', { template: '0120{time:yy}{counter:4}{check:mod97}' }, ['012027000189']],
  [
    'a remainder of none',
    { template: '0120{time:yy}{counter:4}{check:mod97}', start: 9 },
    ['012027000997', '012027001001'],
  ],
  ['an ISO 7064 check', { template: '{time:yyyy}{counter:6}{check:mod97-10}' }, ['202700000132']],
  ['a barcode', { template: '5901234{counter:5}{check:gs1}', start: 12_345 }, ['5901234123457']],
  ['a check on a growing counter', { template: '{counter}{check:luhn}', start: 9 }, ['91', '109']],
  [
    'a named alphabet',
    { template: 'B-{counter:2+}', alphabet: 'crockford', start: 1_023 },
    ['B-ZZ', 'B-100'],
  ],
  ['an alphabet of its own', { template: '{counter:3}', alphabet: 'XYZ', start: 2 }, ['XXZ', 'XYX']],
  [
    'a business day in another zone',
    { template: '{time:yyMMdd}-{counter}', zone: 'Pacific/Auckland', dayStarts: '04:00' },
    ['270102-1', '2027-01-03>270103-1'],
  ],
] as const;

async function expectCodes(series, steps: readonly string[]) {
  for (const step of steps) {
    const [code, date] = step.split('>').reverse();
    expect([await series.draw(date), await series.current(date)]).toEqual([code, code]);
    expect(await series.decode(code)).toMatchObject({ kind: 'code' });
  }
}

describe.each(COUNTERS)('a %s counter', (_, kept, call) => {
  const create = (settings) => newSeries(node, { ...kept, ...settings }, call);

  test.each(SERIES)('prints %s, as its preview said', async (_, settings, steps) => {
    const series = await create(settings);
    expect([series.example, await series.current()]).toEqual([steps[0], undefined]);
    await expectCodes(series, steps);
  });

  test('goes on after a code or a count of an earlier system, and never goes back', async () => {
    const series = await create({ template: 'INV-{counter:5}' });
    await series.advance({ pastId: 'INV-00123' });
    expect(await series.draw()).toBe('INV-00124');
    await series.advance({ pastId: 'INV-00007' });
    expect(await series.draw()).toBe('INV-00125');
    await series.advance({ past: '200' });
    expect([await series.current(), await series.draw()]).toEqual(['INV-00200', 'INV-00201']);
    expect(await outcomeOf(series.advance({ pastId: 'BILL-00300' }))).toBe('INVALID_ID');
  });

  test("numbers a late document in its own year, and leaves this year's count alone", async () => {
    const series = await create({ template: '{time:yyyy}-{counter:4}' });
    expect(await series.draw()).toBe('2027-0001');
    await series.advance({ pastId: '2026-0041' });
    expect(await series.drawOn('2026-12-31', undefined)).toEqual(['2026-0042', '2027-0002']);
    for (const date of ['2029-01-01', '2027-02-30', '2027-1-2', '1971-12-31'])
      expect([date, await outcomeOf(series.draw(date))]).toEqual([date, 'INVALID_DATE']);
  });

  test('closes the oldest period once 64 later ones are used', async () => {
    const series = await create({ template: '{time:yyyyMM}-{counter}' });
    const months = Array.from({ length: 65 }, (_, i) =>
      new Date(Date.UTC(2020, i)).toISOString().slice(0, 10),
    );
    await series.drawOn(...months.slice(0, 64));
    expect(await series.draw(months[0])).toBe('202001-2');
    await series.draw(months[64]);
    const refused = [
      series.draw(months[0]),
      series.draw('2019-12-31'),
      series.current(months[0]),
      series.advance({ pastId: '202001-9' }),
    ];
    expect(await Promise.all(refused.map(outcomeOf))).toEqual(Array(4).fill('PERIOD_CLOSED'));
    expect(await series.drawOn(months[1], undefined)).toEqual(['202002-2', '202701-1']);
  });

  test('gives calls for many periods at once each number once, without a gap', async () => {
    const series = await create({ template: '{time:yyyyMMdd}-{counter}', reset: 'month' });
    const dates = [
      '2026-08-31',
      '2026-09-09',
      '2026-10-10',
      '2026-11-01',
      '2026-11-30',
      '2027-01-20',
      '2027-02-01',
    ];
    const calls = [...dates, ...dates, ...dates];
    const ids = await Promise.all(calls.map((date) => series.draw(date)));
    expect(ids.map((id) => id.slice(0, 8))).toEqual(calls.map((date) => date.replaceAll('-', '')));
    const counts = calls.map(
      (date, i) =>
        `${date.slice(0, 7)} ${calls.slice(0, i + 1).filter((other) => other.startsWith(date.slice(0, 7))).length}`,
    );
    expect(ids.map((id, i) => `${calls[i].slice(0, 7)} ${id.slice(9)}`).sort()).toEqual(counts.sort());
  });
});

test('the apply file takes every setting, and a second run changes nothing', async () => {
  const entries = SERIES.flatMap(([, settings, steps]) =>
    [COUNTERS[0], COUNTERS[2]].map(([, kept, call]) => ({
      spec: newSpec({ ...kept, ...settings }),
      call,
      steps,
    })),
  );
  const lines = entries.flatMap(({ spec }) =>
    Object.entries(spec).map(([key, value], i) => {
      const flag = key.replace(/[A-Z]/, (capital) => `-${capital.toLowerCase()}`);
      return `${i ? '   ' : '  -'} ${flag}: ${key === 'template' ? JSON.stringify(value) : value}`;
    }),
  );
  const file = fileWith(['keyspaces:', ...lines].join('\n'));
  await node.cli('keyspace', 'apply', file);
  for (const { spec, call, steps } of entries) await expectCodes(seriesOn(node, spec, call), steps);
  expect(await node.cli('keyspace', 'apply', file)).toBe(`${entries.length} unchanged`);
});

test('create takes every setting as a flag, and with --dry-run makes nothing', async () => {
  const create = [
    ...['keyspace', 'create', 'bills', '--kind', 'code', '--scoped', '--start', '255', '--alphabet', 'hex'],
    ...['--template', '{scope}/{fiscal-end:yy}/{time:MMdd}/{counter}', '--reset', 'year'],
    ...['--year-starts', '01-02', '--day-starts', '13:00'],
  ];
  const preview = 'bills\nits first ID will look like SCOPE/27/0101/FF';
  expect(await node.cli(...create, '--dry-run')).toBe(`would create ${preview}`);
  expect(await outcomeOf(node.admin.call('GetKeyspace', { name: 'bills' }))).toBe('KEYSPACE_NOT_FOUND');
  expect(await node.cli(...create)).toBe(`created ${preview}`);
  expect(await node.cli('next', 'bills', '--scope', 'a', '--date', '2026-12-31')).toBe('a/27/1231/FF');
  expect(await node.cli('current', 'bills', '--scope', 'a', '--date', '2026-06-01')).toBe('a/27/1231/FF');
});

test('advance on the command line takes a code or a count, and asks if it could be either', async () => {
  const series = await newSeries(node, { template: '{time:yy}{counter}' });
  const advance = ['keyspace', 'advance', series.name, '--past', '2755'];
  expect(await cliError(node, ...advance)).toMatch('--as count or --as code');
  await node.cli(...advance, '--as', 'code');
  expect(await series.draw()).toBe('2756');
  await node.cli(...advance, '--as', 'count');
  expect(await series.draw()).toBe('272756');
});

test('a booking reference looks random, cannot collide, and decodes however it is spelled', async () => {
  const settings = { alphabet: 'crockford', scramble: true };
  const booking = await newSeries(node, { ...settings, template: '{counter:6}' });
  expect(await booking.draw()).toBe(booking.example);
  expect(booking.example).toMatch(/^[0-9A-HJKMNP-TV-Z]{6}$/);

  const short = await newSeries(node, { ...settings, template: '{counter:2}' });
  const ids = await Promise.all(Array.from({ length: 1_023 }, () => short.draw()));
  expect([repeatsIn(ids), await outcomeOf(short.draw())]).toEqual([0, 'KEYSPACE_EXHAUSTED']);
  expect(ids).not.toEqual(ids.toSorted());
  for (const [spoken, id] of [
    ['oz', '0Z'],
    ['Il', '11'],
  ])
    expect(await short.decode(spoken)).toEqual(await short.decode(id));
});

test("decode shows a code's date in the keyspace's zone", async () => {
  const series = await newSeries(node, { template: '{time:yyyyMMdd}-{counter}', zone: 'Europe/Berlin' });
  expect(await cliJson(node, 'decode', await series.draw(), '--keyspace', series.name)).toMatchObject({
    time: '2027-01-02T00:00:00.000+01:00',
    counter: '1',
  });
  expect((await series.decode('20260701-1')).time).toBe('2026-07-01T00:00:00.000+02:00');
});

test('decode takes a Mastodon ID, with no server', async () => {
  const layout = ['--layout', 'time:48,sequence:16', '--epoch', '1970-01-01', '--json'];
  expect(JSON.parse(await idmintOk(['decode', '101767036616676231', ...layout]))).toEqual({
    kind: 'snowflake',
    time: '2019-03-17T16:55:45.249Z',
    sequence: 37_767,
  });
});

test.each([
  [{ kind: 'snowflake', prefix: 'cus_', alphabet: 'base62' }, /^cus_[0-9A-Za-z]{11}$/],
  [{ kind: 'snowflake', layout: 'js-safe', prefix: 'n' }, /^n\d{16}$/],
  [{ kind: 'uuid', prefix: 'cus_', alphabet: 'base62' }, /^cus_[0-9A-Za-z]{22}$/],
  [{ kind: 'uuid', format: 'ulid' }, /^[0-7][0-9A-HJKMNP-TV-Z]{25}$/],
  [{ kind: 'uuid', format: 'typeid', prefix: 'user' }, /^user_[0-7][0-9a-hjkmnp-tv-z]{25}$/],
])('%j issues texts in time order, from flags as from gRPC', async (settings, shape) => {
  const series = await newSeries(node, settings);
  const ids = await series.drawOn(...Array(20));
  const flags = Object.entries(settings).flatMap(([key, value]) => [`--${key}`, value]);
  const { example } = await cliJson(node, 'keyspace', 'create', 'flagged', ...flags, '--dry-run');
  for (const id of [...ids, series.example, example]) expect(id).toMatch(shape);
  expect([...new Set(ids)].sort()).toEqual(ids);
  expect((await series.decode(ids[0])).time).toMatch(/^2027-01-02T12/);
});

test.each([
  [{ template: '{time:yy+1}-{counter}' }, '{fiscal-end:yy}'],
  [{ template: '{time:yyyy-1}{time:MM}-{counter}' }, '{fiscal-end:yy}'],
  [{ template: '{time:yyyy}-{counter}', reset: 'month' }, 'this would work: {time:yyyyMM}-{counter}'],
  [{ template: '{time:yyyy}-{counter}', yearStarts: '04-01' }, 'this would work: {fiscal:yyyy}-{counter}'],
  [{ template: '{scope}A{counter}', alphabet: 'hex', scoped: true }, 'this would work: {scope}-A{counter}'],
  [{ template: '{counter:2}', start: 100 }, "above the counter's last number"],
  [{ template: '{counter:2}', start: 5, scramble: true }, '--start cannot be combined'],
  [{ template: '{counter}{check}', alphabet: 'hex' }, 'only decimal digits'],
  [{ template: '{time:yy}{counter}', counter: 'old/key' }, 'never restarts'],
  [{ ...FISCAL, yearStarts: '02-29' }, 'a day of every year'],
  [{ kind: 'snowflake', layout: 'time:48,sequence:16' }, 'no worker field'],
])('%j is refused, in a preview too', async (settings, cause) => {
  for (const method of ['PreviewKeyspace', 'CreateKeyspace'] as const)
    await expect(node.admin.call(method, { spec: newSpec(settings) })).rejects.toThrow(cause);
});

// This test moves the clock, so it comes last.
test('when the clock reaches a new fiscal year, each counter goes on from the calls that were dated ahead', async () => {
  const template = '{fiscal:yy}/{counter}';
  const settings = { template, yearStarts: '04-01', dayStarts: '04:00', zone: 'Europe/Berlin', start: 5 };
  const all = await Promise.all(
    COUNTERS.map(([, kept, call]) => newSeries(node, { ...kept, ...settings }, call)),
  );
  const watch = await newSeries(node, { template: '{time:yyyy-MM-dd}T{time:HH}/{infix:1}{serial:1}' });
  async function goTo(hour: string) {
    setOffset(Date.parse(`${hour}:10Z`) - Date.now());
    const preview = () => node.admin.call('PreviewKeyspace', { spec: { ...watch.spec, name: 'now' } });
    await eventually(async () => (await preview()).example.startsWith(hour), { timeoutMs: 30_000 });
  }
  // Berlin is on summer time by then, so its four o'clock is two o'clock in UTC.
  await goTo('2027-04-01T01');
  for (const series of all) expect(await series.drawOn(undefined, '2027-04-01')).toEqual(['26/5', '27/1']);
  await goTo('2027-04-01T02');
  for (const series of all)
    expect(await series.drawOn(undefined, '2027-03-31', '2028-04-01')).toEqual(['27/2', '26/6', '28/1']);
});
