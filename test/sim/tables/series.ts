import { checkDate } from '../dates';
import type { World } from '../world';
import { placeOf, type TableKeyspace } from './keyspaces';

/** What a caller wants IDs for. It stays the same through all its attempts. */
export interface Request {
  readonly key: string | undefined;
  readonly count: number;
  readonly date: string | undefined;
  /** When its first attempt began. No receipt of it can be older. */
  readonly askedMs: number;
  /** The highest number of each day that was known to be used at that moment. */
  readonly floors: ReadonlyMap<number, number>;
  /** The last answer. */
  ids?: readonly number[];
}

/** All that callers have seen of one scope. It reports each broken promise to the world. */
export class Series {
  readonly requests = new Map<string, Request>();
  readonly holders = new Map<number, Request>();
  /** The numbers that an advance was asked to pass, whether or not it succeeded. */
  readonly pasts = new Set<number>();
  /** By day. Replaced and never changed, so that a call can keep the one it began with. */
  highest: ReadonlyMap<number, number> = new Map();

  /** @param mayForget whether something that was written at this time may have expired by now */
  constructor(
    private readonly world: World,
    readonly keyspace: TableKeyspace,
    readonly scope: string | undefined,
    readonly mayForget: (writtenMs: number) => boolean,
  ) {}

  get name() {
    return `${this.keyspace.spec.name}${this.scope === undefined ? '' : ` "${this.scope}"`}`;
  }

  fail(promise: string, detail: string) {
    this.world.fail(`${promise}: ${this.name} ${detail}`);
  }

  begin(count: number, keyed: boolean, date?: string): Request {
    // Other scopes use the same keys.
    const key = keyed ? `${this.requests.size % 2 ? 'k' : 'ключ'}${this.requests.size}` : undefined;
    const request = { key, count, date, askedMs: this.world.nowMs, floors: this.highest };
    if (keyed) this.requests.set(key, request);
    return request;
  }

  answer(request: Request, ids: readonly number[]) {
    const { key, count, floors, ids: before } = request;
    if (ids.length !== count || ids.some((id, i) => id !== ids[0] + i))
      return this.fail('wrong answer', `gave ${ids} to a call for ${count}`);
    checkDate(this.world, this.name, ids[0], request.date);
    if (before?.[0] === ids[0]) return this.world.count('keys: answered again');
    if (before && !this.mayForget(request.askedMs))
      return this.fail('key', `gave ${key} first ${before[0]} and then ${ids[0]}`);
    if (before) this.world.count('keys: used again after they expired');
    request.ids = ids;
    for (const id of ids) {
      if ((this.holders.get(id) ?? request) !== request) this.fail('duplicate', `gave ${id} twice`);
      this.holders.set(id, request);
    }
    const { day, number } = placeOf(this.keyspace, ids[0]);
    if (number <= (floors.get(day) ?? 0))
      this.fail('strict order', `gave ${number} after ${floors.get(day)}`);
    this.reach(ids.at(-1));
    this.world.count(`IDs: ${this.keyspace.kind}`, count);
  }

  /** Returns what to call with the answer of `current`. One that is too high shows when a later call gets less. */
  beginCurrent() {
    const floors = this.highest;
    return (id: number | undefined) => {
      // Without an ID, the answer does not say which day it is about.
      if (id === undefined && this.keyspace.daily) return;
      const { day, number } = placeOf(this.keyspace, id ?? 0);
      if (number < (floors.get(day) ?? 0)) this.fail('current', `is at ${floors.get(day)}, not ${number}`);
      this.reach(id ?? 0);
    };
  }

  /** Every call that begins from now on must get higher IDs. */
  reach(id: number) {
    const { day, number } = placeOf(this.keyspace, id);
    if (number > (this.highest.get(day) ?? 0)) this.highest = new Map(this.highest).set(day, number);
  }

  /** For a run without faults, in which only an advance leaves numbers out. */
  checkNoGaps() {
    for (const id of this.holders.keys()) {
      const { number } = placeOf(this.keyspace, id);
      if (number > 1 && !this.holders.has(id - 1) && !this.pasts.has(number - 1))
        this.fail('gap', `left out the ID before ${id}`);
    }
  }
}
