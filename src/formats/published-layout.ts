import { IdmintError, invalidDefinition, quote } from '../base/errors';
import { END_OF_TIME_MS } from '../base/limits';
import { type LayoutSettings, parseLayout } from './layout';
import type { Timeline } from './timeline';

/** Layouts as their owners publish them. idmint can only decode these: they are too wide, or lack a field. */
const PUBLISHED = new Map([
  ['discord', { fields: 'time:42,datacenter:5,worker:5,sequence:12', tickMs: 1, epochMs: 1_420_070_400_000 }],
  ['mastodon', { fields: 'time:48,sequence:16', tickMs: 1, epochMs: 0 }],
  ['instagram', { fields: 'time:41,shard:13,sequence:10', tickMs: 1, epochMs: 1_314_220_021_721 }],
]);
export const PUBLISHED_NAMES = [...PUBLISHED.keys()];
const MAX_BITS = 64;
/** The names under which owners list bits that mean nothing. */
const UNUSED = ['sign', 'unused', 'reserved'];

/** The layout of somebody else's IDs, which only needs to be read. It has a time, and any other fields. */
export class PublishedLayout {
  private readonly text: string;
  private readonly timeline: Timeline;
  /** From high to low. */
  private readonly fields: { readonly name: string; readonly bits: number; readonly shift: bigint }[];
  private readonly width: number;

  constructor(settings: LayoutSettings) {
    const { text, fields, timeline } = parseLayout(settings, PUBLISHED);
    this.text = text;
    this.timeline = timeline;
    this.width = fields.reduce((sum, [, bits]) => sum + bits, 0);
    if (this.width > MAX_BITS)
      throw invalidDefinition(`the layout has ${this.width} bits, and an ID has ${MAX_BITS} at most`);
    let shift = this.width;
    this.fields = fields.map(([name, bits]) => {
      shift -= bits;
      return { name: name === 'timestamp' ? 'time' : name, bits, shift: BigInt(shift) };
    });
    if (!this.fields.some(({ name }) => name === 'time'))
      throw invalidDefinition('the layout has no time field');
    // The default epoch is idmint's own. It would be wrong for a layout that idmint cannot issue from.
    const names = fields.map(([name]) => name);
    const isOwn =
      this.width < MAX_BITS && ['time', 'worker', 'sequence'].every((name) => names.includes(name));
    if (!isOwn && text.includes(':') && settings.epoch === undefined)
      throw invalidDefinition('this layout needs its epoch, such as --epoch 1970-01-01 for Unix time');
  }

  /** A field that is too wide for a number is given in decimal. */
  decode(text: string): Record<string, string | number | boolean> {
    const id = /^\d{1,20}$/.test(text) ? BigInt(text) : 0n;
    if (id === 0n || id >> BigInt(MAX_BITS) > 0n)
      throw new IdmintError(
        'INVALID_ID',
        `${quote(text)} is not an ID from 1 to ${2n ** BigInt(MAX_BITS) - 1n}`,
      );
    const values = new Map(
      this.fields.map(({ name, bits, shift }) => [name, BigInt.asUintN(bits, id >> shift)]),
    );
    const timeMs = this.timeline.startMs(Number(values.get('time')));
    if (id >> BigInt(this.width) > 0n || timeMs > END_OF_TIME_MS)
      throw new IdmintError('INVALID_ID', `${id} is too large for the layout ${quote(this.text)}`);
    const others = [...values].filter(
      ([name, value]) => name !== 'time' && !(UNUSED.includes(name) && value === 0n),
    );
    const worker = this.fields.find(({ name }) => name === 'worker');
    return {
      kind: 'snowflake',
      time: new Date(timeMs).toISOString(),
      ...Object.fromEntries(
        others.map(([name, value]) => [name, value > Number.MAX_SAFE_INTEGER ? `${value}` : Number(value)]),
      ),
      ...(worker && { fallback: values.get('worker') === 2n ** BigInt(worker.bits) - 1n }),
    };
  }

  /** The lowest and highest ID whose tick holds a moment from `fromMs` to `toMs`, both included. */
  bounds(fromMs: number, toMs: number): { lowest: bigint; highest: bigint } {
    const refuse = (why: string): IdmintError => new IdmintError('INVALID_REQUEST', why);
    const top = this.fields.find(({ name }) => !UNUSED.includes(name));
    if (top?.name !== 'time') throw refuse('IDs are not in time order, as time is not the highest field');
    if (fromMs > toMs) throw refuse('the span ends before it begins');
    const first = Math.max(0, this.timeline.tickAt(fromMs));
    const last = Math.min(2 ** top.bits - 1, this.timeline.tickAt(toMs));
    if (first > last)
      throw refuse(`the span lies outside the time that the layout ${quote(this.text)} covers`);
    return { lowest: BigInt(first) << top.shift, highest: (BigInt(last + 1) << top.shift) - 1n };
  }
}
