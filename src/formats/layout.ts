import { IdmintError, invalidDefinition, quote } from '../base/errors';
import { END_OF_TIME_MS } from '../base/limits';
import type { DecodedId } from './decoded';
import { parseTime } from './parse-time';
import type { TickFormat } from './tick-format';
import { evenTimeline, type Timeline } from './timeline';

const FIELDS = ['time', 'datacenter', 'worker', 'sequence'] as const;
type Field = (typeof FIELDS)[number];

const DEFAULT_EPOCH_MS = Date.UTC(2026, 0);
const TWITTER_FIELDS = 'time:41,datacenter:5,worker:5,sequence:12';
const NAMED = new Map([
  ['snowflake', { fields: 'time:41,worker:10,sequence:12', tickMs: 1, epochMs: DEFAULT_EPOCH_MS }],
  ['js-safe', { fields: 'time:32,worker:5,sequence:16', tickMs: 1000, epochMs: DEFAULT_EPOCH_MS }],
  ['twitter', { fields: TWITTER_FIELDS, tickMs: 1, epochMs: 1_288_834_974_657 }],
  ['discord', { fields: TWITTER_FIELDS, tickMs: 1, epochMs: 1_420_070_400_000 }],
  ['sonyflake', { fields: 'time:39,sequence:8,worker:16', tickMs: 10, epochMs: 1_409_529_600_000 }],
]);
export const LAYOUT_NAMES = [...NAMED.keys()];

const MAX_BITS = 63;
const MAX_SMALL_FIELD_BITS = 30;
const MAX_TICK_MS = 60_000;

export interface LayoutSettings {
  /** A name, or fields from high to low: `time:41,worker:10,sequence:12`. */
  readonly layout: string;
  readonly tick?: string;
  readonly epoch?: string;
}

/** Where the fields of a Snowflake ID lie. */
export class Layout {
  /** The layout's name or its fields, in the standard spelling. */
  readonly text: string;
  readonly epochMs: number;
  readonly timeline: Timeline;
  readonly lastTick: number;
  readonly maxId: bigint;
  private readonly bits: ReadonlyMap<Field, number>;
  private readonly shifts: Record<Field, bigint> = { time: 0n, datacenter: 0n, worker: 0n, sequence: 0n };

  constructor(settings: LayoutSettings) {
    const { text, fields, timeline } = parseLayout(settings);
    this.bits = checkFields(text, fields);
    this.text = text;
    let width = 0;
    for (const [field, bits] of [...this.bits].reverse()) {
      this.shifts[field] = BigInt(width);
      width += bits;
    }
    if (width > MAX_BITS)
      throw invalidDefinition(
        `the layout has ${width} bits, and a positive 64-bit ID has room for ${MAX_BITS}`,
      );
    this.maxId = (1n << BigInt(width)) - 1n;
    this.epochMs = timeline.startMs(0);
    this.timeline = timeline;
    this.lastTick = Math.min(this.sizeOf('time') - 1, this.timeline.tickAt(END_OF_TIME_MS) - 1);
  }

  /** @param workers `FIRST-LAST`; the last one is the fallback counter's */
  format(datacenter: number | undefined, workers: string | undefined): TickFormat {
    const { shifts, timeline, lastTick } = this;
    const datacenters = this.sizeOf('datacenter');
    if (!this.bits.has('datacenter')) {
      if (datacenter !== undefined)
        throw invalidDefinition(`the layout ${quote(this.text)} has no datacenter field`);
    } else if (datacenter === undefined || datacenter >= datacenters) {
      throw invalidDefinition(
        `the layout ${quote(this.text)} needs --datacenter from 0 to ${datacenters - 1}, different in each cluster`,
      );
    }
    const [firstWorker, fallbackWorker] = parseWorkers(workers, this.sizeOf('worker'));
    const fixed = BigInt(datacenter ?? 0) << shifts.datacenter;
    const fields = [...this.bits].map(([field, bits]) => `${field[0]}${bits}`).join('');
    return {
      key: `${fields}-${timeline.tickMs}ms-${this.epochMs}${datacenter === undefined ? '' : `-dc${datacenter}`}`,
      timeline,
      lastTick,
      firstWorker,
      fallbackWorker,
      sequences: this.sizeOf('sequence'),
      step: 1n << shifts.sequence,
      scattered: true,
      compose: (tick, worker, sequence) =>
        (BigInt(tick) << shifts.time) |
        (BigInt(worker) << shifts.worker) |
        (BigInt(sequence) << shifts.sequence) |
        fixed,
    };
  }

  decode(id: bigint, fallbackWorker: number): DecodedId {
    const read = (field: Field): number =>
      Number(BigInt.asUintN(this.bits.get(field) ?? 0, id >> this.shifts[field]));
    if (id > this.maxId || read('time') > this.lastTick) {
      throw new IdmintError('INVALID_ID', `${id} is too large for the layout ${quote(this.text)}`);
    }
    return {
      kind: 'snowflake',
      time: new Date(this.timeline.startMs(read('time'))).toISOString(),
      ...(this.bits.has('datacenter') && { datacenter: read('datacenter') }),
      worker: read('worker'),
      sequence: read('sequence'),
      fallback: read('worker') === fallbackWorker,
    };
  }

  private sizeOf(field: Field): number {
    return 2 ** (this.bits.get(field) ?? 0);
  }
}

const notALayout = (text: string): IdmintError =>
  invalidDefinition(
    `${quote(text)} is not a layout; use ${LAYOUT_NAMES.join(', ')}, or fields from high to low such as time:41,datacenter:3,worker:7,sequence:12`,
  );

/** @param preferred more named layouts, which take priority over idmint's own */
export function parseLayout(
  { layout, tick, epoch }: LayoutSettings,
  preferred?: typeof NAMED,
): { text: string; fields: [name: string, bits: number][]; timeline: Timeline } {
  const text = layout
    .toLowerCase()
    .split(/([,:])/)
    .map((word) => word.trim())
    .join('');
  const base = preferred?.get(text) ??
    NAMED.get(text) ?? { fields: text, tickMs: 1, epochMs: DEFAULT_EPOCH_MS };
  const fields = base.fields.split(',').map((part): [string, number] => {
    const [, name, digits] = /^([a-z][a-z_-]*):([1-9]\d?)$/.exec(part) ?? [];
    if (name === undefined || name === 'kind' || name === 'fallback') throw notALayout(text);
    return [name, Number(digits)];
  });
  const repeated = fields.find(([name], i) => fields.findIndex(([other]) => other === name) !== i);
  if (repeated) throw invalidDefinition(`the layout has two ${repeated[0]} fields`);
  const epochMs = epoch === undefined ? base.epochMs : parseTime(epoch);
  return {
    text,
    fields,
    timeline: evenTimeline(epochMs, tick === undefined ? base.tickMs : parseTickMs(tick)),
  };
}

function checkFields(text: string, parsed: readonly (readonly [string, number])[]): Map<Field, number> {
  const fields = new Map<Field, number>();
  for (const [name, bits] of parsed) {
    const field = FIELDS.find((known) => known === name);
    if (!field) throw notALayout(text);
    if (field !== 'time' && bits > MAX_SMALL_FIELD_BITS)
      throw invalidDefinition(`the ${field} field may have ${MAX_SMALL_FIELD_BITS} bits at most`);
    fields.set(field, bits);
  }
  const missing = FIELDS.find((field) => field !== 'datacenter' && !fields.has(field));
  if (missing) throw invalidDefinition(`the layout has no ${missing} field`);
  return fields;
}

function parseTickMs(text: string): number {
  const [, amount, unit] = /^(\d{1,5})\s*(ms|s)$/i.exec(text) ?? [];
  const tickMs = Number(amount) * (unit?.length === 1 ? 1000 : 1);
  if (!(tickMs >= 1 && tickMs <= MAX_TICK_MS))
    throw invalidDefinition(`${quote(text)} is not a tick from 1ms to 60s`);
  return tickMs;
}

function parseWorkers(text: string | undefined, size: number): [number, number] {
  if (text === undefined) return [0, size - 1];
  const [first = 0, last = 0] = /^(\d{1,10})-(\d{1,10})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (first >= last || last >= size) {
    throw invalidDefinition(
      `workers must be FIRST-LAST, at least two worker IDs within 0-${size - 1}, not ${quote(text)}`,
    );
  }
  return [first, last];
}
