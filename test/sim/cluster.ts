import { creationOf } from '../../dist/cluster/catalogue-records';
import { layOut, newCluster, readStoreTime } from '../../dist/cluster/setup';
import { parseSpec } from '../../dist/formats/keyspace-spec';
import { DEFINITION_RULES, define } from '../../dist/kinds/definitions';
import { IdNode } from '../../dist/node/id-node';
import { PATHS } from '../../dist/store/paths';
import { DataDirectory } from './disk';
import { Ensemble } from './ensemble';
import { Host } from './host';
import type { Losses } from './losses';
import { Network } from './network';
import { StoreLink } from './store-link';
import { tinyTables } from './tables/parts';
import { START_MS, type World } from './world';

/** Faults that hit single messages. */
export const MESSAGE_FAULTS = [
  'slow message',
  'lost write',
  'late write',
  'lost reply',
  'missed watch',
] as const;
type MessageFault = (typeof MESSAGE_FAULTS)[number];

/** Eight points on the ring, which take one hash. */
const WEIGHT = 1 / 256;
const STOP_TIMEOUT_MS = 10_000;
const CLUSTER_ID = 'simulated';

/** What outlasts a process: an address, a wall clock and a data directory. */
export interface Machine {
  readonly address: string;
  readonly name: string;
  readonly workerIds: number;
  disk: DataDirectory;
  clockErrorMs: number;
  leapMs: number;
  /** From the other nodes; the store has links of its own. */
  isolatedUntilMs: number;
  process?: Process;
}

export class Process {
  node?: IdNode;
  /** From the end of its start to the beginning of its stop. */
  ready = false;
  /** Calls under way. */
  calls = 0;

  constructor(
    readonly machine: Machine,
    readonly host: Host,
    readonly store: StoreLink,
  ) {}

  serve<T>(call: Promise<T>) {
    this.calls++;
    return call.finally(() => this.calls--);
  }
}

/** Real nodes, started and stopped as `idmint serve` does it, on machines that are not real. */
export class Cluster {
  readonly machines: Machine[] = [];
  readonly ensemble = new Ensemble((path) => {
    for (const { process } of this.machines) process?.store.notify(path);
  });
  storeClockErrorMs = 0;
  /** How far the store's clock has been set forward for good. */
  leapMs = 0;
  /** For how long processes have been suspended, all together. */
  suspendedMs = 0;
  hasTables = false;
  wasFrozen = false;
  /** Set in the runs in which the store loses writes. */
  losses?: Losses;
  /** The chance of each, per message. */
  odds: Partial<Record<MessageFault, number>> = {};
  private boots = 0;
  private addresses = 0;

  /** @param assembled sees each node before it starts */
  constructor(
    readonly world: World,
    private readonly assembled: (process: Process) => void,
  ) {}

  storeMs() {
    return START_MS + this.world.nowMs + this.storeClockErrorMs + this.leapMs;
  }

  strikes(fault: MessageFault, { label }: Host) {
    const odds = this.odds[fault];
    if (!odds || !this.world.dice.chance(odds)) return false;
    this.world.fault(fault, label);
    return true;
  }

  latencyMs(host: Host) {
    const { dice } = this.world;
    return this.strikes('slow message', host) ? dice.scale(10, 1_900) : dice.between(1, 4);
  }

  /** The processes that callers would turn to, paused ones included. */
  ready() {
    return this.machines.map(({ process }) => process).filter((process) => process?.ready);
  }

  async init(specs: readonly object[]) {
    const { env } = new Host(this.world, 'init', { clockErrorMs: 0, leapMs: 0 });
    const store = this.ensemble.direct(() => this.storeMs());
    const definitions = specs.map((spec) => define(parseSpec(spec), START_MS, env.random));
    await layOut(
      store,
      CLUSTER_ID,
      newCluster(env.random),
      definitions.flatMap((each) => creationOf(DEFINITION_RULES, each)),
    );
    await readStoreTime(env, store);
  }

  /** Why the cluster's record says that issuing is frozen. */
  get frozen(): string | undefined {
    return JSON.parse(this.ensemble.read(PATHS.cluster(CLUSTER_ID))?.data ?? '{}').frozen;
  }

  /** Without a reason, it thaws the cluster. */
  freeze(frozen?: string) {
    const path = PATHS.cluster(CLUSTER_ID);
    const { data, version } = this.ensemble.read(path);
    this.wasFrozen = true;
    const changed = JSON.stringify({ ...JSON.parse(data), frozen });
    this.ensemble.commit([{ type: 'set', path, data: changed, version }], this.storeMs());
  }

  addMachine(name: string, workerIds: number) {
    const address = (10 + this.addresses++).toString(36);
    const { leapMs } = this;
    const machine = {
      address,
      name,
      workerIds,
      disk: new DataDirectory(this.world),
      clockErrorMs: 0,
      leapMs,
      isolatedUntilMs: 0,
    };
    this.machines.push(machine);
    return machine;
  }

  async boot(machine: Machine) {
    if (machine.process || !this.machines.includes(machine)) return;
    const { address, name, workerIds } = machine;
    const host = new Host(this.world, `${address}.${++this.boots}`, machine);
    const process = new Process(machine, host, new StoreLink(this, host));
    machine.process = process;
    this.world.count('processes');
    try {
      process.node = await IdNode.create({
        env: host.env,
        store: process.store,
        local: { store: machine.disk.records.direct(() => host.wallMs()), disk: machine.disk.open(host) },
        workerIds,
        tables: this.hasTables ? tinyTables(this.world) : undefined,
        logBytes: this.losses ? this.world.dice.scale(2_000, 200_000) : undefined,
        peers: () => new Network(this, machine, host),
      });
      this.assembled(process);
      await process.node.start({ name, address, weight: WEIGHT });
      process.ready = true;
    } catch (error) {
      const isExcused = this.losses?.happened && ['NOT_SET_UP', 'DAMAGED_STATE'].includes(error.reason);
      if (error.code !== 'UNAVAILABLE' && !isExcused)
        this.world.fail(`crash: ${host.label} could not start: ${error}`);
      this.kill(process, 500);
    }
  }

  /** The machine goes away for good, with its data directory. */
  remove(machine: Machine) {
    this.world.fault('machine gone for good', machine.address);
    this.machines.splice(this.machines.indexOf(machine), 1);
    this.losses?.hurtJournal();
    if (machine.process) this.kill(machine.process, 0);
  }

  /** A supervisor starts another after `downMs`. */
  kill(process: Process, downMs: number) {
    const { host, machine, store } = process;
    if (!host.alive) return;
    this.world.note?.(host.label, 'exits');
    host.alive = false;
    machine.process = undefined;
    store.drop();
    this.world.after(downMs, () => this.boot(machine));
  }

  async stop(process: Process, downMs: number) {
    const { host, node, store } = process;
    process.ready = false;
    host.after(STOP_TIMEOUT_MS, () => this.kill(process, downMs));
    await node.leave();
    const untilMs = host.monotonicMs() + STOP_TIMEOUT_MS * 0.3;
    while (process.calls > 0 && host.monotonicMs() < untilMs)
      await new Promise<void>((resolve) => host.after(50, resolve));
    await node.stop();
    await store.close();
    this.kill(process, downMs);
  }
}
