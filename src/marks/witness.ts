import { z } from 'zod';
import { inBatches } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { isCounter, PATHS } from '../store/paths';
import { decimal, put, readRecord } from '../store/records';
import type { Store } from '../store/store';
import type { ClusterRecord } from './cluster-record';
import { closingOf, examineMark } from './mark-record';

const REMEMBERED_MARKS = 64;
const SAVE_SPACING_MS = 250;

export const witnessRecord = z.object({
  nodeId: z.string(),
  clusterId: z.string().optional(),
  generation: z.number(),
  writes: z.array(
    z.tuple([z.string(), z.object({ revision: z.number(), token: z.string(), value: decimal })]),
  ),
});
type WitnessRecord = z.infer<typeof witnessRecord>;

type Write = WitnessRecord['writes'][number][1];

/** What this node knows to have been in the store, so that it can tell when the store has gone back in time. */
export class Witness {
  /** Lasts as long as the data directory, which only one process can hold. */
  readonly nodeId: string;
  clusterId?: string;
  private generation: number;
  /** Oldest first. */
  private readonly writes: Map<string, Write>;
  private readonly saving: BackgroundTask;

  private constructor(
    private readonly env: Environment,
    private readonly local: Store | undefined,
    record: WitnessRecord,
    private version: number | undefined,
  ) {
    this.nodeId = record.nodeId;
    this.clusterId = record.clusterId;
    this.generation = record.generation;
    this.writes = new Map(record.writes);
    this.saving = new BackgroundTask(env, 'write to the data directory', () => this.save(), SAVE_SPACING_MS);
  }

  /** @param local the data directory of a cluster node. A standalone server has none here: its store checks itself. */
  static async load(env: Environment, local?: Store): Promise<Witness> {
    const stored = local && (await readRecord(local, witnessRecord, PATHS.witness));
    const fresh = { nodeId: local ? env.random.hex(8) : 'standalone', generation: 0, writes: [] };
    return new Witness(env, local, stored?.record ?? fresh, stored?.version);
  }

  /**
   * Remembers a confirmed write.
   * @param value absent if the write did not move the mark. The mark's value may then be another node's, and that node
   *   may rightly give it back.
   */
  wrote(path: string, { revision, token }: Write, value = this.writes.get(path)?.value ?? 0n): void {
    this.writes.delete(path);
    this.writes.set(path, { revision, token, value });
    if (this.writes.size > REMEMBERED_MARKS) this.writes.delete(this.writes.keys().next().value as string);
    if (this.local) this.saving.kick();
  }

  /** What the store has lost, if anything. The session must have passed a barrier, so that its reads are not stale. */
  async findLoss(store: Store, { generation }: ClusterRecord): Promise<string | undefined> {
    if (generation < this.generation) return 'it is from before the last idmint restore';
    const losses = await inBatches([...this.writes], async ([path, written]) => {
      const examined = await examineMark(store, path);
      // Nobody can reserve from a damaged mark, so it need not stop the other keyspaces.
      if (examined?.damaged) return undefined;
      const found = examined?.record;
      if (!found && (await closingOf(store, path))) return undefined;
      if (!found && generation > this.generation && isCounter(path)) {
        const fields = { path, reserved: `${written.value}` };
        this.env.log.error(
          fields,
          'the restore lacks a counter that was in use; made again, it must start above that',
        );
      }
      return (generation > this.generation ? findShortMargin : findLostWrite)(path, written, found);
    });
    return losses.find(Boolean);
  }

  async adopt(clusterId: string, { generation }: ClusterRecord): Promise<void> {
    if (clusterId === this.clusterId && generation === this.generation) return;
    this.clusterId = clusterId;
    this.generation = generation;
    this.writes.clear();
    await this.saving.run();
  }

  async stop(): Promise<void> {
    await this.saving.settled();
    await this.saving.stop();
  }

  private async save(): Promise<number> {
    const { nodeId, clusterId, generation } = this;
    const record = { nodeId, clusterId, generation, writes: [...this.writes] };
    const outcomes = await this.local?.commit([put(witnessRecord, PATHS.witness, record, this.version)]);
    this.version = outcomes?.[0]?.version;
    return Number.POSITIVE_INFINITY;
  }
}

function findLostWrite(path: string, written: Write, found: Write | undefined): string | undefined {
  const { revision = 0, token } = found ?? {};
  const lost = revision < written.revision || (revision === written.revision && token !== written.token);
  return lost ? `revision ${written.revision} of ${path} is gone` : undefined;
}

/**
 * Revisions cannot be compared across a restore, but a counter's value can: nobody else can give back what this node
 * reserved. A mark that is gone was lost with its keyspace or its period, and no margin would bring it back.
 */
function findShortMargin(path: string, written: Write, found: Write | undefined): string | undefined {
  if (!found || found.value >= written.value || !isCounter(path)) return undefined;
  return `the margin of the last restore was at least ${written.value - found.value} too small for ${path}`;
}
