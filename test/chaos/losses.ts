import { rmSync } from 'node:fs';
import { readCluster } from '../../dist/marks/cluster-record';
import { isBeingRecovered } from '../../dist/recovery/rebuild';
import { CLI, idmint, QUICK_START } from '../support/nodes';
import { spawnTethered } from '../support/process';
import { delay, eventually } from '../support/wait';
import { drawsOf, heal } from './faults';
import type { Rig } from './rig';

const WIPED = 'ZooKeeper wiped';
const PUT_BACK = 'ZooKeeper put back from an older copy';
/** Every node writes at least once in this time, so each can tell by itself that the copy is old. */
const MIN_COPY_AGE_MS = 2_500;
const MAX_ATTEMPTS = 3;
/** Nodes have short sessions here, and a busy machine can cost them one. */
const LOST_CONNECTION = /connection to|ZooKeeper at /;
/** A node goes on with a recovery whose command was killed, and may finish it during the next. */
const OVERTAKEN = /the store changed meanwhile/;

/** The first node does the work of a recovery. */
const INTERRUPTIONS: Record<string, (rig: Rig, killCommand: () => void) => unknown> = {
  'the command killed': (_, killCommand) => killCommand(),
  'its node killed': ({ members }) => members[0].end('kill'),
  'another node killed': ({ members }) => members[2].end('kill'),
  'all of ZooKeeper killed': ({ zookeeper }) => zookeeper.kill(),
};

export interface Loss {
  name: string;
  /** Whether the copy is made just before, and not before the last loss. */
  recentCopy: boolean;
  /** These members get SIGKILL together with ZooKeeper. */
  killed: number[];
  interruption?: { name: string; afterMs: number };
}

/** Any eight in a row have each kind of loss with and without kills, and with and without an interruption. */
export function* lossSchedule(seed: string): Generator<Loss, never> {
  const { below } = drawsOf(`${seed} losses`);
  const names = Object.keys(INTERRUPTIONS);
  for (let turn = below(32); ; turn++) {
    const first = below(3);
    yield {
      name: turn & 1 ? PUT_BACK : WIPED,
      recentCopy: below(2) === 0,
      killed: turn & 2 ? [0, 1, 2].slice(below(3)).map((i) => (first + i) % 3) : [],
      interruption: turn & 4 ? { name: names[(turn + (turn >> 3)) % 4], afterMs: below(500) } : undefined,
    };
  }
}

export const nameOf = ({ name, killed }: Loss) => (killed.length > 0 ? `${name}, with nodes killed` : name);

/** Takes ZooKeeper's data away, and does what an operator would do then. */
export class Losses {
  /** How long each `idmint recover` took that ran to its end. */
  readonly recoveriesMs: number[] = [];
  /** The interruptions that left a recovery unfinished. The others came too late. */
  readonly interruptions: string[] = [];
  /** The errors after which the command was run again, other than by an interruption. */
  readonly retries: string[] = [];
  private copy?: string[];

  constructor(private readonly rig: Rig) {}

  /** Resolves once ZooKeeper and all nodes run again. */
  async inflict({ name, recentCopy, killed }: Loss) {
    const { rig } = this;
    if (recentCopy || !this.copy) {
      discard(this.copy);
      this.copy = this.takeCopy();
      await delay(MIN_COPY_AGE_MS);
    }
    const [older, latest] = [this.copy, this.takeCopy()];
    await Promise.all([
      ...killed.map((member) => rig.members[member].end('kill')),
      name === WIPED ? rig.zookeeper.wipe() : rig.zookeeper.restoreData(older),
    ]);
    discard(older);
    this.copy = latest;
    await heal(rig);
  }

  async recover({ interruption }: Loss) {
    await this.untilAllAreFrozen();
    if (interruption) {
      await this.interrupt(interruption);
      await heal(this.rig);
    }
    for (let attempt = 1; ; attempt++) {
      await this.untilAllAreConnected();
      const startMs = performance.now();
      const { code, stdout, stderr } = await idmint(this.command, { timeoutMs: 120_000 });
      if (code === 0 && /^rebuilt the cluster/m.test(stdout))
        return void this.recoveriesMs.push(performance.now() - startMs);
      // An earlier run may have come to its end.
      if (code === 0 && (interruption || attempt > 1)) return;
      const isFair = LOST_CONNECTION.test(stderr) || (interruption && OVERTAKEN.test(stderr));
      if (attempt === MAX_ATTEMPTS || !isFair)
        throw new Error(`idmint recover exited with ${code}:\n${stdout}${stderr}`);
      this.retries.push(stderr.trim());
    }
  }

  private get command() {
    return ['recover', '--server', this.rig.members.map(({ front }) => front.address).join()];
  }

  /** The servers are paused meanwhile, so that the copy is what a snapshot of their disks would be. */
  private takeCopy() {
    const { zookeeper } = this.rig;
    zookeeper.pause();
    try {
      return zookeeper.copyData();
    } finally {
      zookeeper.resume();
    }
  }

  private async interrupt({ name, afterMs }: NonNullable<Loss['interruption']>) {
    const { rig } = this;
    const command = spawnTethered([...CLI, ...this.command], QUICK_START);
    let ended = false;
    const exited = new Promise((resolve) => command.once('exit', resolve)).then(() => (ended = true));
    const isUnderWay = async () => isBeingRecovered((await readCluster(rig.store))?.record);
    await eventually(async () => ended || isUnderWay(), { timeoutMs: 120_000, intervalMs: 5 });
    await delay(afterMs);
    await INTERRUPTIONS[name](rig, () => command.kill('SIGKILL'));
    await exited;
    await rig.startZooKeeper();
    if (await eventually(async () => ({ unfinished: await isUnderWay() })).then((each) => each.unfinished))
      this.interruptions.push(name);
  }

  private untilAllAreFrozen() {
    return this.untilEachShows(/^idmint_frozen 1$/m, 'did not notice that the store has lost its data');
  }

  private untilAllAreConnected() {
    return this.untilEachShows(/^idmint_store_connected 1$/m, 'did not connect to ZooKeeper again');
  }

  private async untilEachShows(sample: RegExp, failure: string) {
    for (const node of this.rig.nodes) {
      const shows = async () => {
        if (!sample.test(await (await node.http('/metrics')).text()))
          throw new Error(`${node.name} ${failure}`);
      };
      await eventually(shows, { timeoutMs: 30_000, intervalMs: 200 });
    }
  }
}

function discard(copy: string[] = []) {
  for (const directory of copy) rmSync(directory, { recursive: true });
}
