import { noteHighest } from '../../dist/allocation/scopes/counts';
import { forEachRow } from '../../dist/allocation/tables/rows';
import { PATHS } from '../../dist/store/paths';
import type { Operation } from '../../dist/store/store';
import type { Cluster, Process } from './cluster';
import { SESSION_TIMEOUT_MS } from './store-link';

/**
 * Wipes the store or puts back an older copy, and holds that no node then reserves in it if it could know better.
 * A node that could not know ends the run, because nothing is promised from there on.
 */
export class Losses {
  /** Rises with each loss. */
  life = 0;
  /** Whether a journal has lost entries, or a node has left. Only then may a recovery miss a node. */
  journalHurt = false;
  /** When the last margin was used. Receipts from before then may be lost. */
  marginUsedMs = Number.NEGATIVE_INFINITY;
  /** No counter or scope has ever come further, so it is a safe margin. */
  highest = 1n;
  /** The hosts and machines that may have missed a greeting. */
  readonly silenced = new Set<object>();
  /** While the store lacks confirmed writes: its last transaction before them, and the processes that were up. */
  private lacking?: { readonly after: number; readonly witnesses: readonly Process[] };
  private lastConfirmed = 0;
  /** The transactions to which the store may go back, with their times. */
  private copies: [atMs: number, transaction: number][] = [];

  /** @param allowsMargins if not, no journal may be lost */
  constructor(
    private readonly cluster: Cluster,
    readonly allowsMargins: boolean,
  ) {}

  get happened() {
    return this.life > 0;
  }

  get isRepaired() {
    return !this.lacking;
  }

  hurtJournal() {
    this.journalHurt = true;
  }

  /** @param reserver the process that wrote, if it did so with a permit */
  landed(operations: readonly Operation[], reserver: Process | undefined) {
    const { world, ensemble } = this.cluster;
    const { lacking } = this;
    for (const operation of operations) if ('data' in operation) this.noteCounts(operation);
    const thaws =
      operations.some((each) => each.path.startsWith('/cluster/') && each.type === 'set') &&
      !this.cluster.frozen;
    if (thaws) this.lacking = undefined;
    if (!this.lacking) this.copies.push([world.nowMs, ensemble.latest]);
    if (!reserver || !lacking) return;
    const knows = ({ machine }: Process) => machine.disk.knownTransaction > lacking.after;
    if (knows(reserver))
      return world.fail(`loss: ${reserver.host.label} reserved in a store that lacks its own writes`);
    const witness = lacking.witnesses.find(
      (other) => knows(other) && this.couldTell(other, reserver, lacking.after),
    );
    if (witness)
      return world.fail(
        `loss: ${reserver.host.label} reserved, although ${witness.host.label} could have told it`,
      );
    world.excuse('losses: runs ended by a node that could not know');
  }

  confirmed({ machine: { disk } }: Process, transaction: number) {
    if (this.lacking) return;
    this.lastConfirmed = Math.max(this.lastConfirmed, transaction);
    if (!disk.isFull) disk.knownTransaction = transaction;
  }

  strike() {
    const { cluster } = this;
    const { world, ensemble } = cluster;
    const { dice } = world;
    const beforeMs = world.nowMs - dice.scale(20, 20_000);
    const after = dice.chance(0.4) ? 0 : (this.copies.findLast(([atMs]) => atMs <= beforeMs)?.[1] ?? 0);
    world.fault(
      after === 0 ? 'wiped store' : 'older copy of the store',
      'store',
      `(transaction ${after} of ${ensemble.latest})`,
    );
    this.life++;
    this.copies = this.copies.filter(([, transaction]) => transaction <= after);
    cluster.wasFrozen = true;
    for (const owner of ensemble.rollBack(after))
      world.after(SESSION_TIMEOUT_MS, () => ensemble.expire(owner));
    if (after < this.lastConfirmed || after === 0)
      this.lacking = { after: Math.min(after, this.lacking?.after ?? after), witnesses: cluster.ready() };
    for (const { process } of cluster.machines) process?.store.cut(dice.scale(1, 4_000));
    for (const process of cluster.ready()) if (dice.chance(0.2)) cluster.kill(process, dice.scale(10, 3_000));
  }

  private noteCounts({ path, data }: { path: string; data: string }) {
    if (!/^\/(counters|tables)\//.test(path)) return;
    const { value, tail, rows = tail ?? '', summary, bases = summary?.bases ?? [] } = JSON.parse(data);
    const counts = new Map<number, bigint>([[-1, BigInt(value ?? 0)]]);
    forEachRow(rows, (key, row) => noteHighest(counts, key, row));
    for (const count of [...counts.values(), ...bases.map((base) => BigInt(base.count))])
      if (count > this.highest) this.highest = count;
  }

  private couldTell(witness: Process, reserver: Process, after: number) {
    const { ensemble, world } = this.cluster;
    const { address } = witness.machine;
    const lists = (asOf?: number) =>
      ensemble
        .list(PATHS.members, asOf)
        .some(
          (child) => JSON.parse(ensemble.read(`${PATHS.members}/${child}`, asOf).data).address === address,
        );
    const isQuiet = [witness.host, witness.machine, reserver.machine].some((each) => this.silenced.has(each));
    world.count('losses: nodes that did not know by themselves');
    return witness.ready && witness.host.alive && !isQuiet && lists(after) && lists();
  }
}
