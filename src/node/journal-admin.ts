import { IdmintError } from '../base/errors';
import type { Membership } from '../cluster/membership';
import type { JournalEntry, KnownNode } from '../marks/journal/entries';
import type { Testimony, Witness } from '../marks/witness';
import type { WriteFence } from '../marks/write-fence';
import type { Survey } from '../recovery/evidence';
import type { OfflineParts } from '../recovery/offline-tables';
import { type Recovered, Recovery, type RecoveryRequest } from '../recovery/recover';
import { PATHS } from '../store/paths';
import { failedWith } from '../store/store';
import type { Peers } from './peers';

export interface JournalAdminParts extends OfflineParts {
  readonly witness: Witness | undefined;
  readonly fence: WriteFence;
  readonly membership: Membership;
  readonly peers: Peers;
}

/** The calls about this node's journal, without a transport. A frozen node answers them too. */
export class JournalAdmin {
  constructor(private readonly parts: JournalAdminParts) {}

  hear(node: KnownNode): Testimony | undefined {
    return this.witness.hear(node);
  }

  /** Rejects unless this node has caught up with the store, or has found it empty or foreign. */
  async survey(): Promise<Survey> {
    const { store, fence, membership } = this.parts;
    const { nodeId } = this.witness.journal;
    await store.commit([{ type: 'check', path: PATHS.clusters }]).catch((error: unknown) => {
      if (!failedWith(error, 'missing')) throw error;
    });
    await fence.identify().catch((error: unknown) => {
      if (!(error instanceof IdmintError && error.reason === 'NOT_SET_UP')) throw error;
    });
    return { nodeId, name: membership.self.name, frozen: fence.frozen };
  }

  readJournal(): AsyncIterable<JournalEntry[]> {
    return this.witness.journal.read();
  }

  async recover(request: RecoveryRequest): Promise<Recovered> {
    const { env, peers, membership, fence } = this.parts;
    // A new data directory gets its cluster only from a store that is not frozen.
    const clusterId = this.witness.journal.identity.record.clusterId ?? fence.cluster.clusterId;
    const addresses = [...new Set([membership.self.address, ...request.addresses])];
    const recovered = await new Recovery(this.parts, clusterId, peers, { ...request, addresses }).run();
    if (!recovered.rebuilt) return recovered;
    for (const overlap of recovered.overlaps)
      env.log.error({ overlap }, 'two nodes have reserved the same IDs; search your data for duplicates');
    // A survey makes each node check the store and end its freeze, so all nodes serve when the command returns.
    await Promise.allSettled(addresses.map((address) => peers.survey(address)));
    return recovered;
  }

  private get witness(): Witness {
    if (this.parts.witness) return this.parts.witness;
    throw new IdmintError(
      'INVALID_REQUEST',
      'a standalone server has no journal, because its data directory is its store; use idmint restore with a backup',
    );
  }
}
