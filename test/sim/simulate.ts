import { Application } from './application';
import { Callers } from './callers';
import { Checker, type WrongClocks } from './checker';
import { Cluster, type Process } from './cluster';
import { Deletions } from './deletions';
import { Faults } from './faults';
import {
  canAdvance,
  chooseKeyspaces,
  counterCode,
  countsAlone,
  type Keyspace,
  LATECOMER,
  strictSequence,
} from './keyspaces';
import { Losses } from './losses';
import { Operator } from './operator';
import { SILENCE_LIMIT_MS } from './store-link';
import { Succession } from './succession';
import { TableCallers } from './tables/callers';
import { tableKeyspace } from './tables/keyspaces';
import { scheduleLeap } from './tables/leap';
import { World } from './world';

const LOAD_FROM_MS = 500;
const LOAD_UNTIL_MS = 20_000;
const BURSTS = 16;
/** From the end of the last fault until every node serves every keyspace. */
const RECOVERY_MS = 30_000;

export interface Result {
  readonly violation?: string;
  readonly counts: Record<string, number>;
  readonly digest: number;
}

export type Subject = 'marks' | 'tables' | 'successions' | 'deletions';

/**
 * Every third run is about scoped and gapless keyspaces. Every ninth is about one that continues another, and as many
 * are about keyspaces that are deleted.
 */
export const subjectOf = (seed: number): Subject =>
  seed % 3 === 0 ? 'tables' : seed % 9 === 4 ? 'successions' : seed % 9 === 7 ? 'deletions' : 'marks';

/** In every fourth run the store also loses writes. */
export const hasLosses = (seed: number) => seed % 4 === 1;

/** One run: load under faults, then calm, in which all must serve again. The seed decides everything. */
export async function simulate(seed: number, trace?: (line: string) => void): Promise<Result> {
  const run = new Run(new World(seed, trace), subjectOf(seed), hasLosses(seed));
  const { world, checker } = run;
  await world.run(run.play());
  return { violation: world.violation, counts: world.counts, digest: checker.digest };
}

class Run {
  readonly checker: Checker;
  private readonly keyspaces: Keyspace[];
  private readonly cluster: Cluster;
  private readonly callers: Callers;
  /** One run in eight has none. */
  private readonly faults?: Faults;

  private readonly operator?: Operator;
  private readonly tables?: TableCallers;
  private readonly succession?: Succession;
  private readonly deletions?: Deletions;
  private readonly specs: readonly Keyspace['spec'][];
  /** Whether the clocks leap so far that periods are closed. */
  private readonly leaps: boolean;

  constructor(
    readonly world: World,
    subject: Subject,
    withLosses: boolean,
  ) {
    const withTables = subject === 'tables';
    const { dice } = world;
    const faulty = withLosses || dice.chance(7 / 8);
    const clocks = faulty ? dice.pick<WrongClocks>(['none', 'none', 'nodes', 'store', 'both']) : 'none';
    this.leaps = withTables && clocks === 'both' && dice.chance(0.7);
    // Tables have one ordinary keyspace beside them, so that their writes share transactions with a mark's.
    if (this.leaps) this.keyspaces = [counterCode({ strict: dice.chance(0.8), spread: 2 })];
    else this.keyspaces = subject === 'marks' ? chooseKeyspaces(dice) : [strictSequence()];
    const names = withTables ? ['bills', 'tickets'].slice(0, dice.pick([1, 1, 1, 2])) : [];
    const tables = names.map((name) => tableKeyspace(dice, name, this.leaps || dice.chance(0.4)));
    this.checker = new Checker(world, [...this.keyspaces, LATECOMER], clocks, faulty);
    this.cluster = new Cluster(world, (process) => this.checker.observe(process));
    this.cluster.hasTables = subject !== 'marks';
    this.callers = new Callers(this.cluster, this.checker, this.keyspaces);
    if (withTables) this.tables = new TableCallers(this.cluster, this.callers, this.checker, tables, clocks);
    if (subject === 'successions') this.succession = new Succession(this.cluster, this.callers, this.checker);
    if (subject === 'deletions') this.deletions = new Deletions(this.cluster, this.callers, this.checker);
    const specs = [...this.keyspaces, ...tables].map(({ spec }) => spec);
    this.specs = this.succession ? [...specs, this.succession.old] : specs;
    // A margin relies on the clocks, and does not bring back a lost retirement or a lost delete.
    const allowsMargins = clocks === 'none' && subject !== 'successions' && subject !== 'deletions';
    if (withLosses) {
      this.cluster.losses = new Losses(this.cluster, allowsMargins);
      this.operator = new Operator(this.cluster, this.callers, this.cluster.losses);
    }
    if (faulty) this.faults = new Faults(this.cluster, this.callers, clocks);
    world.count(faulty ? 'runs with faults' : 'runs without faults');
    world.note?.('', `${faulty ? 'faults' : 'no faults'}; wrong clocks: ${clocks}`);
    for (const spec of this.specs) world.note?.('', `keyspace ${JSON.stringify(spec)}`);
  }

  async play() {
    const { world, cluster, faults, keyspaces } = this;
    const { dice } = world;
    await cluster.init(this.specs);
    if (this.leaps) scheduleLeap(cluster, dice.between(2_000, LOAD_UNTIL_MS / 2), this.specs);
    faults?.begin();
    for (let left = dice.pick([1, 2, 2, 3, 3, 3, 4]); left > 0; left--) {
      const machine = cluster.addMachine(`node-${dice.hex(2)}`, dice.pick([1, 1, 2]));
      if (this.tables) faults?.missetClock(machine);
      cluster.boot(machine);
    }
    this.scheduleLoad();
    await Promise.all([world.sleep(LOAD_UNTIL_MS + 100), this.operator && this.playLosses()]);
    faults?.end();
    // A link that went silent takes a while to be noticed.
    if (faults) await world.sleep(Math.max(faults.endMs - world.nowMs, SILENCE_LIMIT_MS));
    while (this.operator && !this.operator.isDone) await world.sleep(250);
    world.note?.('', 'calm');
    this.tables?.stop();
    await this.recover();
    if (!faults) for (const keyspace of keyspaces.filter(countsAlone)) this.checker.checkNoGaps(keyspace);
    for (const keyspace of keyspaces.filter(canAdvance)) await this.advance(keyspace);
  }

  /** Faults come within moments of the calls, so that they meet work in flight. */
  private scheduleLoad() {
    const { world, cluster, faults, tables, succession } = this;
    const { dice } = world;
    const application = new Application(cluster, this.checker, this.callers, this.keyspaces);
    const main = tables ?? succession ?? this.deletions;
    let restartedMs = 0;
    for (let i = 0; i < BURSTS; i++) {
      const atMs = dice.between(LOAD_FROM_MS, LOAD_UNTIL_MS);
      if (main) world.after(atMs, () => main.burst());
      if (i === 0 && succession) world.after(atMs * 0.75, () => succession.handOver());
      if (!main || dice.chance(this.leaps ? 0.6 : 0.15)) world.after(atMs, () => this.callers.burst());
      for (let left = main ? 0 : dice.pick([0, 0, 1, 3]); left > 0; left--)
        world.after(atMs + dice.scale(1, 40), () => application.sendMessage());
      if (!dice.chance(0.6)) continue;
      world.after(atMs + dice.between(-20, 60), () => {
        if (faults) return faults.strike();
        // A rolling restart is no fault.
        if (cluster.ready().length < cluster.machines.length || world.nowMs < restartedMs + 2_000) return;
        restartedMs = world.nowMs;
        cluster.stop(dice.pick(cluster.ready()), dice.between(300, 1_000));
      });
    }
  }

  /** One or two losses under load. Some runs have a later one too, long after a node has left for good. */
  private async playLosses() {
    const { world, cluster, operator, faults } = this;
    const { dice } = world;
    const burst = () => (this.tables ?? this.succession ?? this.deletions ?? this.callers).burst();
    const lose = async (atMs: number) => {
      await world.sleep(atMs - world.nowMs - 100);
      for (const delayMs of [0, 60, 90, 400, 2_000, 5_000]) world.after(delayMs, burst);
      await world.sleep(100);
      cluster.losses.strike();
      for (let left = dice.pick([1, 1, 2]); left > 0; left--) operator.repair();
      world.after(dice.scale(100, 5_000), () => faults.strike());
    };
    world.after(dice.between(LOAD_FROM_MS, LOAD_UNTIL_MS / 2), () => operator.takeBackup());
    const leaves = cluster.losses.allowsMargins && cluster.machines.length > 1 && dice.chance(0.4);
    if (leaves)
      world.after(dice.between(3_000, LOAD_UNTIL_MS / 2), () => cluster.remove(dice.pick(cluster.machines)));
    if (!leaves || dice.chance(0.3)) await lose(dice.between(2_000, LOAD_UNTIL_MS));
    if (leaves || dice.chance(0.3))
      await lose(leaves ? dice.between(25_000, 45_000) : world.nowMs + dice.scale(200, 10_000));
    await world.sleep(5_100);
  }

  private async recover() {
    const { world, cluster } = this;
    let awaited = 'every node to start';
    let recovered = false;
    world.after(RECOVERY_MS, () => recovered || world.fail(`stall: still waiting for ${awaited}`));
    while (cluster.ready().length < cluster.machines.length) await world.sleep(250);
    for (const process of cluster.ready()) {
      for (const keyspace of this.keyspaces) {
        awaited = `${process.host.label} to serve ${keyspace.spec.name}`;
        while (!(await this.serves(process, keyspace))) await world.sleep(1_000);
      }
      for (const [series] of this.tables?.series ?? []) {
        awaited = `${process.host.label} to serve ${series.name}`;
        while (await this.tables.draw(process, series)) await world.sleep(1_000);
      }
    }
    awaited = 'every node to write its journal';
    while (cluster.ready().some(({ node }) => node.fence.journal.failure)) await world.sleep(250);
    awaited = 'every node to know all the others';
    const views = cluster.ready().map(({ node }) => node.membership);
    while (!views.every((view) => views.every(({ isSelf }) => view.processes().some(isSelf))))
      await world.sleep(250);
    awaited = 'every call to end';
    while (cluster.ready().some(({ calls }) => calls > 0)) await world.sleep(250);
    awaited = 'the last audit of the tables';
    await this.tables?.finish();
    awaited = 'the heir to serve';
    await this.succession?.finish();
    awaited = 'the keyspaces that were made again to serve';
    await this.deletions?.finish();
    recovered = true;
  }

  private async serves(process: Process, keyspace: Keyspace) {
    const refusal = await this.callers.draw(process, keyspace, 1);
    return !refusal || refusal.code === 'OUT_OF_RANGE';
  }

  /** By now each node that does not answer is truly stopped. */
  private async advance(keyspace: Keyspace) {
    const { world, cluster, callers } = this;
    await callers.advance(world.dice.pick(cluster.ready()), keyspace, true);
    await Promise.all(cluster.ready().map((process) => callers.draw(process, keyspace, 1)));
  }
}
