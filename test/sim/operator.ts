import type { Backup } from '../../dist/recovery/backup';
import { parseBackup, tablesOf } from '../../dist/recovery/backup';
import { restore } from '../../dist/recovery/restore';
import { checkSavedTables } from '../../dist/recovery/saved-tables';
import { takeBackup } from '../../dist/recovery/take-backup';
import type { Callers } from './callers';
import type { Cluster, Process } from './cluster';
import type { Losses } from './losses';

const MAX_ATTEMPTS = 60;
/** After so many recoveries were taken over, the operators wait longer, or they might never let one finish. */
const HASTY_TAKEOVERS = 4;

/** Takes backups, and repairs the store after each loss as the manual says. */
export class Operator {
  private backup?: Backup;
  private working = 0;
  private takeovers = 0;
  /** The store was lost again before any node had a full copy of what a restore had brought in. */
  private needsRestore = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly callers: Callers,
    private readonly losses: Losses,
  ) {}

  get isDone() {
    return this.working === 0;
  }

  async takeBackup() {
    const process = this.cluster.world.dice.pick(this.cluster.ready());
    if (!process) return;
    await this.attempt(process, 'a backup', async () => {
      let text = '';
      for await (const piece of takeBackup(process.node, false)) text += piece.text;
      const [first, ...rest] = text.split('\n');
      const backup = parseBackup(first);
      const lines = async function* () {
        yield* rest;
      };
      this.backup = {
        ...backup,
        tables: await checkSavedTables([...tablesOf(backup.keyspaces).keys()], lines),
      };
    });
  }

  /** Several may be at work at once, as when a second person joins in, or a first one is thought to have hung. */
  async repair() {
    const { cluster, losses } = this;
    const { world } = cluster;
    this.working++;
    let useMargin = false;
    for (let attempt = 0; ; attempt++) {
      await world.sleep(world.dice.scale(200, 3_000) * Math.max(1, this.takeovers - HASTY_TAKEOVERS));
      const ready = cluster.ready();
      const isSettled =
        ready.length === cluster.machines.length && ready.every(({ node }) => node.fence.currentPermit());
      if (losses.isRepaired && isSettled && !cluster.frozen) break;
      if (attempt > MAX_ATTEMPTS) {
        if (losses.journalHurt || !ready.some(({ node }) => node.fence.journal.state.copy))
          return world.excuse('losses: runs ended for lack of any full copy');
        return world.fail('stall: the store was not recovered');
      }
      if (ready.length > 0) useMargin = await this.repairOnce(ready, useMargin);
    }
    this.working--;
  }

  /** Resolves with whether the next attempt needs a margin. */
  private async repairOnce(ready: readonly Process[], useMargin: boolean) {
    const { cluster, losses, backup } = this;
    const { world } = cluster;
    const { dice } = world;
    const process = dice.pick(ready);
    const named = ready.filter(() => dice.chance(0.9));
    const isRestoring = cluster.frozen?.includes('restore is under way') || this.needsRestore;
    if (backup && losses.allowsMargins && (isRestoring || (!losses.isRepaired && dice.chance(0.15)))) {
      await this.restore(process, backup);
      return useMargin;
    }
    const margins = useMargin ? this.useMargins() : undefined;
    const refusal = await this.attempt(process, `a recovery${margins ? ' with a margin' : ''}`, async () => {
      const addresses = named.map(({ machine }) => machine.address);
      const report = (finding: string) => world.note?.(process.host.label, finding);
      const { rebuilt, overlaps } = await process.node.journalAdmin.recover({ addresses, margins, report });
      if (overlaps.length > 0) world.fail(`overlap: ${overlaps[0]}`);
      if (rebuilt) world.count(margins ? 'losses: recovered with a margin' : 'losses: recovered exactly');
    });
    if (refusal?.message.includes('the store changed meanwhile')) this.takeovers++;
    this.needsRestore = refusal?.message.includes('from after the last restore') ?? false;
    if (!refusal?.message.includes('may have issued IDs')) return useMargin;
    world.count('losses: recoveries refused for a missing node');
    const hasAll = named.length === cluster.machines.length;
    if (hasAll && !losses.journalHurt) world.fail(`wrong refusal: ${refusal.message}`);
    return hasAll && losses.allowsMargins;
  }

  /** The command runs on a node's machine here, so that it meets that node's faults. */
  private async restore(process: Process, backup: Backup) {
    const { world } = this.cluster;
    const margins = this.useMargins();
    this.needsRestore = false;
    await this.attempt(process, 'a restore', async () => {
      await restore(process.host.env, process.store, { backup, margins });
      world.count('losses: restored from a backup');
    });
  }

  private useMargins() {
    const { cluster, losses } = this;
    const { world } = cluster;
    losses.marginUsedMs = world.nowMs;
    const margin = losses.highest;
    return { general: margin, own: new Map([['*', margin]]) };
  }

  /** Resolves when the call ends or its process does. */
  private async attempt(process: Process, what: string, call: () => Promise<void>) {
    const { world } = this.cluster;
    let outcome: { refusal?: Error & { code?: string } } | undefined;
    this.callers.on(process, what, call).then((refusal) => {
      outcome = { refusal };
      if (refusal && ['INTERNAL', undefined].includes(refusal.code))
        world.fail(`wrong refusal: ${what}: ${refusal.stack}`);
    });
    while (!outcome && process.host.alive) await world.sleep(100);
    return outcome?.refusal;
  }
}
