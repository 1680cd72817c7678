import type { Callers } from './callers';
import type { WrongClocks } from './checker';
import { type Cluster, type Machine, MESSAGE_FAULTS, type Process } from './cluster';
import { DataDirectory } from './disk';
import { SESSION_TIMEOUT_MS } from './store-link';

const YEAR_MS = 365 * 86_400_000;
const MAX_FAULT_MS = 15_000;
/** Clocks that agree on a wrong time spend the ticks up to it, and recovery has to wait that long. */
const MAX_AGREED_ERROR_MS = 20_000;
const MAX_MACHINES = 5;

/** What goes wrong in one run. Each run has a few kinds only, which finds more than all kinds at once. */
export class Faults {
  /** When the last of those so far is over. */
  endMs = 0;
  private readonly chosen: string[];

  private readonly kinds: Record<string, (process: Process, durationMs: number) => void> = {
    crash: (process, durationMs) => this.cluster.kill(process, durationMs / 4),
    'crash that loses the disk': (process, durationMs) => {
      this.cluster.kill(process, durationMs / 4);
      process.machine.disk = new DataDirectory(this.cluster.world);
      this.cluster.losses?.hurtJournal();
    },
    'loss of power': (process, durationMs) => {
      this.cluster.kill(process, durationMs / 4);
      process.machine.disk.losePower();
      this.cluster.losses?.hurtJournal();
    },
    'full disk': ({ machine }, durationMs) => {
      machine.disk.fullUntilMs = this.cluster.world.nowMs + durationMs;
    },
    'clean restart': (process, durationMs) => this.restart(process, durationMs / 4),
    pause: (process, durationMs) => this.pause(process, durationMs, false),
    suspend: (process, durationMs) => this.pause(process, durationMs, true),
    'cut off from the store': ({ store }, durationMs) => store.cut(durationMs),
    'cut off from the nodes': (process, durationMs) => this.isolate(process, durationMs),
    'cut off from all': (process, durationMs) => {
      process.store.cut(durationMs);
      this.isolate(process, durationMs);
    },
    'store outage': (_, durationMs) => {
      for (const { process } of this.cluster.machines) process?.store.cut(durationMs);
    },
    freeze: (_, durationMs) => {
      const { cluster } = this;
      cluster.freeze('a node says so');
      cluster.world.after(durationMs, () => cluster.freeze());
    },
    'session expiry': ({ store }) => store.expireNow(),
    'stale reads': ({ store }, durationMs) => store.lag(durationMs),
    'second node of one name': ({ machine }) => {
      const { cluster } = this;
      if (cluster.machines.length < MAX_MACHINES) cluster.boot(cluster.addMachine(machine.name, 1));
    },
    'admin call': (process) => process.host.deliver(0, () => this.callers.meddle(process)),
    "step of a node's clock": (process) => {
      process.machine.clockErrorMs = this.clockErrorMs();
      // A running process ignores most steps; the next one starts from the wrong time.
      if (this.cluster.world.dice.chance(0.5)) this.cluster.kill(process, 100);
    },
    "step of the store's clock": () => {
      this.cluster.storeClockErrorMs = this.clockErrorMs();
    },
  };

  constructor(
    private readonly cluster: Cluster,
    private readonly callers: Callers,
    private readonly wrongClocks: WrongClocks,
  ) {
    const { dice } = cluster.world;
    // A thaw by hand would undo a real freeze.
    const unfit = cluster.losses
      ? ['freeze', ...(cluster.losses.allowsMargins ? [] : ['crash that loses the disk', 'loss of power'])]
      : [];
    const others = Object.keys(this.kinds).filter((kind) => !kind.endsWith('clock') && !unfit.includes(kind));
    this.chosen = [dice.pick(others), ...others.filter(() => dice.chance(0.25))];
    for (const kind of ['clean restart', 'admin call']) if (dice.chance(0.3)) this.chosen.push(kind);
    if (wrongClocks === 'nodes' || wrongClocks === 'both') this.chosen.push("step of a node's clock");
    if (wrongClocks === 'store' || wrongClocks === 'both') this.chosen.push("step of the store's clock");
  }

  /** Before any node starts. */
  begin() {
    const { cluster } = this;
    const { world } = cluster;
    const { dice } = world;
    this.callers.faulty = true;
    for (const fault of MESSAGE_FAULTS) if (dice.chance(0.4)) cluster.odds[fault] = dice.scale(5, 50) / 1000;
    if (dice.chance(0.3)) {
      world.fault('version wrap', 'store');
      cluster.ensemble.age(() => dice.pick([-2, -2, -2, 2 ** 31 - 1]) - dice.between(0, 8));
    }
  }

  /** Before a machine's first start. Nodes notice a step only after seconds, which is late for a short `remember`. */
  missetClock(machine: Machine) {
    const { cluster, wrongClocks } = this;
    if (wrongClocks === 'store') cluster.storeClockErrorMs = this.clockErrorMs();
    else if (wrongClocks === 'nodes') machine.clockErrorMs = this.clockErrorMs();
  }

  strike() {
    const { world } = this.cluster;
    const { dice } = world;
    const { process } = dice.pick(this.cluster.machines);
    const kind = dice.pick(this.chosen);
    const durationMs = dice.scale(100, MAX_FAULT_MS);
    if (!process?.node || !process.host.running) return;
    if (!process.ready && (kind === 'clean restart' || kind === 'admin call')) return;
    world.fault(kind, process.host.label, `(${durationMs} ms)`);
    this.endMs = Math.max(this.endMs, world.nowMs + durationMs);
    this.kinds[kind](process, durationMs);
  }

  /** Those under way run their course. */
  end() {
    const { cluster } = this;
    cluster.odds = {};
    cluster.storeClockErrorMs = 0;
    for (const machine of cluster.machines) machine.clockErrorMs = 0;
  }

  private restart(process: Process, downMs: number) {
    const { cluster } = this;
    cluster.stop(process, downMs).catch((error) => cluster.world.fail(`crash: a stop failed: ${error}`));
  }

  private pause({ host, store }: Process, durationMs: number, suspended: boolean) {
    this.cluster.losses?.silenced.add(host);
    host.pause(durationMs, suspended);
    if (suspended) this.cluster.suspendedMs += durationMs;
    if (durationMs > SESSION_TIMEOUT_MS)
      this.cluster.world.after(SESSION_TIMEOUT_MS, () => store.expireNow());
  }

  private isolate({ machine }: Process, durationMs: number) {
    this.cluster.losses?.silenced.add(machine);
    machine.isolatedUntilMs = this.cluster.world.nowMs + durationMs;
  }

  private clockErrorMs() {
    const { world } = this.cluster;
    const { dice } = world;
    const far = this.wrongClocks !== 'both' && dice.chance(0.4);
    const sizeMs = far ? dice.scale(10_000, 20 * YEAR_MS) : dice.between(0, MAX_AGREED_ERROR_MS);
    const errorMs = dice.pick([-1, -1, 0, 1, 1]) * sizeMs;
    world.note?.('', `that clock is now off by ${errorMs} ms`);
    return errorMs;
  }
}
