import type { Range } from '../../dist/base/batch';
import { IdLog } from './id-log';

export type Route = 'client' | 'stubs';
export type Answer = { ids: readonly (bigint | string)[] } | { ranges: readonly Range[] };

const EXAMPLES = 5;
/** In the log, a scope's number stands above this many bits of its IDs. */
const SCOPE_SHIFT = 40n;

const named = (id: bigint, scope: number | bigint) => (scope ? `${id} in scope ${scope}` : `${id}`);

/** Checks all that one keyspace gives out, and times its stalls. */
export class Audit {
  readonly log = new IdLog();
  inRanges = 0;
  readonly longestStallMs = { client: 0, stubs: 0 };
  private readonly servedMs: Partial<Record<Route, number>> = {};
  /** By scope. A keyspace without scopes has only the scope 0. */
  private readonly highest = new Map<number, bigint>();
  private readonly violations: string[] = [];

  constructor(
    readonly keyspace: string,
    private readonly strict: boolean,
  ) {}

  /** Makes a call for `count` IDs. Scopes are numbered from 1, and their answers must be lists of IDs. */
  async check(route: Route, count: number, call: () => Promise<Answer>, scope = 0) {
    const highestBefore = this.highest.get(scope) ?? 0n;
    const answer = await call();
    const nowMs = performance.now();
    const stallMs = nowMs - (this.servedMs[route] ?? nowMs);
    this.longestStallMs[route] = Math.max(this.longestStallMs[route], stallMs);
    this.servedMs[route] = nowMs;

    const countBefore = this.log.count;
    const ends = 'ids' in answer ? this.addIds(answer.ids, scope) : this.addRanges(answer.ranges);
    const given = this.log.count - countBefore;
    if (given !== count) this.note(`a call for ${count} IDs got ${given}`);
    for (const id of ends) {
      if (id <= 0n) this.note(`${id} is not above 0`);
      if (this.strict && id <= highestBefore)
        this.note(`${named(id, scope)} came out of order, after ${highestBefore}`);
      if (id > (this.highest.get(scope) ?? 0n)) this.highest.set(scope, id);
    }
  }

  /** The first few of each sort. */
  findings() {
    const repeats = [];
    for (const logged of this.log.repeats()) {
      const scope = this.highest.has(0) ? 0n : logged >> SCOPE_SHIFT;
      if (repeats.push(`${named(logged - (scope << SCOPE_SHIFT), scope)} was issued twice`) === EXAMPLES)
        break;
    }
    return [...repeats, ...this.violations].map((text) => `${this.keyspace}: ${text}`);
  }

  private addIds(given: readonly (bigint | string)[], scope: number) {
    // Equal codes have equal digits.
    const ids = given.map((id) => (typeof id === 'bigint' ? id : BigInt(id.replace(/^[A-Z]+/, ''))));
    this.log.addEach(scope ? ids.map((id) => id + (BigInt(scope) << SCOPE_SHIFT)) : ids);
    return ids;
  }

  private addRanges(ranges: readonly Range[]) {
    for (const range of ranges) {
      this.log.add(range);
      this.inRanges += range.count;
    }
    return ranges.flatMap(({ first, count, step }) => [first, first + BigInt(count - 1) * step]);
  }

  private note(violation: string) {
    if (this.violations.length < EXAMPLES) this.violations.push(violation);
  }
}
