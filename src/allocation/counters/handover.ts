import { type Clock, sleep } from '../../base/environment';
import type { Member, Membership } from '../../cluster/membership';

const POLL_MS = 10;

/**
 * Keeps a change of members from leaving gaps in a counter. Unused indexes can be given back only
 * while they are the last reserved, and the nodes do not all see a change at once. So, until it has settled:
 *
 * 1. Nobody reserves before the last owner has given back.
 * 2. The next owner reserves nothing ahead, since nodes with an older view may still reserve above it.
 */
export class Handover {
  /** @param rivals the names of the other nodes that may hold reserved indexes */
  constructor(
    private readonly clock: Clock,
    private readonly membership: Membership,
    private readonly rivals: () => Promise<readonly string[] | undefined>,
    private readonly owners: () => readonly Member[],
  ) {}

  /** How much longer the handover lasts; 0 or less once it is over. Until then, nothing may be reserved ahead. */
  get remainingMs(): number {
    return this.membership.settledAtMs - this.clock.monotonicMs();
  }

  /** Waits until the last owner has given back, or the handover is over. Call it before reserving a first segment. */
  async wait(): Promise<void> {
    const { clock, membership } = this;
    while (clock.monotonicMs() < membership.settledAtMs) {
      const rivals = await this.rivals();
      if (!rivals?.some((name) => this.willGiveBack(name))) return;
      await sleep(clock, POLL_MS);
    }
  }

  private willGiveBack(name: string): boolean {
    const { membership } = this;
    const owners = this.owners();
    const displaced = (member: Member): boolean =>
      !membership.isSelf(member) && !owners.some(({ instance }) => instance === member.instance);
    return membership.processes().some((member) => member.name === name && displaced(member));
  }
}
