import { IdmintError } from '../../dist/base/errors';
import type { Member } from '../../dist/cluster/membership';
import type { JournalEntry, KnownNode } from '../../dist/marks/journal/entries';
import type { CurrentRequest, IssueRequest } from '../../dist/node/call-checks';
import type { IdNode } from '../../dist/node/id-node';
import type { Peers, ScopesAdvance } from '../../dist/node/peers';
import type { Cluster, Machine } from './cluster';
import type { Host } from './host';

/** A peer that is slow but answers pings is waited for; a silent one is given up after this long. */
const PATIENCE_MS = 800;
const AVOID_MS = 500;

/** One process's way to the others. A call that was given up may still arrive. */
export class Network implements Peers {
  private readonly avoidUntilMs = new Map<string, number>();

  constructor(
    private readonly cluster: Cluster,
    private readonly from: Machine,
    private readonly host: Host,
  ) {}

  reachable({ instance }: Member) {
    return this.cluster.world.nowMs >= (this.avoidUntilMs.get(instance) ?? 0);
  }

  issue(member: Member, request: IssueRequest) {
    this.cluster.world.count('forwarded calls');
    return this.call(member, async (node) => node.minter.issue(request, true));
  }

  current(member: Member, request: CurrentRequest) {
    return this.call(member, (node) => node.minter.current(request, true));
  }

  advanceScopes(member: Member, request: ScopesAdvance) {
    return this.call(member, (node) => node.scopeAdmin.advance(request, true));
  }

  sync(member: Member, advanced?: string) {
    return this.call(member, async (node) => {
      node.lifecycle.refuseUnlessRunning();
      return node.admin.catchUp(advanced);
    });
  }

  greet(member: Member, self: KnownNode) {
    return this.call(member, async (node) => {
      node.lifecycle.refuseUnlessRunning();
      return node.journalAdmin.hear(self);
    });
  }

  survey(address: string) {
    return this.call({ address }, async (node) => {
      node.lifecycle.refuseUnlessRunning();
      return node.journalAdmin.survey();
    });
  }

  async *readJournal(address: string) {
    yield* await this.call({ address }, async (node) => {
      node.lifecycle.refuseUnlessRunning();
      const lines: JournalEntry[][] = [];
      for await (const entries of node.journalAdmin.readJournal()) lines.push(entries);
      return lines;
    });
  }

  private call<T>({ address, instance }: Partial<Member>, work: (node: IdNode) => Promise<T>) {
    const { cluster, from, host } = this;
    const { world } = cluster;
    const to = cluster.machines.find((machine) => machine.address === address);
    const target = to?.process;
    const linked = () => world.nowMs >= Math.max(from.isolatedUntilMs, to?.isolatedUntilMs ?? 0);
    return new Promise<T>((resolve, reject) => {
      let answered = false;
      let lost = !linked();
      const giveUp = () => {
        answered = true;
        this.avoidUntilMs.set(instance, world.nowMs + AVOID_MS);
        reject(new IdmintError('NODE_UNREACHABLE', `${address} does not answer`));
      };
      const watch = () => {
        if (answered) return;
        if (!lost && target?.host.running) host.deliver(PATIENCE_MS, watch);
        else giveUp();
      };
      const reply = (settle: () => void) => {
        lost ||= !linked();
        if (lost) return;
        host.deliver(cluster.latencyMs(host), () => {
          answered = true;
          settle();
        });
      };
      const serve = () =>
        target.serve(work(target.node)).then(
          (value) => reply(() => resolve(value)),
          (error) => reply(() => reject(error)),
        );
      host.deliver(PATIENCE_MS, watch);
      if (lost) return;
      world.after(cluster.latencyMs(host), () => {
        // A machine with no process refuses the connection.
        if (!target?.node || !target.host.alive) reply(giveUp);
        else target.host.deliver(0, serve);
      });
    });
  }
}
