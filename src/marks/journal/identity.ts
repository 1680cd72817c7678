import { z } from 'zod';
import type { Random } from '../../base/environment';
import { PATHS } from '../../store/paths';
import { decimal, put, readRecord } from '../../store/records';
import type { Store } from '../../store/store';

/** idmint 0.1.0 keeps this record too, so a node may go back to that version until the cluster is upgraded. */
export const identityRecord = z.object({
  nodeId: z.string(),
  clusterId: z.string().optional(),
  generation: z.number(),
  /** The last marks that idmint 0.1.0 wrote. It is emptied once the journal has them. */
  writes: z.array(
    z.tuple([z.string(), z.object({ revision: z.number(), token: z.string(), value: decimal })]),
  ),
});
type IdentityRecord = z.infer<typeof identityRecord>;

/** Says which node a data directory is, and of which cluster. Only one process can hold the directory. */
export class Identity {
  private constructor(
    private readonly store: Store,
    public record: IdentityRecord,
    private version: number | undefined,
  ) {}

  static async load(store: Store, random: Random): Promise<Identity> {
    const stored = await readRecord(store, identityRecord, PATHS.identity);
    return new Identity(
      store,
      stored?.record ?? { nodeId: random.hex(8), generation: 0, writes: [] },
      stored?.version,
    );
  }

  async save(clusterId: string, generation: number): Promise<void> {
    const before = this.record;
    if (clusterId === before.clusterId && generation === before.generation && before.writes.length === 0)
      return;
    const record = { nodeId: before.nodeId, clusterId, generation, writes: [] };
    const [outcome] = await this.store.commit([put(identityRecord, PATHS.identity, record, this.version)]);
    this.record = record;
    this.version = outcome?.version;
  }
}
