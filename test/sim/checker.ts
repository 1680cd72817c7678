import { type Batch, BatchCursor } from '../../dist/base/batch';
import type { Process } from './cluster';
import { checkDate } from './dates';
import { countsAlone, type Keyspace } from './keyspaces';
import { START_MS, type World } from './world';

/** The promised bounds, stated apart from the constants that keep them. */
const AHEAD_MS = 1_000;
const FALLBACK_WINDOW_MS = 1_000;
const TRUSTED_SKEW_MS = 10_000;

/** Whose clocks are stepped in a run. */
export type WrongClocks = 'none' | 'nodes' | 'store' | 'both';

/** Holds that a call which begins after another has returned gets higher IDs. */
class Order {
  /** By run. Replaced and never changed, so that a call can keep the one it began with. */
  private highest: ReadonlyMap<number, number> = new Map();

  constructor(
    private readonly keyspace: Keyspace,
    private readonly broken: (detail: string) => void,
  ) {}

  /** Returns what to call with the IDs. */
  begin() {
    const before = this.highest;
    return (ids: readonly number[]) => {
      const reached = new Map<number, number>();
      for (const id of ids) {
        const run = this.keyspace.read(id)?.run;
        if (run === undefined) continue;
        const floor = reached.get(run) ?? before.get(run) ?? 0;
        if (id <= floor) this.broken(`${id} after ${floor}`);
        reached.set(run, id);
      }
      const highest = new Map(this.highest);
      for (const [run, id] of reached) highest.set(run, Math.max(id, highest.get(run) ?? 0));
      this.highest = highest;
    };
  }
}

/** Sees every ID, where it is issued and where it arrives, and reports each broken promise to the world. */
export class Checker {
  /** Changes with any ID, and with the moment at which it arrived. */
  digest = 0;
  private readonly seen = new Map<string, Set<number>>();
  private readonly orders = new Map<Keyspace, Order>();
  private readonly advancedPast = new Map<Keyspace, number>();

  constructor(
    private readonly world: World,
    private readonly keyspaces: readonly Keyspace[],
    private readonly wrongClocks: WrongClocks,
    faulty: boolean,
  ) {
    for (const keyspace of keyspaces) {
      const { name, strict } = keyspace.spec;
      this.seen.set(keyspace.space ?? name, new Set());
      const broken = (detail: string) =>
        world.fail(`${strict ? 'strict order' : 'order'}: ${name} gave ${detail}`);
      if (strict || (!faulty && countsAlone(keyspace)))
        this.orders.set(keyspace, new Order(keyspace, broken));
    }
  }

  idsOf(keyspace: Keyspace) {
    return this.seen.get(keyspace.space ?? keyspace.spec.name);
  }

  /** A caller's call begins. Returns what to call with its answer. */
  begin(keyspace: Keyspace, count: number, date?: string) {
    const { world } = this;
    const { name } = keyspace.spec;
    const seen = this.idsOf(keyspace);
    const checkOrder = this.orders.get(keyspace)?.begin();
    const past = this.advancedPast.get(keyspace) ?? 0;
    return (batch: Batch) => {
      const ids = numbersOf(batch);
      if (ids.length !== count) world.fail(`wrong answer: ${name} gave ${ids.length} IDs, not ${count}`);
      for (const id of ids) {
        if (seen.has(id)) world.fail(`duplicate: ${name} gave ${id} twice`);
        if (id <= past) world.fail(`advance: ${name} gave ${id} after an advance past ${past}`);
        checkDate(world, name, id, date);
        seen.add(id);
        this.record(id);
      }
      checkOrder?.(ids);
      world.count(`IDs: ${keyspace.kind}`, count);
      return ids;
    };
  }

  record(id: number) {
    this.digest = (Math.imul(this.digest, 31) + (id % 2 ** 31) + this.world.nowMs) | 0;
  }

  advanced(keyspace: Keyspace, past: number) {
    this.advancedPast.set(keyspace, Math.max(past, this.advancedPast.get(keyspace) ?? 0));
  }

  /** Listens in where a process issues IDs itself, for its own callers or for a node that forwards. */
  observe(process: Process) {
    const { registry } = process.node;
    const open = registry.open.bind(registry);
    registry.open = (definition) => {
      const known = registry.keyspaces.has(definition.settings.name);
      const opened = open(definition);
      const keyspace = this.keyspaces.find(({ spec }) => spec.name === definition.settings.name);
      if (known || !keyspace) return opened;
      const take = opened.take.bind(opened);
      const begin = this.issuing(process, keyspace);
      opened.take = (...request) => {
        const check = begin(request[2].date !== undefined);
        const batch = take(...request);
        return batch instanceof Promise ? batch.then(check) : check(batch);
      };
      return opened;
    };
  }

  /** For a run without faults: each counter's IDs are its first ones, with none left out. */
  checkNoGaps(keyspace: Keyspace) {
    const { name } = keyspace.spec;
    const counts = new Map<number, number>();
    for (const id of Float64Array.from(this.idsOf(keyspace)).sort()) {
      const { run, index } = keyspace.read(id);
      const expected = counts.get(run) ?? 0;
      if (index !== expected)
        return this.world.fail(`gap: ${name} left out the ${index - expected} IDs before ${id}`);
      counts.set(run, expected + 1);
    }
  }

  private issuing({ host, node }: Process, keyspace: Keyspace) {
    const { world } = this;
    const { name, scramble } = keyspace.spec;
    const broken = (detail: string) => world.fail(`falling IDs: ${host.label} issued ${name} ${detail}`);
    let order = new Order(keyspace, broken);
    let offsetMs = 0;
    return (dated: boolean) => {
      const before = offsetMs;
      offsetMs = node.time.nowMs() - host.monotonicMs();
      const beganAtMs = offsetMs;
      // A node corrects a time that was ahead, and its timestamps follow.
      if (offsetMs < before && !keyspace.counts) order = new Order(keyspace, broken);
      const checkOrder = scramble ? undefined : order.begin();
      return (batch: Batch) => {
        const ids = numbersOf(batch);
        for (const id of ids) this.checkId(keyspace, id, dated);
        const corrected = !keyspace.counts && node.time.nowMs() - host.monotonicMs() < beganAtMs;
        if (!corrected) checkOrder?.(ids);
        return batch;
      };
    };
  }

  private checkId(keyspace: Keyspace, id: number, dated: boolean) {
    const { world, wrongClocks } = this;
    const reading = keyspace.read(id);
    if (!reading) return world.fail(`wrong answer: ${id} is no ID of ${keyspace.spec.name}`);
    const { timeMs, fallback } = reading;
    if (fallback) world.count('fallback IDs');
    // A node and a store that agree on a wrong time cannot know better.
    if (timeMs === undefined || dated || wrongClocks === 'both') return;
    const aheadMs = timeMs - START_MS - world.nowMs;
    const leaseMs = AHEAD_MS + (wrongClocks === 'nodes' ? TRUSTED_SKEW_MS : 0);
    const allowedMs = fallback === undefined ? 0 : fallback ? AHEAD_MS + FALLBACK_WINDOW_MS : leaseMs;
    if (aheadMs > allowedMs)
      world.fail(`future timestamp: ${keyspace.spec.name} ${id} is ${aheadMs} ms ahead`);
  }
}

function numbersOf(batch: Batch) {
  const ids: number[] = [];
  if (batch.shape === 'ranges') {
    for (const range of batch.ranges) {
      const [first, step] = [Number(range.first), Number(range.step)];
      for (let i = 0; i < range.count; i++) ids.push(first + i * step);
    }
  } else {
    for (const cursor = new BatchCursor(batch); cursor.left > 0; ) ids.push(Number(cursor.nextText()));
  }
  return ids;
}
