import { DiscordSnowflake, TwitterSnowflake } from '@sapphire/snowflake';
import fc from 'fast-check';
import { LAYOUT_NAMES, Layout } from '../../../src/formats/layout';
import { parseTime } from '../../../src/formats/parse-time';
import { PublishedLayout } from '../../../src/formats/published-layout';
import { holds, mutated, unlessRefused } from '../seeded';

const iso = (unixMs) => new Date(unixMs).toISOString();

const published = ({ text, timeline, epochMs }) =>
  new PublishedLayout({ layout: text, tick: `${timeline.tickMs}ms`, epoch: iso(epochMs) });

const customFields = fc
  .record({
    time: fc.integer({ min: 1, max: 60 }),
    datacenter: fc.nat(8),
    worker: fc.integer({ min: 1, max: 30 }),
    sequence: fc.integer({ min: 1, max: 30 }),
  })
  .map((widths) => Object.entries(widths).filter(([, bits]) => bits > 0))
  .filter((fields) => fields.reduce((sum, [, bits]) => sum + bits, 0) <= 63)
  .chain((fields) => fc.shuffledSubarray(fields, { minLength: fields.length }))
  .map((fields) => fields.map((field) => field.join(':')).join());

const layouts = fc.oneof(
  fc.constantFrom(...LAYOUT_NAMES).map((layout) => new Layout({ layout })),
  fc
    .record({
      layout: customFields,
      tick: fc.integer({ min: 1, max: 60_000 }).map((ms) => `${ms}ms`),
      epoch: fc.integer({ min: 0, max: 2e12 }).map(iso),
    })
    .map((settings) => new Layout(settings)),
);

/** A layout, and values that fit its fields. */
const samples = layouts.chain((layout) => {
  const hasDatacenter = layout.decode(1n, 0).datacenter !== undefined;
  const format = layout.format(hasDatacenter ? 0 : undefined, undefined);
  const upTo = (max) => fc.oneof(fc.constantFrom(0, max), fc.integer({ min: 0, max }));
  return fc.record({
    layout: fc.constant(layout),
    datacenter: hasDatacenter ? upTo(1) : fc.constant(undefined),
    tick: upTo(format.lastTick),
    worker: upTo(format.fallbackWorker),
    sequence: upTo(format.sequences - 1),
  });
});

test.each([
  [{ layout: 'discord' }, 175928847299117063n, 1462015105796, { datacenter: 1, worker: 0, sequence: 7 }],
  [{ layout: 'twitter' }, 1541815603606036480n, 1656432460105, { datacenter: 11, worker: 26, sequence: 0 }],
  [{ layout: 'mastodon' }, 101767036616676231n, 1552841745249, { sequence: 37767 }],
  [{ layout: 'time:48,sequence:16', epoch: '0' }, 101767036616676231n, 1552841745249, { sequence: 37767 }],
  [{ layout: 'sonyflake' }, 133591991580950539n, 1489156632030, { sequence: 5, worker: 11 }],
  [
    { layout: 'time:29,worker:21,sequence:13', tick: '1s', epoch: '1474300800000' },
    180363646902239241n,
    1484799346000,
    { worker: 4, sequence: 9 },
  ],
])('a published ID of %j decodes right', (settings, id, unixMs, fields) => {
  expect(new PublishedLayout(settings).decode(`${id}`)).toEqual({
    kind: 'snowflake',
    time: iso(unixMs),
    ...('worker' in fields && { fallback: false }),
    ...fields,
  });
});

test('twitter and discord IDs decode as another library decodes them', () => {
  const peers = fc.constantFrom(['twitter', TwitterSnowflake], ['discord', DiscordSnowflake]);
  holds(
    fc.property(peers, fc.bigInt(1n, 2n ** 63n - 1n), ([layout, peer], id) => {
      const { timestamp, workerId, processId, increment } = peer.deconstruct(id);
      const expected = {
        time: iso(Number(timestamp)),
        datacenter: Number(workerId),
        worker: Number(processId),
        sequence: Number(increment),
      };
      expect(new Layout({ layout }).decode(id, 31)).toMatchObject(expected);
      expect(new PublishedLayout({ layout }).decode(`${id}`)).toMatchObject(expected);
    }),
  );
});

test('a published layout may have 64 bits, under any names', () => {
  const layout = new PublishedLayout({ layout: 'timestamp:42,region:4,machine:6,step:12', epoch: '0' });
  const small = (bits) => fc.nat(2 ** bits - 1);
  holds(
    fc.property(
      fc.integer({ min: 1, max: 2 ** 42 - 1 }),
      small(4),
      small(6),
      small(12),
      (ms, region, machine, step) => {
        const id = BigInt(ms) * 2n ** 22n + BigInt(region * 2 ** 18 + machine * 2 ** 12 + step);
        expect(layout.decode(`${id}`)).toEqual({ kind: 'snowflake', time: iso(ms), region, machine, step });
      },
    ),
  );
  expect(layout.decode(`${2n ** 64n - 1n}`).time).toBe(iso(2 ** 42 - 1));
  expect(() => layout.decode(`${2n ** 64n}`)).toThrow('is not an ID');
  expect(() => new PublishedLayout({ layout: 'time:49,sequence:16' })).toThrow('has 65 bits');
  expect(() => new PublishedLayout({ layout: 'worker:10,sequence:16' })).toThrow('no time field');
});

test('the highest js-safe ID is the highest that a JavaScript number holds exactly', () => {
  expect(new Layout({ layout: 'js-safe' }).maxId).toBe(BigInt(Number.MAX_SAFE_INTEGER));
});

test('every layout decodes back to the fields it was given, so no two share an ID', () => {
  holds(
    fc.property(samples, ({ layout, tick, ...fields }) => {
      const format = layout.format(fields.datacenter, undefined);
      const id = format.compose(tick, fields.worker, fields.sequence);
      expect(BigInt.asUintN(63, id)).toBe(id);
      expect(id).toBe(format.compose(tick, fields.worker, 0) + BigInt(fields.sequence) * format.step);
      expect(layout.decode(id, format.fallbackWorker)).toEqual({
        kind: 'snowflake',
        time: iso(layout.epochMs + tick * layout.timeline.tickMs),
        fallback: fields.worker === format.fallbackWorker,
        ...fields,
      });
    }),
    1_000,
  );
});

test('the bounds of a span hold exactly the IDs whose tick touches it', () => {
  const timeFirst = samples.filter(({ layout }) => !/,time/.test(layout.text));
  holds(
    fc.property(timeFirst, fc.nat(), ({ layout, datacenter, tick, worker, sequence }, offset) => {
      const format = layout.format(datacenter, undefined);
      const momentMs = layout.timeline.startMs(tick) + (offset % layout.timeline.tickMs);
      const { lowest, highest } = published(layout).bounds(momentMs, momentMs);
      const within = (id) => id >= lowest && id <= highest;
      const ids = [tick - 1, tick, tick + 1].map((each) => format.compose(each, worker, sequence));
      expect(ids.map(within)).toEqual([false, true, false]);
    }),
  );
});

test('a span is cut to the time that the layout covers, and refused outside it', () => {
  const layout = new PublishedLayout({ layout: 'snowflake' });
  expect(layout.bounds(0, Date.UTC(9000, 0))).toEqual({ lowest: 0n, highest: 2n ** 63n - 1n });
  expect(() => layout.bounds(0, Date.UTC(2026, 0) - 1)).toThrow('outside the time');
  expect(() => layout.bounds(2, 1)).toThrow('ends before it begins');
  expect(() => new PublishedLayout({ layout: 'worker:10,time:41,sequence:12' }).bounds(1, 2)).toThrow(
    'time order',
  );
});

test('a name and its fields spelled out share their worker IDs, and other datacenters do not', () => {
  const named = new Layout({ layout: ' Twitter ' });
  const spelled = new Layout({
    layout: 'TIME:41, datacenter: 5, worker:5, sequence:12',
    epoch: '1288834974657',
  });
  expect(spelled.format(3, undefined).key).toBe(named.format(3, undefined).key);
  expect(spelled.format(4, undefined).key).not.toBe(named.format(3, undefined).key);
});

test.each([
  [{ layout: 'time:42,worker:10,sequence:12' }, 'has 64 bits'],
  [{ layout: 'time:41,sequence:12' }, 'no worker field'],
  [{ layout: 'time:20,time:21,worker:10,sequence:12' }, 'two time fields'],
  [{ layout: 'time:20,worker:31,sequence:12' }, '30 bits at most'],
  [{ layout: 'time:4 1,worker:10,sequence:12' }, 'is not a layout'],
  [{ layout: 'snowflake', tick: '10' }, 'is not a tick'],
  [{ layout: 'snowflake', tick: '61s' }, 'is not a tick'],
])('%j is refused', (settings, cause) => {
  expect(() => new Layout(settings)).toThrow(cause);
});

test.each([
  ['twitter', undefined, undefined, 'needs --datacenter from 0 to 31'],
  ['twitter', 32, undefined, 'needs --datacenter from 0 to 31'],
  ['snowflake', 0, undefined, 'has no datacenter field'],
  ['snowflake', undefined, '5-5', 'at least two worker IDs'],
  ['snowflake', undefined, '0-1024', 'within 0-1023'],
])('%s with datacenter %s and workers %s is refused', (layout, datacenter, workers, cause) => {
  expect(() => new Layout({ layout }).format(datacenter, workers)).toThrow(cause);
});

test('a garbled layout is refused in one line, or has just the fields that it spells', () => {
  let accepted = 0;
  const pieces = [',', ':', ' ', '0', '9', '-', '.', 'time', 'worker:1,', '__proto__'];
  holds(
    fc.property(mutated(customFields, pieces), (text) => {
      const layout = unlessRefused(() => new Layout({ layout: text }));
      if (!layout) return;
      accepted++;
      const fields = text.split(',').map((field) => field.split(':').map((word) => word.trim()));
      const names = fields.map(([name]) => name.toLowerCase()).sort();
      const bits = fields.reduce((sum, [, width]) => sum + Number(width), 0);
      expect(names.join()).toMatch(/^(datacenter,)?sequence,time,worker$/);
      expect(bits).toBeLessThan(64);
      expect(layout.maxId).toBe(2n ** BigInt(bits) - 1n);
    }),
    3_000,
  );
  expect(accepted).toBeGreaterThan(300);
});

test.each([
  ['0', 0],
  ['1474300800000', 1474300800000],
  ['2026-01-01', 1767225600000],
  ['2026-01-01T08:00:00+08:00', 1767225600000],
  ['2026-01-01 08:00+0800', 1767225600000],
  ['2025-12-31t23:59:59.999z', 1767225599999],
])('%s is a time', (text, unixMs) => {
  expect(parseTime(text)).toBe(unixMs);
});

test.each([
  '',
  '1474300800',
  '20260101',
  '2026-01-01T08:00:00',
  '2026-02-30',
  '2026-13-01 00:00Z',
  '0012-01-01 00:00Z',
  '2026-01-01 00:00+99:99',
  '1969-12-31',
])('%j is not taken for a time', (text) => {
  expect(() => parseTime(text)).toThrow('is not a time since 1970');
});

test('a garbled time is refused in one line, or lies within a day of the date that it spells', () => {
  const times = fc.integer({ min: 0, max: 4e12 }).map((unixMs) => iso(unixMs).replace('T', ' '));
  holds(
    fc.property(mutated(times, ['0', '00', '9', '-', ':', 'T', '+01:00']), (text) => {
      const unixMs = unlessRefused(() => parseTime(text));
      if (unixMs === undefined) return;
      const [year, month, day] = text.slice(0, 10).split('-').map(Number);
      expect(Math.abs(unixMs - Date.UTC(year, month - 1, day, 12))).toBeLessThanOrEqual(36 * 3_600_000);
    }),
    3_000,
  );
});
